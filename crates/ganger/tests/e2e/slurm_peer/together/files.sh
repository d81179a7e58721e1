# Output files and their patterns.

# files ARGUMENT...: begins a check of the files that a job leaves in an empty folder.
files() {
    local job
    check "files $*"
    rm -rf work
    mkdir work
    job=$(cd work && submit "$@") || return
    finish "$job"
    echo "$job"
    (cd work && grep --recursive '' | sort)
}

both='echo out; echo err >&2'
files --wrap="$both"
files --output=both --wrap="$both"
files --error=err --wrap="$both"
files --output=out --error=err --wrap="$both"
files --output=same --error=same --wrap="$both"
files --output=/dev/null --wrap="$both"
files --output=%j_%J_%s_%t_%n_%N_%x_%u_%A_%a --job-name=name --wrap='echo out'
files --output=%8j_%3t_%%_%z --wrap='echo out'
files --output='plain\_%j' --wrap='echo out'
files --output=made/for/%j --wrap='echo out'
files --array=1-2 --wrap='echo "$SLURM_ARRAY_TASK_ID"'
files --array=7,12 --output=%x_%A_%3a.out --error=%a.err --wrap="$both"
files --ntasks=2 --output=job --wrap='srun --output=%J_%s_%t_%n_%N printenv SLURM_PROCID'
files --ntasks=2 --output=job --wrap='srun --output=all --error=%2t sh -c "echo out; echo err >&2"'
files --ntasks=2 --output=job --wrap='srun --label --output=%t echo out'
files --ntasks=2 --output=job --wrap='srun --output=none echo out'

for mode in truncate append; do
    check "a file that exists, with $mode"
    echo old | tee "$mode" >"$mode.step"
    step="srun --output=$mode.step echo new"
    finish "$(submit --open-mode="$mode" --output="$mode" --wrap="echo new; $step")"
    cat "$mode" "$mode.step"
done

check 'a script and its step share a file'
finish "$(submit --open-mode=append --output=shared --wrap='
    echo before; srun --output=shared echo step; echo after')"
cat shared

echo input >input
run --input=input --wrap=cat

check 'a file that cannot be opened'
job=$(submit --output=input/out --wrap='touch ran')
finish "$job"
field "$job" %T
test -e ran || echo 'it did not run'
