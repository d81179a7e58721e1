# `squeue`, `sacct` and `scontrol show job`, on jobs in each state.

export SBATCH_ACCOUNT=lab SBATCH_MEM_PER_NODE=2G SBATCH_TIMELIMIT=1-2
good=$(submit -J good -n 2 --comment=hello --wrap='srun true; srun -n 1 -J named false; true')
bad=$(submit -J a_name_that_is_cut_short --wrap='exit 3')
killed=$(submit -J killed --wrap='kill -KILL $$')
script_with 'sh hold running' >script
running=$(submit -J running -n 2 -c 2 -o out -e err script)
held=$(submit -J held --hold nothing)
waiting=$(submit -J waiting --dependency="afterok:$running" -p short -t 30 nothing)
dropped=$(submit -J dropped --hold nothing)
all=$good,$bad,$killed,$running,$held,$waiting,$dropped
held running
cancel "$dropped"
finish "$good" "$bad" "$killed"
await shows "$waiting" %r Dependency

try untimed squeue -j "$all"
try untimed squeue -j "$all" --long
try untimed squeue -j "$all" --states=all --sort=i
try squeue --job "$all" --noheader --format='%i %t' -t all -u root -S -i
try squeue -j "$all" --states=PD,CF,RF,RH,RQ,SE --format=%j -S j
try squeue -j "$all" --states=failed --format=%j -S j
try squeue --name=running,held --me --format='%j|%T' -S j
try squeue -j "$all" --partition=short --format=%j
try squeue -j "$running" --format='%5j|%.9j|%2j|%10T|text %C'
for code in a A B c C D e E F i j k K l m N o P r R S t T u U V Z; do
    try squeue -j "$good,$running,$held,$waiting" -t all -S i --format="%$code"
done
try squeue -j "$running" --Format=jobid,name,state
try squeue -j "$running" --Format='JobID:8,Name:.10,State:|,Partition:,UserName:5'
for name in arrayjobid arraytaskid cpus-per-task exit_code numcpus numnodes numtasks reason \
    restartcnt statecompact stderr stdout timelimit tres-alloc workdir; do
    try squeue -j "$bad,$running" -t all -S i --Format="$name:"
done

for job in "$running" "$held" "$waiting" "$good" "$killed"; do
    check "scontrol show job: $(field "$job" %j)"
    pairs scontrol show job "$job"
done
check 'the layout of scontrol show job'
keys scontrol show job "$running" | grep -E '^ *(JobId|JobState|NodeList|StdOut)='
scontrol --oneliner show job "$held" | wc --lines
try scontrol write batch_script "$running" -

accounted "$all" COMPLETED FAILED FAILED RUNNING PENDING PENDING CANCELLED
accounted "$good,$bad,$killed" COMPLETED FAILED FAILED
await eval 'sacct -j "$running" | grep batch'
try sacct -j "$all"
try sacct -j "$all" -X
try sacct -j "$good,$bad" --brief
try sacct -j "$good" -j "$bad" -o JobID,State,NodeList --parsable2
try sacct -j "$good.1" -o jobid,jobname,state --parsable
try sacct -X --noheader --format=jobid,state%20 --job "$good,$dropped"
try sacct -X -j "$bad" --format=jobid%5,jobname%-30,state%4,exitcode
try sacct -X -P -j "$bad" --delimiter=, --format=jobid,state
try sacct -X -P --clusters all --noheader --format=JobIdRaw,State --name killed \
    --starttime "$(date --date=yesterday +%FT%H:00)" --endtime now
try sacct -X -P -j "$all" --state=FAILED --starttime=now-1hour --endtime=now+1hour --format=jobname
for name in AllocCPUS AllocNodes AllocTRES Cluster Comment End Group JobIDRaw NCPUS \
    NNodes NodeList Partition ReqCPUS ReqMem ReqTRES Start Submit Timelimit TimelimitRaw UID User; do
    try sacct -X -j "$good,$running,$held" --format="$name"
done
try untimed sacct -j "$good" --format=Elapsed,NTasks
try sacct -X -P -j "$good" --format=WorkDir

release running
cancel "$held"
finish "$running" "$waiting"
