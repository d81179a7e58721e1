#!/bin/sh
# kubexec.sh HOST COMMAND...: runs a command on a worker, through pipes in a shared folder.
pipes=/run/mpi-exec
host=$1
shift

known=
while read -r name _; do
    [ "$name" = "$host" ] && known=yes
done <"${0%/*}/hostfile"
if [ -z "$known" ]; then
    echo "kubexec.sh: $host is not in the hostfile" >&2
    exit 255
fi

call=$(mktemp -d "$pipes/call.XXXXXX") || exit 255
copiers=
trap 'kill $copiers 2>/dev/null; rm -rf "$call"' EXIT
trap 'exit 143' HUP INT TERM
printf '%s\n' "$*" >"$call/command"
# The worker may be another user.
chmod a+rx "$call" "$call/command"
mkfifo -m 666 "$call/in" "$call/out" "$call/err" "$call/status" || exit 255

# Whoever comes first makes the worker's pipe. Writing to it waits until the worker reads.
mkfifo -m 666 "$pipes/$host" 2>/dev/null
echo "${call##*/}" >"$pipes/$host"

exec 3<&0
cat <&3 >"$call/in" 2>/dev/null &
input=$!
cat "$call/out" &
output=$!
cat "$call/err" >&2 &
errors=$!
copiers="$input $output $errors"
# No status means that the worker died.
read -r status <"$call/status" || exit 255
wait "$output" "$errors"
copiers=$input
exit "$status"
