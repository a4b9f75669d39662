declare -A counts
while read -ra words; do
    for word in "${words[@]}"; do
        [[ $word =~ ^[a-z]{6,}$ ]] && ((counts[$word]++))
    done
done
for word in "${!counts[@]}"; do printf '%4d %s\n' "${counts[$word]}" "${word^^}"; done | sort

fibonacci() { (($1 < 2)) && echo "$1" || echo $(($(fibonacci $(($1 - 1))) + $(fibonacci $(($1 - 2))))); }
fibonacci 8
trap 'echo caught' USR1
kill -USR1 $$
paste <(echo {a..e}{1..3}) <(eval 'echo ${missing?}' 2>&1 | wc -l)
