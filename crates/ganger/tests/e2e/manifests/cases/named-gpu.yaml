apiVersion: batch/v1
kind: Job
metadata: {name: named-gpu}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: c
        image: localhost/bb:1
        command: [sh, -c, 'echo "devices=[$CUDA_VISIBLE_DEVICES]"']
        resources: {limits: {nvidia.com/a100: 1}}
