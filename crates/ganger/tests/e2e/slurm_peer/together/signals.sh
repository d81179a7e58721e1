# Who gets a signal: from `scancel`, and before the time limit.

# `sh listen NAME` makes NAME.got at USR1, and otherwise acts as `hold`.
echo 'trap "touch $1.got" USR1; . ./hold' >listen
script_with 'trap "touch $1-script.got" USR1' \
    'srun sh listen "$1-step" &' \
    'set -- "$1-script"; . ./hold; wait' >listener

# listening NAME OPTION...: starts a job whose script and step both listen.
listening() {
    jobs[$1]=$(submit --output=/dev/null "${@:2}" listener "$1")
    held "$1-script" "$1-step"
}

# got NAME WHO...: waits for the signal to arrive there, and prints where it has arrived in the end.
got() {
    local who
    check "who gets the signal: $1"
    for who in "${@:2}"; do
        await test -e "$1-$who.got"
    done
    field "${jobs[$1]}" %T
    release "$1-script" "$1-step"
    finish "${jobs[$1]}"
    ls "$1"-*.got
    field "${jobs[$1]}" %T
}

declare -A jobs

# The limit comes near only once they listen.
listening warning --time=60 --signal=USR1@900
listening shell-warning --time=60 --signal=B:USR1@900
try scontrol update JobId="${jobs[warning]}" TimeLimit=15
try scontrol update JobId="${jobs[shell-warning]}" TimeLimit=15

listening plain
try scancel --signal=USR1 "${jobs[plain]}"
got plain step

listening batch
try scancel --batch --signal=SIGUSR1 "${jobs[batch]}"
got batch script

listening full
try scancel --full --signal=10 "${jobs[full]}"
got full script step

got warning step
got shell-warning script
