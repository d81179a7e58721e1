# What `sbatch` refuses, and what it lets pass.

: >empty
printf ' \n\n' >blank
echo true >no-interpreter
printf '#!/bin/sh\r\ntrue\r\n' >dos
printf '#!/bin/sh\n\0\n' >nul
for file in empty blank no-interpreter dos nul missing; do
    try sbatch "$file"
done
try sbatch --wrap=true nothing

script_with '#SBATCH --nosuch' >unknown-option
script_with '#SBATCH -J one stray' >stray-word
script_with '#SBATCH -J "open' >open-quote
script_with '#SBATCH -t soon' >bad-time
for file in unknown-option stray-word open-quote bad-time; do
    try sbatch "$file"
done

try sbatch --time
try sbatch -t
for option in --nosuch -Z --mai=x --parsable=1 \
    --time={soon,1h,1.5,1:2:3:4} --mem={much,1.5G,4GiB,-1} --mem-per-cpu=x \
    --nodes={0,x,3-2} --ntasks={0,x} --cpus-per-task=0 \
    --array={x,5-1,1-3:0,4000000} --dependency={soon:1,afterok,afterok:x} \
    --signal={NOSUCH,USR1@x} --open-mode=x --begin=x --exclusive=x --kill-on-invalid-dep=x; do
    try sbatch "$option" nothing
done
try sbatch --mem=2G --mem-per-cpu=2G nothing
try sbatch --gpus=1 --cpus-per-gpu=1 --cpus-per-task=2 nothing

# These could never run.
for option in --nodes=2 --ntasks=200 --cpus-per-task=200 --mem=1T --mem-per-cpu=1T --gpus=5 \
    --gres={gpu:5,nosuch:1} --nodelist=nosuch --licenses=nosuch; do
    try sbatch "$option" nothing
done
try sbatch --partition=short --time=2:00:00 nothing
try sbatch --test-only --nodes=2 nothing
try srun --nodes=2 true
try srun --gpus=5 true
try salloc --nodes=2 true
try srun
try srun --nosuch true

# These name another site's things, or mean nothing on one machine.
for option in --partition=elsewhere --constraint=fast --reservation=ours --qos=high \
    --mail-type=END --wckey=key; do
    try sbatch "$option" nothing
done
try sbatch --deadline=2099-01-01 nothing
