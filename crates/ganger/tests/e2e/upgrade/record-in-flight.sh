#!/usr/bin/env bash
# shellcheck disable=SC2016 # variables in single quotes are for the tasks to expand
# Records a state folder and a backup with work in flight, for every later release to finish:
#
#     unshare --map-root-user --uts --net --pid --fork --mount-proc \
#         record-in-flight.sh PATH/TO/ganger in-flight/VERSION.tar.gz
#
# The namespaces keep the recorder's name and host out of it, and end its tasks. So whoever opens
# it finds their attempts lost, as after a power cut. A first attempt waits, and a later one ends.
set -euo pipefail
binary=$(realpath "$1") out=$(realpath --canonicalize-missing "$2")
hostname example
work=/tmp/ganger-release
mkdir "$work"
cd "$work"
trap 'rm -rf "$work"' EXIT
ganger() {
    env --ignore-environment PATH=/usr/bin:/bin GANGER_HOME="$work/home" \
        WORD=captured PADDING="$(printf %03000d 0)" "$binary" "$@"
}
ganger serve --cpus 16 --memory 4Gi &
until ganger server status >/dev/null 2>&1; do sleep 0.1; done

# submit [OPTIONS] <FILE. Nothing here may expire, or run out of time.
submit() { ganger submit --ttl 36500d "$@" -; }
# reaches FILTER ARGUMENTS: waits until jq's filter holds for the answer.
reaches() { until ganger "${@:2}" --json | jq --exit-status "$1" >/dev/null; do sleep 0.1; done; }
first_waits='test "$GANGER_ATTEMPT" -gt 1 || sleep 600'

ganger wait "$(submit <<<'{name: done, workdir: /, tasks: {main: "true"}}')"
submit <<END
name: running
workdir: /
tasks:
  zulu: echo zulu
  alpha: {run: '$first_waits; echo \$WORD', replicas: 3, after: [zulu]}
END
reaches '.replicas.running == 3' status running

submit <<END
name: holding
workdir: /
tasks:
  helper: {run: sleep 600, sidecar: true, retries: 5, ready: {run: "true"}}
  client: {run: '$first_waits; echo served', after: {helper: ready}}
END
reaches '.replicas.running == 2' status holding

submit <<END
name: restarting
workdir: /
policies: [{on: attempt_failed, do: restart_job}]
tasks:
  failing: 'test "\$GANGER_ATTEMPT" -gt 1 || { until test -e $work/deaf; do sleep 0.1; done; exit 1; }'
  slow-to-stop:
    run: 'test "\$GANGER_ATTEMPT" -gt 1 || { trap "" TERM; touch $work/deaf; sleep 600; }'
    grace: 10m
END
reaches '[., inputs] | any(.kind == "policy")' events restarting

submit --after 'done' --after running <<<'{name: follower, workdir: /, tasks: {main: echo $WORD}}'
ganger cancel --wait "$(submit --after 'done' --after running <<<'{name: given-up, workdir: /, tasks: {main: echo $WORD}}')"
ganger rm 'done'

service() {
    echo "{kind: service, name: web, workdir: /, ttl: 36500d, replicas: 2, run: exec sleep $1,"
    echo " deploy: {strategy: canary, promote_after: 36500d, timeout: 36500d,"
    echo "  min_ready: 0s, max_failures: 100}}"
}
service 600 | ganger apply --wait -
service 601 | ganger apply -
reaches '[., inputs] | any(.kind == "deploy_held")' events web

# Enough to take a migration several batches.
ganger apply - <<<'{kind: queue, name: held, paused: true}'
for _ in {1..520}; do printf -- '---\n{name: queued, workdir: /, tasks: {main: {run: ["true"]}}}\n'; done |
    submit --queue held >/dev/null

ganger server backup backup
kill -KILL "$(ganger server status --json | jq .pid)"
wait || true
tar --create --gzip --owner 0 --group 0 --file "$out" \
    backup home/store.db home/store.db-wal home/store.mark
