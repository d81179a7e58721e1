# What `sbatch` and `salloc` print, and their exit codes.

try sbatch nothing
try sbatch --parsable nothing
try sbatch --quiet nothing
try sbatch --array=1-2 nothing

# Slurm's `--wait` looks ever more seldom, so these wait side by side.
waited() {
    mkdir "$1"
    (cd "$1" && try sbatch --wait "${@:2}" >../"$1.txt") &
}
waited 1 --wrap=true
waited 2 --parsable --wrap='exit 7'
waited 3 --wrap='kill -KILL $$'
waited 4 --array=1-3 --wrap='exit $((SLURM_ARRAY_TASK_ID == 2 ? 9 : 1))'
wait
cat ./?.txt

check 'sbatch waits for a job that is cancelled'
sbatch --quiet --wait --job-name=awaited --wrap='touch started; exec sleep 600' &
await test -e started
# Slurm's would exit with 0 if it looked before the script had died.
kill -STOP $!
cancel "$(squeue --noheader --name=awaited --format=%i)"
kill -CONT $!
wait $!
echo "exit $?"

try salloc --quiet sh -c 'echo "$SLURM_JOB_NAME"; exit 3'
try salloc --quiet nosuch
check 'salloc names its job, and gives it back'
salloc sh -c 'echo "$SLURM_JOB_ID" >id' 2>&1 | grep -E 'Granted|Relinquishing'
finish "$(<id)"
field "$(<id)" '%A %j %T'

check 'salloc with no shell'
salloc --quiet --no-shell --job-name=no-shell --ntasks=2
job=$(squeue --noheader --name=no-shell --format=%i)
srun --jobid="$job" --ntasks=2 printenv SLURM_PROCID | sort
cancel "$job"
