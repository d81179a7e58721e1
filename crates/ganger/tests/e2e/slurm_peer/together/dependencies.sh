# Every kind of dependency.

# waits JOB: prints what a job waits for.
waits() {
    await shows "$1" %r Dependency
    field "$1" '%T %E'
}

is_decided() {
    has_ended "$1" || shows "$1" %r DependencyNeverSatisfied
}

# outcome JOB: prints how a job ended, or that it never can start.
outcome() {
    await is_decided "$1"
    field "$1" '%T %r'
    scancel "$1"
}

good=$(submit --wrap='sh hold good')
bad=$(submit --wrap='sh hold bad; exit 1')
dropped=$(submit --hold nothing)
held good bad
declare -A jobs
dependencies=(
    "afterok:$good" "afterok:$bad" "afterok:$dropped"
    "afternotok:$good" "afternotok:$bad" "afternotok:$dropped"
    "afterany:$good" "afterany:$bad:$dropped" "$bad" "after:$dropped"
    "afterok:$good,afternotok:$bad" "afterok:$good:$bad" "afterok:$bad?afterok:$good"
)
for dependency in "${dependencies[@]}"; do
    check "waiting for $dependency"
    jobs[$dependency]=$(submit --kill-on-invalid-dep=yes --dependency="$dependency" nothing)
    waits "${jobs[$dependency]}"
done
run --dependency="after:$good" --wrap='echo "$SLURM_JOB_DEPENDENCY"'
run --dependency="afterok:$dropped?after:$bad" nothing

check 'after, with a delay'
delayed=$(submit --dependency="after:$good+60" nothing)
waits "$delayed"
hopeless=$(submit --dependency="afterok:$bad" nothing)
waits "$hopeless"

release good bad
cancel "$dropped"
for dependency in "${dependencies[@]}"; do
    check "the end of $dependency"
    finish "${jobs[$dependency]}"
    field "${jobs[$dependency]}" %T
done
check 'the delay has not passed'
field "$delayed" %T
scancel "$delayed"
check 'a hopeless dependency'
outcome "$hopeless"

finish "$good" "$bad"
run --dependency="afterok:$good" nothing
run --dependency="afternotok:$bad" nothing
try sbatch --dependency=afterok:999999 nothing
try sbatch --dependency="afterok:$good,afterany:$bad?afterok:$good" nothing

check 'singleton'
first=$(submit --job-name=single --wrap='sh hold first; touch first.done')
second=$(submit --job-name=single --dependency=singleton --wrap='ls *.done >second; touch second.done')
third=$(submit --job-name=single --dependency=singleton --wrap='ls *.done >third')
waits "$second"
waits "$third"
run --job-name=another --dependency=singleton nothing
check 'singletons take turns'
release first
finish "$first" "$second" "$third"
cat second third

check 'on an array'
array=$(submit --array=1-3 --wrap='sh hold "$SLURM_ARRAY_TASK_ID"; [ "$SLURM_ARRAY_TASK_ID" != 3 ]')
held 1 2 3
after() {
    submit --kill-on-invalid-dep=yes --dependency="$1" "${@:2}" nothing
}
all=$(after "afterok:$array")
any=$(after "afterany:$array")
failure=$(after "afternotok:$array")
one=$(after "afterok:${array}_2")
each=$(after "aftercorr:$array" --array=1-3)
for job in "$all" "$any" "$failure" "$one"; do
    waits "$job"
done
check 'one element has ended'
release 2
finish "$one" "${each}_2"
for job in "$one" "${each}_2" "${each}_1" "$any"; do
    field "$job" '%i %T'
done
check 'every element has ended'
release 1 3
for job in "$all" "$any" "$failure" "${each}_1" "${each}_3"; do
    finish "$job"
    field "$job" '%i %T'
done
