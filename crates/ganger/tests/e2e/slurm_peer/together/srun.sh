# `srun` alone, which makes a job of its own. Whether it says that it waits depends on timing.

try srun --quiet echo out
try sorted srun --quiet -n 2 --label sh -c 'echo out; echo err >&2'
try sorted srun --quiet -n 2 --label cat <<<input
try srun --quiet sh -c 'exit 4'
try srun --quiet sh -c 'kill -KILL $$'
try sorted srun --quiet nosuch
ONE=1 TWO=2 try srun --quiet --export=ONE,THREE=3 /bin/sh -c 'echo "$ONE ${TWO-no} $THREE"'

check 'files'
srun --quiet -n 2 --job-name=name --output=%x.%t printenv SLURM_PROCID
grep '' name.*

for code in 0 4; do
    check "its job, after exit $code"
    srun --quiet --account=lab sh -c "echo \$SLURM_JOB_ID >id; exit $code" 2>/dev/null
    if ((code == 0)); then accounted "$(<id)" COMPLETED; else accounted "$(<id)" FAILED; fi
    sacct --jobs="$(<id)"
done

check 'its job is cancelled'
srun --quiet --job-name=cancelled sh -c 'touch started; exec sleep 600' 2>/dev/null &
await test -e started
job=$(squeue --noheader --name=cancelled --format=%i)
field "$job" '%j %T'
scancel "$job"
wait $!
echo "exit $?"
finish "$job"
field "$job" %T

check 'a terminal'
echo '[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && stty size >size; exit 5' >at-terminal
# At the end of its input, `script` would type an end of file.
mkfifo keyboard
script --quiet --return --command 'stty rows 30 cols 100; srun --quiet --pty sh at-terminal' \
    /dev/null <>keyboard >/dev/null
echo "exit $?"
cat size
