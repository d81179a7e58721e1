#!/bin/sh
# serve.sh HOST [COMMAND...]: runs what kubexec.sh sends to this host, beside COMMAND if given.
pipes=/run/mpi-exec
host=$1
shift

serve() {
    mkfifo -m 666 "$pipes/$host" 2>/dev/null
    # Held open for writing too, so that it does not end between callers.
    exec 3<>"$pipes/$host"
    while read -r name <&3; do
        call=$pipes/$name
        {
            /bin/sh -c "$(cat "$call/command")" <"$call/in" >"$call/out" 2>"$call/err"
            echo $?
        } >"$call/status" 3<&- &
    done
}

if [ $# -gt 0 ]; then
    serve &
    exec "$@"
fi
# The first process of a container gets no signal that it does not handle.
trap 'exit 143' TERM
serve
