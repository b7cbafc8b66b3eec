#!/usr/bin/env bash
# Model-checks the protocols in this folder. With an argument it takes the larger forms, and checks that each model
# catches each fault that can be put into it.
# seconds: 180
set -euo pipefail

is_thorough=${1:+yes}
folder=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# errors_with [MACRO]: prints how many errors a complete search finds.
errors_with() {
    spin ${is_thorough:+-DTHOROUGH} ${1:+"-D$1"} -a "$model" >&2
    local level=1
    # These searches end before the optimizer would have paid.
    [[ $1 || $model == */areas.pml || $model == */death.pml ]] && level=0
    cc -O$level -w -DSAFETY -o pan pan.c
    ./pan -m1000000 >report
    if grep -q 'max search depth too small' report; then
        echo "the search was cut short" >&2
        return 1
    fi
    sed -n 's/.*errors: //p' report
}

for model in "$folder"/*.pml; do
    errors=$(errors_with '')
    if ((errors != 0)); then
        cat report
        exit 1
    fi
    grep 'states, stored' report

    [[ $is_thorough ]] || continue
    grep -o 'FAULT_[A-Z_]\+' "$model" | sort -u | while read -r fault; do
        errors=$(errors_with "$fault")
        if ((errors == 0)); then
            echo "the model does not catch $fault"
            exit 1
        fi
        echo "caught $fault"
    done
done
