#!/usr/bin/env bash
# run.sh FOLDER [NAME...]: runs those cases, or else all, with the `sbatch` and its kin that are on
# the PATH. A case works in FOLDER/NAME, and what it prints goes to FOLDER/NAME.txt.
#
# The cases in alone/ need the whole node, and take turns. Those in together/ then run side by
# side, so they ask only about their own jobs, and only one of them uses GPUs.
set -u
here=$(dirname "$(realpath "$0")")
folder=$1 chosen=${*:2}
export LC_ALL=C
ulimit -c 0

run_case() {
    local name work
    name=$(basename "$1" .sh)
    [[ -z $chosen || " $chosen " == *" $name "* ]] || return 0
    work=$folder/$name
    mkdir -p "$work"
    env --chdir="$work" timeout --kill-after=5 400 \
        bash -uc 'source "$0"; source "$1"; check "the end"' "$here/helpers.sh" "$1" \
        </dev/null &>>"$work.txt"
}

for case in "$here"/alone/*.sh; do
    run_case "$case"
done
for case in "$here"/together/*.sh; do
    run_case "$case" &
done
wait
