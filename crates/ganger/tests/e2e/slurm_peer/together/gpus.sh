# The ways to ask for GPUs, and which task sees which.

echo 'env | grep -E "^(SLURM_.*GPU|SLURM_CPUS_ON_NODE|SLURM_NTASKS|CUDA_VISIBLE)" | sort' >gpus
script_with 'sh gpus' 'srun --label "$@" sh gpus | sort' >both

run --gres=gpu both
run --gres=gpu:2 both
run --gres=gpu:0 both
run --gpus=2 --ntasks=2 --mem-per-gpu=2G both
run --gpus-per-node=1 --cpus-per-gpu=2 both
run --gpus-per-task=1 --ntasks=2 both
run --gpus-per-task=2 --ntasks=2 both
run --gpus=2 --ntasks-per-gpu=2 both
run --gpus=2 --ntasks=2 both --ntasks=1 --gpus=1 --exact
run --gres=gpu:2 both --gres=none
run --gres=gpu:a100:1 both

check 'a job waits for a GPU, and no two jobs have the same'
show='echo "$CUDA_VISIBLE_DEVICES" >"$SLURM_JOB_NAME"; sh hold "$SLURM_JOB_NAME"'
first=$(submit --gres=gpu:4 --job-name=first --wrap="$show")
held first
second=$(submit --gres=gpu:1 --job-name=second --wrap="$show")
field "$first,$second" '%j %T %b' | sort
release first
held second
third=$(submit --gres=gpu:2 --job-name=third --wrap="$show")
held third
cat first second third
release second third
finish "$first" "$second" "$third"

run --gpus=2 --ntasks=2 --wrap='
    for step in a b; do
        srun --exclusive --ntasks=1 --gpus=1 sh -c "echo \$CUDA_VISIBLE_DEVICES; sh hold $step" &
        until [ -e $step.held ]; do sleep 0.1; done
    done >seen
    touch a.released b.released
    wait
    sort seen'

try srun --quiet --gpus=1 sh gpus
