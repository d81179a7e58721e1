# Valid manifests that use as many fields as they can, for the mutation test.
apiVersion: v1
kind: ConfigMap
metadata: {name: conf}
data: {a: b}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: j-, namespace: ml, labels: {a: b}}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 2
  backoffLimitPerIndex: 1
  maxFailedIndexes: 1
  activeDeadlineSeconds: 9
  ttlSecondsAfterFinished: 9
  successPolicy: {rules: [{succeededIndexes: 0-1, succeededCount: 1}]}
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
      - {action: Count, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata: {annotations: {a: b}}
    spec:
      restartPolicy: Never
      subdomain: net
      terminationGracePeriodSeconds: 1
      nodeSelector: {a: b}
      initContainers: [{name: side, image: busybox, restartPolicy: Always}]
      containers:
        - name: box
          image: busybox
          command: [echo]
          args: [$(A)]
          ports: [{name: web, containerPort: 80}]
          readinessProbe: {httpGet: {port: 80, path: /}}
          securityContext: {runAsUser: 1, capabilities: {add: [IPC_LOCK]}}
          resources: {requests: {cpu: 1}, limits: {memory: 1073741824}}
          envFrom: [{configMapRef: {name: conf}}]
          env:
            - {name: A, value: a}
            - {name: B, valueFrom: {configMapKeyRef: {name: conf, key: a}}}
            - {name: C, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1}}}
          volumeMounts:
            - {name: all, mountPath: /a, subPath: a}
            - {name: host, mountPath: /b, subPathExpr: $(A)}
      volumes:
        - {name: host, hostPath: {path: /srv}}
        - name: all
          projected:
            defaultMode: 256
            sources:
              - configMap: {name: conf, items: [{key: a, path: a}]}
              - downwardAPI: {items: [{path: b, fieldRef: {fieldPath: metadata.labels}}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata: {name: j}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      minAvailable: 2
      minSuccess: 1
      maxRetry: 2
      queue: q
      plugins:
        env: []
        tensorflow: [--port=1]
        pytorch: [--master=head]
        mpi: [--master=head]
        ray: []
        hcclrank: []
      policies: [{events: [PodFailed], action: RestartPartition, timeout: 1s}]
      volumes: [{mountPath: /v, volumeClaim: {}}]
      tasks:
        - name: head
          replicas: 1
          maxRetry: 2
          policies: [{exitCode: 3, action: AbortJob}]
          template: {spec: {hostname: h, containers: [{name: head, image: ray, env: [], ports: []}]}}
        - name: worker
          replicas: 2
          dependsOn: {name: [head], iteration: any}
          partitionPolicy: {totalPartitions: 2, partitionSize: 1, minPartitions: 1}
          template: {spec: {volumes: [], containers: [{name: worker, image: ray}]}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: q
  annotations: {volcano.sh/hierarchy: root/a/q, volcano.sh/hierarchy-weights: 1/1/1}
spec: {weight: 1, guarantee: {resource: {cpu: 1}}, deserved: {cpu: 1}, capability: {cpu: 1}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: flow.volcano.sh/v1alpha1
    kind: JobTemplate
    metadata: {name: a}
    spec: {tasks: [{replicas: 1, template: {spec: {containers: [{name: a, image: a}]}}}]}
  - apiVersion: flow.volcano.sh/v1alpha1
    kind: JobFlow
    metadata: {name: f}
    spec: {flows: [{name: a, dependsOn: {targets: []}}]}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: p}, value: 1}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: j}
spec:
  nprocPerNode: "2"
  runPolicy: {backoffLimit: 1, schedulingPolicy: {minAvailable: 2}}
  elasticPolicy: {minReplicas: 1, maxReplicas: 2, rdzvPort: 1, rdzvConf: [{key: a, value: b}]}
  pytorchReplicaSpecs:
    Master: {replicas: 1, template: {spec: {containers: [{name: pytorch, image: a}]}}}
    Worker: {replicas: 2, template: {spec: {containers: [{name: pytorch, image: a}]}}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: j}
spec:
  enableDynamicWorker: true
  tfReplicaSpecs:
    Worker: {replicas: 2, template: {spec: {containers: [{name: tensorflow, image: a}]}}}
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: j}
spec:
  paddleReplicaSpecs:
    Worker: {replicas: 2, template: {spec: {containers: [{name: paddle, image: a}]}}}
---
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata: {name: j}
spec:
  slotsPerWorker: 2
  mainContainer: a
  mpiReplicaSpecs:
    Launcher: {template: {spec: {containers: [{name: a, image: a, resources: {limits: {}}}]}}}
    Worker: {replicas: 2, template: {spec: {containers: [{name: a, image: a, command: [a]}]}}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: j}
spec:
  sshAuthMountPath: /a
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher: {template: {spec: {containers: [{name: a, image: a}]}}}
    Worker: {replicas: 2, template: {spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: j}
spec:
  coordinator: {replicatedJob: a, jobIndex: 1, podIndex: 0}
  successPolicy: {operator: Any, targetReplicatedJobs: [b]}
  failurePolicy: {maxRestarts: 1, rules: [{action: RestartJob, onJobFailureReasons: [FailedIndexes]}]}
  volumeClaimPolicies: [{templates: [{metadata: {name: v}, spec: {}}]}]
  replicatedJobs:
    - name: a
      replicas: 2
      template: {spec: {completions: 1, template: {spec: {containers: [{name: a, image: a}]}}}}
    - name: b
      dependsOn: [{name: a, status: Ready}]
      template: {spec: {template: {spec: {containers: [{name: a, image: a}]}}}}
