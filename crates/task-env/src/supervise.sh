# shellcheck shell=sh disable=SC2086,SC2194,SC2195,SC3013 # lists of pids are split, and @NAME@ is filled in
# The main process of a container whose task runs under a shell. A runtime signals only that one
# process, and kills the rest when it ends. So this passes the signal on, and stays until the
# programs have gone. The rule, with its reasons, is in `child/signal_sequence.rs` of the `local` crate.
#
# The arguments are the command. It may use only what a minimal image has: built-ins, `tr` and `sleep`.
# @NAME@ is filled in, and comments and indentation are dropped, before it is used.

# Only bash can give SIGINT and SIGQUIT back to a command in the background.
case @SIGNAL@:${BASH_VERSION-} in INT: | QUIT:) exec "$@" ;; esac
(trap - INT QUIT; exec "$@") &
main=$! signal='' seen=' ' signalled='' waiting=''
trap signal=1 HUP; trap signal=2 INT; trap signal=3 QUIT
trap signal=10 USR1; trap signal=12 USR2; trap signal=15 TERM
exec 2>/dev/null
wait $main
status=$?
[ -n "$signal" ] || exit $status

# Sets `state` and `parent`, and fails if the process has ended.
look() {
    read -r state <"/proc/$1/stat" || return
    state=${state##*) }
    parent=${state#* }
    parent=${parent%% *}
    [ "${state%% *}" != Z ]
}

# Sets `found` to the children of either of two processes.
children() {
    found=''
    for path in /proc/[0-9]*; do
        pid=${path#/proc/}
        if [ "$pid" != $$ ] && look "$pid" && { [ "$parent" = "$1" ] || [ "$parent" = "${2-}" ]; }; then
            found="$found $pid"
        fi
    done
}

any_runs() {
    for pid; do look "$pid" && return; done
    return 1
}

# has_in_mask PID NAME SIGNAL
has_in_mask() {
    while IFS=: read -r field mask; do
        [ "$field" != "$2" ] || return $((!(0x${mask#?????????} >> ($3 - 1) & 1)))
    done <"/proc/$1/status"
    return 1
}

# writers_to READER PID...: sets `writers` to those whose output is its input, with commas.
writers_to() {
    writers='' input=/proc/$1/fd/0
    [ -p "$input" ] || return
    shift
    for pid; do
        if [ "$input" -ef "/proc/$pid/fd/1" ] || [ "$input" -ef "/proc/$pid/fd/2" ]; then writers=$writers$pid,; fi
    done
}

is_new() {
    case $seen in *" $1 "*) return 1 ;; esac
    seen="$seen$1 "
}

send() {
    signalled="$signalled $1"
    kill "-$signal" "$1"
    kill -CONT "$1"
}

# `waiting` has a word KIND:PID:AFTER for each process that is in line. A reader's KIND is the
# number of looks that it still has in which to drain.
take_turn() {
    line=$(tr '\0' ' ' <"/proc/$1/cmdline")
    name=${line%% *}
    name=${name##*/}
    may_have_trap=''
    case ${name#-} in
    @SHELLS@) has_in_mask "$1" SigCgt "$signal" && may_have_trap=1 ;;
    *)
        case $line in @LAUNCHERS@) ;; *)
            children "$1"
            for child in $found; do is_new "$child" && waiting="$waiting 0:$child:$1"; done
            send "$1"
            return
            ;;
        esac
        ;;
    esac
    kill -STOP "$1"
    children "$1"
    due='' awaited=''
    for child in $found; do
        writers_to "$child" "$1" $found
        case $writers in "$1",*) ;; *)
            { [ -n "$may_have_trap" ] && has_in_mask "$child" SigIgn 3; } || awaited=$awaited$child,
            ;;
        esac
        is_new "$child" || continue
        if [ -n "$writers" ]; then waiting="$waiting 10:$child:$writers"; else due="$due $child"; fi
    done
    waiting="$waiting parent:$1:$awaited"
    for child in $due; do take_turn "$child"; done
}

advance() {
    set -- $waiting
    waiting=''
    for waiter; do
        kind=${waiter%%:*} process=${waiter#*:}
        after=${process#*:} process=${process%:*}
        IFS=,
        set -- $after
        IFS=' '
        if any_runs "$@"; then
            waiting="$waiting $waiter"
        elif look "$process"; then
            case $kind in
            parent) send "$process" ;;
            0) take_turn "$process" ;;
            *) waiting="$waiting $((kind - 1)):$process:" ;;
            esac
        fi
    done
}

# Orphans go to process 1. That is ours only if it is this script, or the init that started it.
adopter=$$
[ $PPID != 1 ] || adopter=1
IFS=' '
is_new $main && take_turn $main
while :; do
    advance
    if [ -z "$waiting" ] && ! any_runs $signalled; then
        children $$ $adopter
        [ -n "$found" ] || break
        for orphan in $found; do is_new "$orphan" && take_turn "$orphan"; done
    fi
    sleep 0.1 || sleep 1
done
wait $main
