# Every digest and cipher, at lengths around their block sizes, through each of the assembly
# versions that this processor can run.
seq 30000 > text
sizes=(1 63 1031 65536)
for size in "${sizes[@]}"; do head -c "$size" text > "in$size"; done
providers=(-provider default -provider legacy)

# All features; none of AVX2, BMI, ADX, SHA and AVX-512; nothing after SSE2.
for features in '' ':0' '~0xffffffff00000000:0'; do
    [ -n "$features" ] && export OPENSSL_ia32cap=$features
    [ "$features" = :0 ] && OPENSSL_ia32cap='~0:0'
    for digest in $(./openssl dgst -list | grep -o ' -[a-z0-9-]*\|^-[a-z0-9-]*'); do
        ./openssl dgst "${providers[@]}" "$digest" in* 2>&1 | grep '(in'
    done
    for cipher in $(./openssl enc -list | grep -o ' -[a-z0-9-]*\|^-[a-z0-9-]*' | grep -v wrap); do
        options=("${providers[@]}" "$cipher" -k secret -nosalt -pbkdf2 -iter 2)
        ./openssl enc "${options[@]}" -in text -out sealed 2> /dev/null
        echo "$cipher $? $(cksum < sealed) $(./openssl enc -d "${options[@]}" -in sealed 2> /dev/null | cksum)"
    done
    for cipher in aes-128-gcm aes-256-gcm; do
        ./openssl mac -cipher $cipher -macopt hexiv:00 -in text \
            -macopt "hexkey:$(printf "%0$((${cipher:4:3} / 4))d" 1)" GMAC
    done
    ./openssl mac -macopt "hexkey:$(printf %064d 0 | tr 0 7)" -in text POLY1305
    for key in RSA 'EC -pkeyopt group:P-256' 'EC -pkeyopt group:P-521' ED25519 ED448; do
        ./openssl genpkey -quiet -algorithm $key -out key
        ./openssl pkeyutl -sign -rawin -inkey key -in text -out signature
        ./openssl pkeyutl -verify -rawin -inkey key -in text -sigfile signature || exit
    done
done
