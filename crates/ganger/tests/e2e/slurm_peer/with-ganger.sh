#!/usr/bin/env bash
# with-ganger.sh GANGER FOLDER COMMAND...
#
# Runs a command beside a new server in $GANGER_HOME, with the node and the partitions that
# with-slurm.sh gives Slurm. FOLDER gets the links that stand for Slurm's commands.
set -eu
ganger=$1 folder=$2
shift 2
mkdir -p "$folder" "$GANGER_HOME"
echo '{cpus: 128, memory: 64Gi, gpus: 4}' >"$GANGER_HOME/config.yaml"

shut_down() {
    "$ganger" cancel --all --force --wait || true
    "$ganger" server stop
}
trap 'shut_down >/dev/null' EXIT

echo '{kind: queue, name: short, max_timeout: 1h}' | "$ganger" apply - >/dev/null

# This uses up the ids below 1001, so that a column of ids is as wide as Slurm's.
for _ in {1..1000}; do
    printf '%s\n' --- '{ttl: 0s, tasks: {main: {run: ["true"]}}}'
done | "$ganger" submit - >/dev/null
until [[ $("$ganger" ls --json) == '[]' ]]; do sleep 0.2; done

"$ganger" generate slurm "$folder/bin" >/dev/null
PATH=$folder/bin:$PATH "$@"
