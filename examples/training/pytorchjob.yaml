# The same training as a Kubeflow manifest. From this folder: ganger run --on-host pytorchjob.yaml
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  runPolicy:
    backoffLimit: 6
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: my-trainer
              command: [python, train.py]
    Worker:
      replicas: 2
      template: *pod
