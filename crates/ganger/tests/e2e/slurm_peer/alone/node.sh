# The node and its partitions, and jobs that take all of it.

try sbatch --version
try sinfo
try untimed sinfo --long
try sinfo --Node
try sinfo --summarize
try sinfo --noheader --partition=short --format=%P
try sinfo --format=%P
try sinfo --format='%R|%a|%l|%D|%N|%n|%c|%m|%G|%C|%T|%t|%F'
try sinfo --Format=partition,nodehost:30,cpus:.6,memory:.8,gres,statelong
try sinfo --partition=nosuch
try pairs scontrol show partition short
try scontrol show partition nosuch
try scontrol show node nosuch

check 'a node that is partly in use'
job=$(submit --cpus-per-task=3 --mem=2G --gres=gpu:1 --wrap='sh hold part')
held part
sinfo --format='%T %t %C'
sinfo --noheader --Format=allocmem:,gres:
pairs scontrol show node "$node" |
    grep -E '^(NodeName|CPUAlloc|CPUTot|Gres|RealMemory|AllocMem|State|Partitions)='

check 'an exclusive job waits for the whole node'
whole=$(submit --exclusive --mem=2G --output=whole.out --wrap='sh variables; sh hold whole')
await shows "$whole" '%T %r' 'PENDING Resources'
release part
held whole
cat whole.out
sinfo --format='%T %t %C'
field "$whole" '%C %m'

check 'srun alone says that it waits'
srun --job-name=waiting echo started 2>waiting.err &
await grep queued waiting.err
try srun --quiet --immediate true
check 'and starts once there is room'
release whole
wait
cat waiting.err
finish "$job" "$whole"

run --mem=0 --wrap='sinfo --noheader --Format=allocmem:'

try sbatch --test-only nothing
try sbatch --test-only --parsable --ntasks=2 --cpus-per-task=2 nothing
try srun --test-only true
try squeue
