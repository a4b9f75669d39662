# Summarises each log in a folder as a cron job would, with ten short processes for each.
for log in "$1"/*.log; do
    name=$(basename "$log" .log)
    lines=$(wc -l <"$log")
    failures=$(grep -c '"status":[45]' "$log")
    users=$(cut -d, -f2 "$log" | sort -u | wc -l)
    bytes=$(gawk -F '[:}]' '{ sum += $(NF - 1) } END { print sum }' "$log")
    first=$(sed 's/.*"path":"\([^"]*\)".*/\1/' "$log" | sort | sed -n 1p)
    echo "$name $lines $failures $users $bytes $first"
done
