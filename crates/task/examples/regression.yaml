# From the top of a clone:
#   cargo build --examples && ganger run crates/task/examples/regression.yaml
tasks:
  node:
    run: [target/debug/examples/regression]
    replicas: 15
    resources: {cpu: 0.05}
    retries: 20
    backoff: 10ms
    team:
      links:
        children: {tree: 2}
        parent: {reverse: children}
      standbys: 2
      heartbeat: 1m
