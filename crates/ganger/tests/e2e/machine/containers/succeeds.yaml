files:
  conf: {key: {text: secret, mode: 600}}
tasks:
  rank:
    image: localhost/ssh:1
    container: {pull: always}
    framework: pytorch
    resources: {cpu: 1, memory: 1Gi}
    run: |
      dd if=/dev/zero of=/dev/shm/batch bs=1M count=100 2>/dev/null
      df -m /dev/shm | awk 'END { print $2 }'

  # It has no `memory`. One container holds 80 MiB, while the other fills the file cache.
  pair:
    image: built-here
    container: {user: app}
    resources: {cpu: 1}
    mounts: [{at: /conf, files: conf}]
    init:
      - sidecar: true
        mounts: []
        run: dd if=/dev/zero of=/dev/shm/batch bs=1M count=80 2>/dev/null; touch /dev/shm/full; exec sleep 600
    run: |
      until [ -e /dev/shm/full ]; do sleep 0.2; done
      dd if=/dev/zero of=/tmp/cached bs=1M count=100 2>/dev/null
      stat -c '%a %U' /conf/key
      threads=$(cat /sys/fs/cgroup/pids.max)
      [ $threads != 2048 ]

  # Under Docker root's files are closed to the submitter, and under Podman those of `app`.
  save:
    image: localhost/ssh:1
    resources: {cpu: 1}
    mounts: [{at: /kept, folder: kept, lasts: job}, {at: /passing, folder: passing}]
    outputs: [model, "**/*.log"]
    run: |
      umask 077
      rm -r src
      for folder in model logs src $GANGER_CHECKPOINT_DIR/step /kept/step /passing/step; do
        mkdir -p $folder/of-app
        echo root >$folder/file.log
        echo app >$folder/of-app/file.log
        chown -R app $folder/of-app
      done
      chown app src

  restored:
    after: [rank, pair, save]
    resources: {cpu: 1}
    run: grep original src/code
