apiVersion: batch/v1
kind: Job
metadata: {name: needs-secret}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: c, image: "localhost/bb:1", command: [sh, -c, 'echo $GREETING'], envFrom: [{secretRef: {name: settings}}]}
