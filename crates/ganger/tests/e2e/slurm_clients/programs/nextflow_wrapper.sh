# shellcheck shell=bash
# Runs a task's script, and leaves its verdict in the file from which Nextflow takes it.
trap 'echo $? > .exitcode' EXIT
trap 'kill "$!"' TERM INT USR2
bash .command.sh &
wait "$!"
