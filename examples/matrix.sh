#!/bin/sh
# A matrix of runs in plain shell. Arguments go to nunn-mnist:  sh matrix.sh -p ./mnist -e 30
set -eu
mkdir -p matrix
printf '%-10s %7s  %s\n' activation neurons error_rate
for activation in tanh relu; do
    for neurons in 100 300; do
        name="matrix/$activation-$neurons"
        nunn-mnist -a "$activation" -hl "$neurons" -c -b 32 -m 0.9 -r 0.01 -e 10 --seed 1 \
            --save "$name.json" --log "$name.jsonl" "$@" >"$name.txt"
        # The log's last line is the last epoch. With jq:  tail -n 1 LOG | jq .error_rate
        error=$(tail -n 1 "$name.jsonl" | sed 's/.*"error_rate":\([^,}]*\).*/\1/')
        printf '%-10s %7s  %s\n' "$activation" "$neurons" "$error"
    done
done
