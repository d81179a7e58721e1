# Arrays: their variables and ids, their limit, and commands on their elements.

for range in 1-7:3 3,5,6 0; do
    check "the variables of --array=$range"
    array=$(submit --array="$range" --output="$range.%a" --wrap='sh variables | grep ARRAY')
    finish "$array"
    echo "$array"
    cat "$range".*
done

check 'each element has its own id, and the last keeps that of the array'
array=$(submit --array=1-3 --output=id.%a --wrap='echo "$SLURM_ARRAY_JOB_ID $SLURM_JOB_ID"')
finish "$array"
cat id.*

check 'a limit'
array=$(submit --array=0-9%2 --job-name=limited --wrap='sh hold "$SLURM_ARRAY_TASK_ID"')
held 0 1
await shows "${array}_9" %r JobArrayTaskLimit
ls ./*.held
try untimed squeue --jobs="$array" --sort=t,i
try untimed squeue --jobs="$array" --sort=t,i --array
try squeue --jobs="${array}_1,${array}_5,${array}_6" --format='%i %F %K %T'
check 'scontrol shows elements'
scontrol show job "${array}_1" | head --lines=1
scontrol show job "$array" | grep ArrayTaskId | sed 's/^JobId=[0-9]*//' | sort

check 'an end makes room for the next'
release 0
held 2
ls ./*.held
accounted "$array" COMPLETED RUNNING RUNNING PENDING
check 'sacct shows elements'
# Slurm's row of pending elements may still have one that has started.
sacct --jobs="$array" --allocations --parsable2 --format=jobid,state,nodelist | sed 's/\[[0-2]-/[3-/'

try scancel "${array}_[7-8]"
try scancel "${array}_1"
held 3
finish "${array}_1"
try sorted squeue --jobs="$array" --format='%i %T'
release {2..9}
finish "$array"
check 'the ends of its elements'
squeue --jobs="$array" --states=all --array --noheader --format='%i %T' | sort
ls ./*.held

check 'one element fails'
array=$(submit --array=1-3 --wrap='exit $((SLURM_ARRAY_TASK_ID == 2 ? 5 : 0))')
accounted "$array" COMPLETED FAILED COMPLETED
sacct --jobs="$array" --parsable2 --format=jobid,jobidraw,state,exitcode
try sacct --jobs="${array}_2" --allocations --parsable2 --format=jobid,state

check 'one element is released'
array=$(submit --array=1-3 --hold --wrap='touch "released.$SLURM_ARRAY_TASK_ID"')
scontrol release "${array}_2"
await test -e released.2
finish "${array}_2"
squeue --jobs="$array" --array --noheader --format='%i %T %r' | sort
cancel "$array"
ls released.*
