# `scontrol requeue`.

script_with 'echo "job $SLURM_JOB_ID, restart ${SLURM_RESTART_COUNT-none}"' \
    'touch "$1.${SLURM_RESTART_COUNT-0}"' \
    '[ -n "$SLURM_RESTART_COUNT" ] || exec sleep 600' >twice

has_stopped() {
    shows "$1" '%T %r' 'PENDING BeginTime' || [[ -e $2.1 ]]
}

# rerun JOB NAME: waits for a requeued job to run again, which Slurm puts off for two minutes.
rerun() {
    await has_stopped "$@"
    # Slurm refuses a start in the same second as the stop.
    sleep 2
    scontrol update JobId="$1" StartTime=now &>/dev/null
    await test -e "$2.1"
    finish "$1"
}

job=$(submit --open-mode=append --output=appended twice append)
await test -e append.0
try scontrol requeue "$job"
check 'when a requeued job starts'
await has_stopped "$job" append
if [[ -e append.1 ]]; then echo 'at once'; else echo later; fi
check 'a requeued job keeps its id'
rerun "$job" append
cat appended
pairs scontrol show job "$job" | grep -E '^(JobId|JobState|Requeue|Restarts)='
accounted "$job" COMPLETED
sacct --jobs="$job" --allocations --parsable2 --format=jobid,state

check 'an element is requeued, and its file starts afresh'
array=$(submit --array=3 --output=element twice element)
await test -e element.0
scontrol requeue "${array}_3"
rerun "$array" element
cat element

check 'a job requeues itself'
job=$(submit --output=/dev/null --wrap='touch "self.${SLURM_RESTART_COUNT-0}"
    [ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue "$SLURM_JOB_ID"; exit 255; }')
rerun "$job" self
field "$job" %T

check 'a job that has failed is requeued'
job=$(submit --output=/dev/null --wrap='touch "ended.${SLURM_RESTART_COUNT-0}"; [ -e ended.1 ]')
finish "$job"
field "$job" %T
scontrol requeue "$job"
rerun "$job" ended
field "$job" %T

job=$(submit --no-requeue twice refused)
await test -e refused.0
try scontrol requeue "$job"
cancel "$job"
