apiVersion: batch/v1
kind: Job
metadata: {name: volumes}
spec:
  template:
    spec:
      restartPolicy: Never
      volumes:
      - {name: a, nfs: {server: files.example, path: /export}}
      - {name: b, csi: {driver: bucket.example}}
      containers:
      - name: c
        image: localhost/bb:1
        command: [ls, /a, /b]
        volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]
