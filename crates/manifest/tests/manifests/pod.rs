//! The rules for pods, which every kind shares.

use crate::support::*;

/// An Indexed Job whose pod has these settings, and whose first container these fields.
pub fn pod(settings: &str, container: &str) -> String {
    let spec = format!(
        "restartPolicy: Never, containers: [{{name: box, image: busybox, {container}}}], {settings}"
    );
    manifest(
        "batch/v1",
        "Job",
        &format!("completionMode: Indexed, completions: 4, template: {{spec: {{{spec}}}}}"),
    )
}

const CONFIGS: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {A: from-map, B: '$(A) $(@job)'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {token: c2VjcmV0, blob: /w==}}
";

#[test]
fn variables_expand_as_the_kubelet_does() {
    let cases = [
        ("$(A)-$(B)", "a-a/$(LATER)"),
        ("$(LATER) $(NONE) $(date +%s)", "z $(NONE) $(date +%s)"),
        ("$$(A) $$ $$$$ $$$(A)", "$(A) $ $$ $a"),
        ("$A ${A} $(A $", "$A ${A} $(A $"),
        ("$(JOB_COMPLETION_INDEX) $$$(JOB_COMPLETION_INDEX)", "3 $3"),
        ("$(@index) $$(@index) $(QUOTED)", "$(@index) $(@index) $(A)"),
    ];
    let env = "[{name: A, value: a}, {name: B, value: '$(A)/$(LATER)'}, {name: LATER, value: z},
        {name: QUOTED, value: '$$(A)'}, {name: EARLY, value: '$(JOB_COMPLETION_INDEX) $(@job)'}]";
    let job = job(&pod(
        "",
        &format!("env: {env}, command: [x], args: {:?}", cases.map(|(word, _)| word)),
    ));
    let last = replica(&job, "main", 3);
    assert_eq!(last.words()[1..], cases.map(|(_, expanded)| expanded));
    assert_eq!(last.var("EARLY"), "$(JOB_COMPLETION_INDEX) $(@job)");
    let on_cluster = &last.on_cluster()["pod"]["spec"]["containers"][0]["args"];
    assert_eq!(*on_cluster, serde_json::json!(cases.map(|(word, _)| word)));
}

#[test]
fn variables_that_double_each_other_are_stopped() {
    let doubling = "{name: A, value: '$(A)$(A)'}, ".repeat(60);
    let found = diagnostics(&pod("", &format!("env: [{{name: A, value: xx}}, {doubling}]")));
    assert!(
        found[0].starts_with("Error spec.template.spec.containers.0.env.16.value: A is longer"),
        "{found:?}"
    );
}

#[test]
fn variables_come_from_configs_and_from_the_pod() {
    let container = "resources: {limits: {cpu: 1500m, memory: 1Gi}}, envFrom: [{configMapRef: {name: conf}, prefix: C_}], env: [
        {name: C_A, value: own}, {name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}},
        {name: GONE, valueFrom: {secretKeyRef: {name: none, key: k, optional: true}}},
        {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
        {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}},
        {name: JOB, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['job-name']\"}}},
        {name: CPUS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}},
        {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]";
    let text = pod("", container) + CONFIGS;
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    assert_eq!(
        replica(&job, "main", 1).env().join(" "),
        "CPUS=2 C_A=own C_B=$(A) $(@job) IP=10.0.0.9 JOB=j JOB_COMPLETION_INDEX=1 MIB=1024 \
         POD=j-1-x7k2q TOKEN=secret"
    );
    assert_eq!(objects(&job), ["ConfigMap conf", "Secret keys"]);
    let at = "Blocker* spec.template.spec.containers.0";
    let missing = [
        format!("{at}.envFrom.0.configMapRef.name"),
        format!("{at}.env.1.valueFrom.secretKeyRef.name"),
    ];
    assert_eq!(diagnosed_fields(&pod("", container)), missing);
}

#[test]
fn quantities_are_exact_and_round_up() {
    let asking = |name: &str, amount: &str| {
        pod("", &format!("resources: {{requests: {{{name}: {amount}}}}}"))
    };
    let resources = |name, amount| job(&asking(name, amount)).tasks["main"].resources.clone();
    for (amount, milli) in [
        ("2", 2000),
        ("0.5", 500),
        ("'.5'", 500),
        ("'+1.'", 1000),
        ("250m", 250),
        ("1n", 1),
        ("'1e-1'", 100),
        ("1k", 1_000_000),
    ] {
        assert_eq!(resources("cpu", amount).cpu.unwrap().0, milli, "{amount}");
    }
    for (amount, bytes) in
        [("1.5Gi", 3 << 29), ("2G", 2_000_000_000), ("'12E6'", 12_000_000), ("1", 1 << 20)]
    {
        assert_eq!(resources("memory", amount).memory.unwrap().0, bytes, "{amount}");
    }
    for (amount, words) in [
        ("1K", "not a"),
        ("1GB", "not a"),
        ("1mi", "not a"),
        ("1.2.3", "not a"),
        ("-1", "negative"),
        ("1E", "more than"),
        ("'1e99'", "more than"),
    ] {
        assert_refused(
            &asking("memory", amount),
            "spec.template.spec.containers.0.resources.requests.memory",
            words,
        );
    }
}

#[test]
fn one_container_is_the_task_itself() {
    let settings = "nodeSelector: {zone: a}, securityContext: {runAsUser: 7, runAsGroup: 8}, activeDeadlineSeconds: 5";
    let container = "args: [a], workingDir: /w, imagePullPolicy: Never, securityContext: {runAsUser: 9, capabilities: {add: [IPC_LOCK]}},
        resources: {requests: {memory: 1Gi}, limits: {memory: 2Gi, nvidia.com/gpu: 1, rdma/hca: 2}},
        ports: [{name: web, containerPort: 80}], readinessProbe: {httpGet: {port: web, path: up}}";
    let mut task = field(&job(&pod(settings, container)), "/tasks/main");
    let expected = yaml(
        "{image: busybox, args: [a], workdir: /w, grace: 30s, timeout: 5s, placement: {selector: {zone: a}}, resources: {cpu: '0', memory: 1Gi, gpu: '1', rdma-hca: '2'}, memory_limit: 2Gi, ready: {http: 'http://$(@ip):80/up'}, container: {user: '9:8', pull: never, capabilities: [IPC_LOCK]}}",
    );
    task.as_object_mut()
        .unwrap()
        .retain(|key, _| expected.get(key).is_some() || key == "processes");
    assert_eq!(task, expected);
}

#[test]
fn several_containers_are_processes_and_need_their_peak() {
    let asking = |name, cpu, rest| {
        format!(
            "{{name: {name}, image: 'busybox:1', resources: {{limits: {{cpu: {cpu}}}}}, {rest}}}"
        )
    };
    let init = [
        asking("early", 4, ""),
        asking("proxy", 1, "restartPolicy: Always, startupProbe: {tcpSocket: {port: 9}}"),
        asking("late", 4, ""),
    ];
    let spec = format!(
        "initContainers: [{}], containers: [{}, {}]",
        init.join(", "),
        asking("a", 1, "env: [{name: A}]"),
        asking("b", 2, "")
    );
    let job = job(&manifest(
        "batch/v1",
        "Job",
        &format!("template: {{spec: {{restartPolicy: Never, {spec}}}}}"),
    ));
    let task = &job.tasks["main"];
    assert_eq!(
        (task.resources.cpu.unwrap().0, task.memory_limit(), &task.image),
        (5000, None, &None)
    );
    let processes = "[{name: a, image: 'busybox:1', env: {A: '', HOSTNAME: j-$(@tag)}}, {name: b, image: 'busybox:1', env: {HOSTNAME: j-$(@tag)}}]";
    assert_eq!(field(&job, "/tasks/main/processes"), yaml(processes));
    assert_eq!(
        field(&job, "/tasks/main/init/1"),
        yaml(
            "{name: proxy, image: 'busybox:1', env: {HOSTNAME: j-$(@tag)}, sidecar: true, ready: {tcp: '9'}}"
        )
    );
}

#[test]
fn volumes_become_folders_and_files() {
    let volumes = "volumes: [{name: tmp, emptyDir: {}}, {name: shm, emptyDir: {medium: Memory}},
        {name: host, hostPath: {path: /srv, type: Directory}}, {name: conf, configMap: {name: conf, defaultMode: 493}},
        {name: all, projected: {sources: [{secret: {name: keys, items: [{key: token, path: d/t, mode: 256}]}},
            {downwardAPI: {items: [{path: ns, fieldRef: {fieldPath: metadata.namespace}}]}}]}}]";
    let mounts = ["tmp", "shm", "host", "conf", "all"]
        .map(|name| format!("{{name: {name}, mountPath: /{name}}}"));
    let text = pod(volumes, &format!("volumeMounts: [{}]", mounts.join(", "))) + CONFIGS;
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    let expected = "[{at: /tmp, folder: tmp}, {at: /shm, folder: shm, in_memory: true}, {at: /host, host: /srv, host_type: folder}, {at: /conf, files: conf, read_only: true}, {at: /all, files: all, read_only: true}]";
    assert_eq!(field(&job, "/tasks/main/mounts"), yaml(expected));
    let files = [
        ("/all/d/t", 0o400, "secret"),
        ("/all/ns", 0o644, "default"),
        ("/conf/A", 0o755, "from-map"),
        ("/conf/B", 0o755, "$(A) $(@job)"),
    ];
    assert_eq!(
        replica(&job, "main", 0).files(),
        files.map(|(path, mode, text)| (path.into(), (mode, text.into()))).into()
    );
    assert_eq!(
        field(&self::job(&text.replace("Never", "OnFailure")), "/tasks/main/mounts/0/lasts"),
        "replica"
    );
}

#[test]
fn what_needs_a_cluster_is_named_and_reaches_one_intact() {
    let settings = "tolerations: [{key: a}], hostNetwork: false, volumes: [{name: v, nfs: {server: s, path: /}}]";
    let text = pod(
        settings,
        "livenessProbe: {tcpSocket: {port: 1}}, volumeMounts: [{name: v, mountPath: /v}]",
    );
    assert_eq!(
        diagnosed_fields(&text),
        [
            "Warning* spec.template.spec.tolerations",
            "Warning* spec.template.spec.containers.0.livenessProbe",
            "Warning* spec.template.spec.volumes.0.nfs",
        ]
    );
    let spec = &replica(&job(&text), "main", 0).on_cluster()["pod"]["spec"];
    assert_eq!(
        (&spec["tolerations"], &spec["volumes"][0]["nfs"]["server"]),
        (&yaml("[{key: a}]"), &"s".into())
    );
}

#[test]
fn a_pull_secret_of_the_file_goes_to_the_cluster() {
    let job = job(&(pod("imagePullSecrets: [{name: keys}, {name: elsewhere}]", "") + CONFIGS));
    assert_eq!(objects(&job), ["Secret keys"]);
}

#[test]
fn a_bad_container_is_an_error_at_its_field() {
    for (container, path, words) in [
        ("env: [{name: A, value: 1}]", "env.0.value", "not the bare 1: put it in quotes"),
        ("command: sleep", "command", "must be a list"),
        ("env: 5", "env", "must be a list"),
        ("volumeMounts: [{name: v, mountPath: /v}]", "volumeMounts.0.name", "no volume"),
        (
            "resources: {requests: {cpu: 2}, limits: {cpu: 1}}",
            "resources.requests.cpu",
            "its limit",
        ),
        ("resources: {limits: {gpu: 1}}", "resources.limits.gpu", "nvidia.com/gpu"),
        ("resources: {limits: {nvidia.com/gpu: 0.5}}", "resources.limits.nvidia.com/gpu", "whole"),
    ] {
        assert_refused(
            &pod("", container),
            &format!("spec.template.spec.containers.0.{path}"),
            words,
        );
    }
    let typo = pod("volumes: [{name: v, emptydir: {}}]", "");
    assert_refused(&typo, "spec.template.spec.volumes.0.emptydir", "did you mean `emptyDir`?");
}

#[test]
fn a_fault_that_shows_only_in_the_job_is_an_error_at_its_field_too() {
    let at = "spec.template.spec";
    let plain = pod("", "");
    let init_step = pod("initContainers: [{name: a, image: a}, {name: b, image: 'hub/<app>'}]", "");
    for (text, path, words) in [
        (plain.replace("busybox", "'a b'"), "containers.0.image", "\"a b\" is not the name"),
        (init_step, "initContainers.1.image", "placeholder"),
        (pod("", "command: ['']"), "containers.0.command", "empty"),
        (pod("", "env: [{name: A}, {name: B=C}]"), "containers.0.env.1", "`=`"),
        (
            pod("", "readinessProbe: {httpGet: {port: 1, path: é}}"),
            "containers.0.readinessProbe",
            "URL",
        ),
        (pod("hostAliases: [{ip: 1.2.3.4, hostnames: [a b]}]", ""), "hostAliases", "host name"),
    ] {
        assert_refused(&text, &format!("{at}.{path}"), words);
    }
    let labelled =
        plain.replace("name: j", &format!("name: j, labels: {{a: {}}}", "x".repeat(300)));
    assert_refused(&labelled, "metadata.labels.a", "limit");

    let containers = "[{name: aux, image: '${AUX}'}, {name: pytorch, image: a}]";
    let roles = format!(
        "pytorchReplicaSpecs: {{Worker: {{template: {{spec: {{containers: {containers}}}}}}}}}"
    );
    let path = "spec.pytorchReplicaSpecs.Worker.template.spec.containers.0.image";
    assert_refused(&manifest("kubeflow.org/v1", "PyTorchJob", &roles), path, "${AUX}");
}

#[test]
fn an_image_that_follows_latest_is_always_pulled() {
    use ganger_spec::Pull::{Always, Missing};
    let pull = |image: &str, fields| {
        job(&pod("", fields).replace("busybox", &format!("{image:?}"))).tasks["main"].container.pull
    };
    for image in ["a", "a:latest", "hub:5000/a", "localhost:5000/a", "a:latest@sha256:0f"] {
        assert_eq!(
            (pull(image, ""), pull(image, "imagePullPolicy: IfNotPresent")),
            (Always, Missing)
        );
    }
    for image in ["a:1", "hub:5000/a:1", "a@sha256:0f", "localhost/a", "localhost/a:latest"] {
        assert_eq!((pull(image, ""), pull(image, "imagePullPolicy: Always")), (Missing, Always));
    }
}

#[test]
fn gpus_are_told_from_other_devices_by_their_names() {
    let on_machine = |limits: &str| {
        let mut job = job(&pod("", &format!("resources: {{limits: {{{limits}}}}}")));
        let resources = &mut job.tasks["main"].resources;
        ganger_manifest::count_named_gpus(resources);
        (resources.gpu.map_or(0, |gpus| gpus.0 / 1000), resources.named.len())
    };
    for name in [
        "nvidia.com/a100",
        "nvidia.com/GA102GL_A10",
        "nvidia.com/rtx-8000",
        "nvidia.com/mig-1g.10gb",
        "nvidia.com/gpu.shared",
        "amd.com/gpu",
        "gpu.intel.com/i915",
        "volcano.sh/vgpu-number",
    ] {
        assert_eq!(on_machine(&format!("{name}: 2")), (2, 0), "{name}");
    }
    assert_eq!(
        on_machine("nvidia.com/gpu: 2, nvidia.com/h100: 1, nvidia.com/gpumem: 3000"),
        (3, 0)
    );
    assert_eq!(on_machine("aliyun.com/gpu-mem: 16"), (1, 0));
    for name in ["nvidia.com/mlnxnics", "nvidia.com/rdma_a", "rdma/hca", "google.com/tpu"] {
        assert_eq!(on_machine(&format!("{name}: 2")), (0, 1), "{name}");
    }
}

#[test]
fn the_file_of_a_pods_labels_is_sorted() {
    let volumes = "volumes: [{name: v, downwardAPI: {items: [{path: l, fieldRef: {fieldPath: metadata.labels}}]}}]";
    let job = job(&pod(volumes, "volumeMounts: [{name: v, mountPath: /v}]"));
    let file = replica(&job, "main", 0).file("/v/l");
    assert!(file.lines().is_sorted() && file.ends_with("\njob-name=\"j\""), "{file}");
}

#[test]
fn a_volume_that_needs_a_cluster_is_named_even_if_nothing_mounts_it() {
    let text = pod("volumes: [{name: a, emptyDir: {}}, {name: b, nfs: {server: x, path: /}}]", "");
    assert_eq!(diagnosed_fields(&text), ["Warning* spec.template.spec.volumes.1.nfs"]);
}

#[test]
fn no_host_name_is_found_in_a_secret() {
    let container = "envFrom: [{secretRef: {name: s}}], command: ['$$$(KEY)', j-0.net]";
    let value = "(KEY) j-0.net $/a/$(@job)";
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{KEY: '{value}'}}}}"
    );
    let job = job(&(pod("subdomain: net", container) + &secret));
    let first = replica(&job, "main", 0).on_host();
    assert_eq!(first.var("KEY"), value);
    assert_eq!(first.words(), [format!("${value}"), "127.0.0.1".into()]);
}

#[test]
fn a_claim_is_the_persistent_volume_that_it_would_be_bound_to() {
    let object = |kind, name, spec: &str| {
        format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n---\n"
        )
    };
    let host = |claim: &str, volume: &str, others: &str| {
        let text = pod(
            "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]",
            "volumeMounts: [{name: v, mountPath: /v}]",
        ) + &object("PersistentVolumeClaim", "c", claim)
            + &object("PersistentVolume", "p", &format!("hostPath: {{path: /srv}}, {volume}"))
            + others;
        job(&text).tasks["main"].mounts[0].host.clone()
    };
    let class = "storageClassName: manual";
    for (claim, volume) in [("volumeName: p", ""), ("", "claimRef: {name: c}"), (class, class)] {
        assert_eq!(host(claim, volume, "").as_deref(), Some("/srv"), "{claim} {volume}");
    }
    let rival = object("PersistentVolumeClaim", "rival", class);
    assert_eq!(
        [host("", "", ""), host(class, "", ""), host(class, class, &rival)],
        [None, None, None]
    );
}
