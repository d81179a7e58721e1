# `srun` inside an allocation.

salloc --quiet --no-shell --job-name=steps --ntasks=4
job=$(squeue --noheader --name=steps --format=%i)
export SLURM_JOB_ID=$job

try sorted srun -n 3 sh -c 'echo $SLURM_STEP_ID $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NTASKS'
try sorted srun -n 2 --label sh -c 'echo $SLURM_STEP_ID; echo err >&2; printf unfinished'
try srun -n 12 --overcommit --label sh -c '[ $SLURM_PROCID != 3 ] || echo three'
try srun -n 1 --unbuffered printf 'one\ntwo'
try srun -n 1 --chdir=/ pwd
try srun -N 1 -n 1 -w "$node" --cpu-bind=q printf '[%s]\n' 'two words' '' -n
try sorted srun -n 2 --label cat <<<input
try srun -n 2 --label --input=1 cat <<<input
try srun -n 1 --input=none cat <<<input
try srun -n 1 sh -s <<<'echo from a script'
check 'much input and output'
seq 200000 | srun -n 1 cat | cksum | tr -d ' '

try srun -n 1 false
try sorted srun -n 3 sh -c 'exit $SLURM_PROCID'
for signal in KILL TERM SEGV; do
    try srun --quiet -n 1 sh -c "kill -$signal \$\$"
done
try sorted srun -n 1 nosuch
try sorted srun -n 1 /etc/passwd

try srun -n 5 true
try srun -n 1 -c 5 true
try srun -N 2 true
try srun -n 1 --gpus=1 true
try srun -n 1 -w nosuch true
try srun --jobid=999999 true

check 'a failed task leaves the others running'
srun -n 2 sh -c '[ $SLURM_PROCID = 1 ] || exit 3; sh hold other; echo survived' 2>failure &
await grep 'task 0' failure
release other
wait $!
echo "exit $?"

fails='if [ $SLURM_PROCID = 1 ]; then touch "$0"; exec sleep 600; fi
    until [ -e "$0" ]; do sleep 0.1; done; exit 3'
for option in --kill-on-bad-exit --wait=1; do
    check "a failed task ends the others with $option"
    srun -n 2 "$option" sh -c "$fails" "./$option" 2>failure
    echo "exit $?"
    grep 'task 0: Exited' failure
done

check 'exclusive steps queue for CPUs'
srun -n 1 -c 2 --exclusive sh hold a &
srun -n 2 --exclusive sh hold b &
held a b
# Whether Slurm's says that it waits depends on timing.
srun -n 1 --exclusive sh -c 'ls *.released' 2>/dev/null &
last=$!
srun -n 1 --exclusive --immediate true 2>/dev/null || echo 'there is no room'
srun -n 1 --overlap echo 'an overlapping step does not wait'
release a
wait "$last"
release b
wait

check 'a step takes the whole allocation'
srun -n 1 sh hold whole &
held whole
srun -n 1 ls whole.released 2>/dev/null &
srun -n 1 --immediate true 2>/dev/null || echo 'there is no room'
release whole
wait

unset SLURM_JOB_ID
cancel "$job"
try srun --jobid="$job" true

run --ntasks=3 --wrap='srun printenv SLURM_PROCID | sort'
run --wrap='srun false; echo "$?"'
run --ntasks=2 --wrap='
    for i in 1 2 3 4; do srun --quiet --exclusive -n 1 echo "$i" & done | sort'
run --ntasks=3 --wrap='mpirun --allow-run-as-root --bind-to none --mca oob_tcp_if_include lo \
    sh -c "echo \$OMPI_COMM_WORLD_RANK of \$OMPI_COMM_WORLD_SIZE" | sort'
