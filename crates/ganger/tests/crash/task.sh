#!/bin/sh
# Every task of the crash test: task.sh BEHAVIOUR [ARGUMENT]. It notes what it does in ./evidence.
# All tasks append to that one file, so the order of its lines is the order of events.

attempt="$GANGER_JOB $GANGER_TASK $GANGER_INDEX $GANGER_ATTEMPT"

note() {
    echo "$attempt $*" >>evidence
}

finish() {
    echo "output of $attempt."
    note end "$1"
    exit "$1"
}

# Every descendant inherits the lock, so it is free only when the whole attempt has gone.
exec 9>>"$GANGER_JOB.$GANGER_TASK.$GANGER_INDEX.lock"
flock --nonblock --conflict-exit-code 75 9
[ $? -ne 75 ] || note overlap

[ "$1" != serve ] || trap 'finish 0' TERM
note start "$GANGER_KEEPER" "${GANGER_VERDICT-}"

case $1 in
sleep)
    sleep "$2"
    ;;
fail)
    # The first $2 attempts fail, each in its own way.
    sleep 0.03
    [ "$GANGER_ATTEMPT" -gt "$2" ] || finish $((10 * (GANGER_INDEX + 1) + GANGER_ATTEMPT))
    ;;
daemonise)
    (setsid sleep 600 &)
    (trap '' TERM && setsid sleep 600 &)
    sleep "$2"
    ;;
serve)
    sleep 600 &
    wait
    ;;
esac
finish 0
