# Queries that need no job, and those about a job that does not exist.

for list in 'a[1-3,07-09],b' 'c[1-2]-x[1-2]' plain; do
    try scontrol show hostnames "$list"
done
SLURM_JOB_NODELIST='n[1-2]' SLURM_NODELIST='n[1-2]' try scontrol show hostnames
try scontrol show hostname 'n[9-10]'
try scontrol show hostlist a1,a2,a3,b

check 'scontrol show config'
scontrol show config | grep -E '^(ClusterName|MaxArraySize|MinJobAge|SLURM_VERSION) ' | sed 's/[0-9.]\+/N/'
try scontrol ping

try sacctmgr -n -s list user root format=account%20
try sacctmgr -n -P list cluster format=cluster

try squeue -j 999999
try squeue -j 999998,999999
try squeue -j x
try squeue --name=nosuch
try squeue --nosuch
try sacct -j 999999
try sacct -j x
try sacct --format=nosuch
try sacct -X '|' tail -1
try scancel
try scancel 999999
try scancel x
try scancel --signal=USR1 999999
try scancel --signal=NOSUCH 999999
try scancel --name=nosuch
for command in 'show job' hold release requeue; do
    # shellcheck disable=SC2086
    try scontrol $command 999999
done
try scontrol update JobId=999999 TimeLimit=5
try scontrol hold
try scontrol nosuch
try scontrol show nosuch
try sinfo --nosuch
try sacctmgr nosuch
