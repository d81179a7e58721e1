# How a script is run: its interpreter, arguments, folder and environment.

run --wrap='false; echo goes on; false | true; echo "$?" "${unset-}"'
run --wrap='cat "$0"'
run --ntasks=3 --wrap='echo once'
run --wrap='exit 3'
run --wrap='kill -KILL $$'
run --wrap='cat; echo no input'

printf '#!/bin/sh -e\necho first\nfalse\necho second\n' >strict
run strict
printf '#!/usr/bin/env bash\necho "${BASH_VERSION:+bash}" "$-"\n' >with-env
run with-env
printf '#!/usr/bin/awk -f\n#SBATCH -J awk\nBEGIN { print ENVIRON["SLURM_JOB_NAME"] }\n' >in-awk
run in-awk
printf '#!/nosuch\n' >lost-interpreter
run lost-interpreter

script_with 'printf "[%s]\n" "$@"' >arguments
run arguments one 'two words' '' --time=5 '$HOME' '{{x}}'

check 'the script is copied when it is submitted'
script_with 'echo before' >changing
job=$(submit --hold --output=changing.out changing)
script_with 'echo after' >changing
scontrol release "$job"
finish "$job"
cat changing.out

check 'another folder'
mkdir folder
finish "$(submit --chdir=folder --output=where --wrap='pwd; echo "$SLURM_SUBMIT_DIR"')"
cat folder/where

(umask 027 && run --wrap=umask)

export ONE=1 TWO=2
script_with 'echo "${ONE-no} ${TWO-no} ${THREE-no} ${HOME:+home} ${SLURM_JOB_NAME-no}"' >show
run show
for list in ALL NONE ONE ONE,THREE=3 ALL,THREE=3 ALL,TWO=other NIL; do
    run --export="$list" show
done
SLURM_MINE=kept run --export=NONE --wrap='echo "$SLURM_MINE"'

# A step inherits the job's setting.
srun=$(command -v srun)
script_with 'export THREE=3' "$srun /bin/sh show" "$srun --export=ALL /bin/sh show" >steps
run steps
run --export=ONE steps
