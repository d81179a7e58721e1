# shellcheck shell=sh disable=SC2086,SC2194,SC2195 # lists of pids are split, and @NAME@ is filled in
# The main process of a container whose task runs under a shell. A runtime signals only that one
# process, and kills the rest when it ends. So this passes the signal on as a keeper would, and
# stays until the programs have gone.
#
# The arguments are the command. It may use only what a minimal image has: built-ins, `tr` and `sleep`.
# @NAME@ is filled in, and comments and indentation are dropped, before it is used.

# Only bash can give SIGINT and SIGQUIT back to a command in the background.
case @SIGNAL@:${BASH_VERSION-} in INT: | QUIT:) exec "$@" ;; esac
(trap - INT QUIT; exec "$@") &
main=$! signal='' signalled=' ' programs='' next=' ' launchers='' ranks=''
trap signal=TERM TERM; trap signal=INT INT; trap signal=QUIT QUIT
trap signal=HUP HUP; trap signal=USR1 USR1; trap signal=USR2 USR2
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

send() {
    programs="$programs $1"
    kill "-$signal" "$1"
    kill -CONT "$1"
}

pass_on() {
    signalled="$signalled$1 "
    line=$(tr '\0' ' ' <"/proc/$1/cmdline")
    name=${line%% *}
    name=${name##*/}
    case ${name#-} in
    @SHELLS@)
        kill -STOP "$1"
        children "$1"
        for child in $found; do pass_on "$child"; done
        ;;
    *)
        case $name in @FILTERS@) [ -p "/proc/$1/fd/0" ] && return ;; esac
        children "$1"
        case $line in @LAUNCHERS@)
            launchers="$launchers $1" ranks="$ranks$found"
            for child in $found; do pass_on "$child"; done
            return
            ;;
        esac
        next="$next$found "
        ;;
    esac
    send "$1"
}

# Orphans go to process 1. That is ours only if it is this script, or the init that started it.
adopter=$$
[ $PPID != 1 ] || adopter=1
pass_on $main
while :; do
    if ! any_runs $ranks; then
        for launcher in $launchers; do send "$launcher"; done
        launchers=''
    fi
    busy=''
    any_runs $programs $launchers && busy=1
    children $$ $adopter
    [ -n "$found$busy" ] || break
    for orphan in $found; do
        case $signalled in *" $orphan "*) continue ;; esac
        case $next in *" $orphan "*) ;; *) [ -z "$busy" ] || continue ;; esac
        pass_on "$orphan"
    done
    sleep 0.1 || sleep 1
done
wait $main
