# The variables of scripts, steps and allocations.

script_with 'sh variables' >in-script
run in-script
run --ntasks=4 in-script
run --cpus-per-task=4 in-script
run --ntasks=2 --cpus-per-task=3 --mem=2G in-script
run --nodes=1 --ntasks-per-node=2 --mem-per-cpu=500 in-script
run --job-name=variables --partition=short --account=lab --time=5 --dependency=singleton in-script

# This prints the variables of the last task of a step, whose options are its arguments.
echo '[ "$SLURM_PROCID" != $((SLURM_NTASKS - 1)) ] || sh variables' >last
script_with 'srun "$@" sh last' >in-step
run in-step
run --ntasks=4 in-step
run --ntasks=2 --cpus-per-task=3 --mem=2G in-step
run --ntasks=4 in-step --ntasks=2 --exclusive
run --ntasks=3 --cpus-per-task=2 in-step --ntasks=1 --cpus-per-task=2 --job-name=step
run --ntasks=2 --cpus-per-task=2 in-step --ntasks=1 --exact

try srun --quiet sh last
try srun --quiet --ntasks=2 --cpus-per-task=2 --mem=2G --job-name=alone sh last
try salloc --quiet sh variables
try salloc --quiet --ntasks=2 --cpus-per-task=2 --mem=2G --job-name=held sh variables
try salloc --quiet --ntasks=2 srun sh last
