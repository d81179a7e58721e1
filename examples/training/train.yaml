# Needs PyTorch. From this folder: ganger run train.yaml
# Kill a rank while it runs: all three start again from the last checkpoint.
name: train
tasks:
  rank:
    run: [python, train.py]
    framework: pytorch
    replicas: 3
    retries: 2
