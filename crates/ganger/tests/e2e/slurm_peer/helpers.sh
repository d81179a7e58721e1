# What the cases are written with.
#
# A case prints a series of checks, each a title and some lines, which must be the same for Slurm
# and for Ganger. So it prints nothing that depends on timing, and no number from 1001 to 1999
# but job ids.

# shellcheck disable=SC2034
node=$(hostname --short)

# In a job, `sh hold NAME` makes NAME.held and then waits for `release NAME`.
echo 'touch "$1.held"; until [ -e "$1.released" ]; do sleep 0.1; done' >hold
echo 'env | grep -E "^(SLURM|SRUN|CUDA_VISIBLE|ENVIRONMENT)" | sort' >variables
printf '#!/bin/sh\n' >nothing

# check TITLE: begins a check.
check() {
    echo "### $1"
}

# try COMMAND...: begins a check of a command's two streams and its exit code.
try() {
    check "${*//$'\n'/ }"
    "$@" >.stdout 2>.stderr
    local code=$?
    awk 1 .stdout
    awk '{ print "stderr: " $0 }' .stderr
    echo "exit $code"
}

# sorted COMMAND...: for a command whose tasks print in any order.
sorted() {
    "$@" >.unsorted-stdout 2>.unsorted-stderr
    local code=$?
    sort .unsorted-stdout
    sort .unsorted-stderr >&2
    return "$code"
}

# untimed COMMAND...: for a command that prints how long jobs have run, or the time of day.
untimed() {
    "$@" | sed -E 's/ [0-9]:[0-9]{2} / M:SS /; s/00:0[0-9]:[0-9]{2}/HH:MM:SS/g
        s/^[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9]{2} .{8} [0-9]{4}$/NOW/'
    return "${PIPESTATUS[0]}"
}

# await COMMAND...: repeats a command until it succeeds, or else ends the case.
await() {
    local deadline=$((SECONDS + 200)) tries=0
    until "$@" &>/dev/null; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*"
            exit 1
        fi
        if ((++tries < 10)); then sleep 0.2; else sleep 1; fi
    done
}

# Slurm refuses an update until its accounting has heard of the job, so this one tries again.
scontrol() {
    local errors code
    while true; do
        { errors=$(command scontrol "$@" 2>&1 >&3); } 3>&1
        code=$?
        [[ $errors == *'DB index is being set'* ]] || break
    done
    [[ -z $errors ]] || echo "$errors" >&2
    return "$code"
}

submit() {
    sbatch --parsable "$@"
}

# field JOB FORMAT: prints what `squeue` knows of a job, even if it has ended.
field() {
    squeue --noheader --states=all --jobs="$1" --format="$2"
}

# shows JOB FORMAT TEXT
shows() {
    [[ $(field "$1" "$2") == "$3" ]]
}

has_ended() {
    local rows
    rows=$(squeue --noheader --jobs="$1") && [[ -z $rows ]]
}

# finish JOB...
finish() {
    local job
    for job in "$@"; do
        await has_ended "$job"
    done
}

# cancel JOB...
cancel() {
    scancel "$@"
    finish "$@"
}

# held NAME...: waits for jobs to reach `sh hold NAME`.
held() {
    local name
    for name in "$@"; do
        await test -e "$name.held"
    done
}

release() {
    touch "${@/%/.released}"
}

# run ARGUMENT...: begins a check of what a job prints, and of how it ends.
run() {
    local job
    check "run ${*//$'\n'/ }"
    job=$(submit --output=.output "$@") || return
    finish "$job"
    cat .output
    field "$job" '%A %T'
}

# parsed FORMAT ARGUMENT...: begins a check of what `sbatch` makes of its arguments.
parsed() {
    local job
    check "parsed ${*//$'\n'/ }"
    job=$(submit --hold "${@:2}") || return
    field "$job" "$1"
    scancel "$job"
}

# script_with LINE...: prints a script with these lines after `#!/bin/sh`.
script_with() {
    printf '%s\n' '#!/bin/sh' "$@"
}

# accounted JOB STATE...: waits for `sacct`, which lags in Slurm, to give these states to a job or
# to its elements. If none of them runs, neither may a step.
accounted() {
    await is_accounted "$@"
    flush_accounting
    await is_accounted "$@"
}

# Slurm can store a job's state ahead of the rest, which waits in a queue. Who cancelled a job comes
# only through that queue.
flush_accounting() {
    local job
    job=$(submit --hold --job-name=flush nothing)
    scancel "$job"
    await eval 'sacct --jobs="$job" --parsable2 --format=state | grep "CANCELLED by"'
}

is_accounted() {
    local states
    states=$(sacct --jobs="$1" --allocations --noheader --parsable2 --format=state | cut -d' ' -f1)
    [[ ${states//$'\n'/ } == "${*:2}" ]] || return
    # Slurm can store the end of a short job before its name and its partition.
    ! sacct --jobs="$1" --allocations --parsable2 --format=jobname | grep -x allocation || return
    [[ $states == *RUNNING* ]] || ! sacct --jobs="$1" --format=state | grep RUNNING
}

# pairs COMMAND...: puts each `Key=Value` that `scontrol` prints on a line of its own.
pairs() {
    untimed "$@" | grep --only-matching '[^ ]*=[^ ]*'
}

# keys COMMAND...: prints the layout of those pairs.
keys() {
    "$@" | sed 's/=[^ ]*/=/g'
}
