tasks:
  train: &train
    image: localhost/ssh:1
    resources: {cpu: 0.1}
    grace: 5m
    run: |
      sh -c 'trap "sleep 1; echo saved; exit 0" TERM; echo up; while :; do sleep 0.2; done'
      echo finished
  tree:
    <<: *train
    stop_scope: tree
