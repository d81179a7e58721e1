#!/usr/bin/env bash
# Records a state folder, and what a release said of it, for every later release to open:
#
#     unshare --map-root-user --uts --net record.sh PATH/TO/ganger releases/VERSION
#
# The namespaces keep the recorder's name and host out of it.
set -euo pipefail
binary=$(realpath "$1") out=$(realpath --canonicalize-missing "$2")
hostname example
work=/tmp/ganger-release
mkdir "$work" "$out"
cd "$work"
ln --symbolic "$binary" ganger
ganger() { env --ignore-environment PATH="$work:/usr/bin:/bin" GANGER_HOME="$work/home" "$binary" "$@"; }
trap 'ganger server stop || true; rm -rf "$work"' EXIT
ganger serve --cpus 4 --memory 4Gi --gpus 2 --resource licence=1 &
until ganger server status >/dev/null 2>&1; do sleep 0.1; done

# submit [OPTIONS] <FILE. Nothing here may expire.
submit() { ganger submit --ttl 36500d "$@" -; }
ends() { ganger wait "$1" || [[ $? == 1 ]]; }

ganger apply - <<'END'
{kind: queue, name: lab, weight: 3, guarantee: {gpu: 1}, ceiling: {gpu: 2}, preemption: true}
---
{kind: queue, name: held}
END
ganger queue pause held

ends "$(submit --label kept=yes --queue lab --priority 5 <<'END'
name: graph
workdir: /
env: {GREETING: héllo}
tasks:
  helper: {run: sleep 600, sidecar: true, ready: {run: "true"}}
  sweep:
    run: echo "$GREETING $LR"; echo warning >&2
    matrix: {LR: [0.1, 3.10]}
    after: {helper: ready}
    resources: {cpu: 0.5, gpu: 0.5, licence: 0.5}
  flaky: {run: test "$GANGER_ATTEMPT" = 2, retries: 1, backoff: 10ms, after: [sweep]}
  report: {run: echo "$GANGER_VERDICT", finally: true}
END
)"
ends "$(submit <<'END'
name: mended-later
workdir: /
tasks:
  once: echo once
  third-time: {run: test "$GANGER_ATTEMPT" = 3, after: [once]}
  last: {run: echo last, after: [third-time]}
END
)"
ganger retry --wait mended-later || true
ends "$(submit --timeout 100ms <<<'{name: slow, tasks: {main: sleep 600}}')"
ends "$(submit <<'END'
name: team
tasks:
  member: {run: ganger task join, replicas: 2, team: {links: {all: full}}}
END
)"
mkdir source && echo made >source/input
ends "$(cd source && submit --snapshot <<<'{name: build, tasks: {copy: {run: cp input result, outputs: [result]}}}')"
ends "$(submit --on-host <<'END'
{apiVersion: v1, kind: ConfigMap, metadata: {name: words}, data: {WORD: manifest}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sh, -c, 'echo $WORD'], envFrom: [{configMapRef: {name: words}}]}
END
)"
ganger cancel --wait "$(submit --queue held <<<'{name: unwanted, tasks: {main: "true"}}')"
submit --queue held <<<'{name: waiting, workdir: /, tasks: {main: {run: echo ran, replicas: 2, gang: true}}}'
submit --after waiting <<<'{name: follower, workdir: /, tasks: {main: echo followed}}'

service() { echo "{kind: service, name: web, workdir: /, ttl: 36500d, run: exec sleep $1}"; }
service 600 | ganger apply --wait -
service 601 | ganger apply --wait -
ganger suspend web
ganger apply - <<'END'
{kind: template, name: export, workdir: /, ttl: 36500d, tasks: {main: echo "$@"}}
---
{name: nightly, schedule: {cron: 0 2 * * *, time_zone: Europe/Oslo, paused: true}, tasks: {main: "true"}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 100}
END
ganger trigger export --key first --wait -- customers
ganger token create guest --role viewer >/dev/null
ganger webhook add ops https://hooks.invalid/ganger --events service.no_room >/dev/null
ganger admin freeze --below -100
ganger admin disable remove --message 'Kept for the record'

# ask ARGUMENTS: a line of the question, and a line of the answer's values as one array.
ask() { echo "$*" && ganger "$@" --json | jq --compact-output --slurp .; }
{
    for question in ls 'queue ls' 'token ls' 'webhook ls' 'definition ls' 'admin status'; do
        read -ra words <<<"$question"
        ask "${words[@]}"
    done
    for id in $(ganger ls --json | jq --raw-output '.[].id'); do
        ask status "$id"
        ask events "$id"
    done
    for id in $(ganger ls --json | jq --raw-output '.[] | select(.ended_at) | .id'); do
        ask tasks "$id"
        ask logs "$id" --all
    done
} | gzip --no-name --best >"$out/answers.gz"

ganger server backup backup
# A kill leaves the write-ahead log for the next release to read too.
kill -KILL "$(ganger server status --json | jq .pid)"
wait || true
tar --create --gzip --owner 0 --group 0 --file "$out/state.tar.gz" \
    backup home/store.db home/store.db-wal home/store.mark home/logs
