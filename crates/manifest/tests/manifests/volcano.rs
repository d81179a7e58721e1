//! Volcano's Job.

use ganger_manifest::{Context, translate_in};
use serde_json::Value;

use crate::support::*;

pub fn volcano(spec: &str) -> String {
    manifest("batch.volcano.sh/v1alpha1", "Job", spec)
}

/// A list of tasks, from their fields. Each gets a template with `restartPolicy: Never`.
pub fn tasks(tasks: &[&str]) -> String {
    let tasks: Vec<_> =
        tasks.iter().map(|fields| format!("{{{fields}, {}}}", template("Never"))).collect();
    format!("tasks: [{}]", tasks.join(", "))
}

fn with(settings: &str, list: &[&str]) -> String {
    volcano(&format!("{settings}, {}", tasks(list)))
}

const PAIR: &[&str] = &["name: master, replicas: 1", "name: worker, replicas: 2"];

#[test]
fn env_and_svc_give_indexes_hosts_and_files() {
    let text = with(
        "plugins: {env: [], svc: null}",
        &["name: ps, replicas: 1", "name: my-worker, replicas: 2"],
    );
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    let worker = replica(&job, "my-worker", 1);
    assert_eq!(
        worker.env(),
        [
            "VC_MY_WORKER_HOSTS=j-my-worker-0.j,j-my-worker-1.j",
            "VC_MY_WORKER_NUM=2",
            "VC_PS_HOSTS=j-ps-0.j",
            "VC_PS_NUM=1",
            "VC_TASK_INDEX=1",
            "VK_TASK_INDEX=1",
        ]
    );
    assert_eq!(worker.file("/etc/volcano/my_worker.host"), "j-my-worker-0.j\nj-my-worker-1.j");
    assert_eq!((worker.file("/etc/volcano/VC_PS_NUM").as_str(), worker.files().len()), ("1", 6));
    assert_eq!(worker.on_host().var("VC_PS_HOSTS"), "127.0.0.1");
    let names = ["", ".default", ".default.svc", ".default.svc.cluster.local"];
    let of_pod_and_service =
        ["j-my-worker-1.j", "j"].map(|name| names.map(|suffix| format!("{name}{suffix}")));
    assert_eq!(worker.hostnames(), of_pod_and_service.concat());

    assert_eq!(objects(&job), ["Service j", "NetworkPolicy j", "ConfigMap j-svc"]);
    let pod = &worker.on_cluster()["pod"];
    let labels = "{volcano.sh/job-name: j, volcano.sh/job-namespace: default, volcano.sh/queue-name: default, volcano.sh/task-spec: my-worker, volcano.sh/task-index: '1'}";
    assert_eq!(pod["metadata"]["labels"], yaml(labels));
    assert_eq!([&pod["metadata"]["name"], &pod["spec"]["hostname"]], ["j-my-worker-1"; 2]);
    assert_eq!(pod["spec"]["subdomain"], "j");
}

#[test]
fn ssh_mounts_keys_and_a_config() {
    let files = |flags| {
        replica(
            &job(&with(&format!("plugins: {{ssh: [{flags}]}}"), &["name: a, replicas: 1"])),
            "a",
            0,
        )
        .files()
    };
    let config = |port| {
        format!(
            "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nHost j-a-0\n  HostName j-a-0.j\n  Port {port}\n"
        )
    };
    for (flags, at, mode, port) in [
        ("", "/root/.ssh", 0o600, 22),
        ("--ssh-key-file-path=/home/u/.ssh, -ssh-port, '2022'", "/home/u/.ssh", 0o644, 2022),
    ] {
        let expected = [
            ("id_rsa", "PRIVATE"),
            ("id_rsa.pub", "PUBLIC"),
            ("authorized_keys", "PUBLIC"),
            ("config", &config(port)),
        ];
        assert_eq!(
            files(flags),
            expected.map(|(name, text)| (format!("{at}/{name}"), (mode, text.into()))).into()
        );
    }
}

#[test]
fn the_tensorflow_plugin_orders_roles_as_upstream() {
    let list = [
        "name: boss, replicas: 1",
        "name: worker, replicas: 2",
        "name: ps, replicas: 1",
        "name: board, replicas: 1",
    ];
    let many = job(&with("plugins: {tensorflow: [--chief=boss, --port=5000]}", &list));
    let cluster = r#"{"ps":["j-ps-0.j:5000"],"worker":["j-worker-0.j:5000","j-worker-1.j:5000"],"chief":["j-boss-0.j:5000"]}"#;
    for (task, index, role) in
        [("worker", 1, "worker"), ("boss", 0, "chief"), ("board", 0, "board")]
    {
        let config =
            format!(r#"{{"cluster":{cluster},"task":{{"type":"{role}","index":{index}}}}}"#);
        assert_eq!(replica(&many, task, index).var("TF_CONFIG"), config);
    }
    let alone = job(&with("plugins: {tensorflow: []}", &["name: worker, replicas: 1"]));
    assert_eq!(
        replica(&alone, "worker", 0).env(),
        ["VC_WORKER_HOSTS=j-worker-0.j", "VC_WORKER_NUM=1"]
    );
}

#[test]
fn the_pytorch_mpi_and_hcclrank_plugins_give_ranks_and_hosts() {
    let job = job(&with("plugins: {pytorch: [], mpi: [], hcclrank: []}", PAIR));
    let own = |task, index| {
        let mut env = replica(&job, task, index).env();
        env.retain(|line| !line.starts_with("VC_"));
        env.join(" ")
    };
    let master = "MASTER_ADDR=j-master-0.j MASTER_PORT=23456";
    assert_eq!(
        own("master", 0),
        format!("{master} MPI_HOST=j-worker-0.j,j-worker-1.j RANK=0 WORLD_SIZE=3")
    );
    assert_eq!(own("worker", 1), format!("{master} RANK=2 WORLD_SIZE=3"));
    assert_eq!(job.port_count(), 1);
    let worker = replica(&job, "worker", 1);
    assert_eq!(worker.file("/root/.ssh/id_rsa"), "PRIVATE");
    assert_eq!(worker.on_cluster()["pod"]["metadata"]["annotations"]["hccl/rankIndex"], "2");
}

#[test]
fn the_ray_plugin_replaces_commands() {
    let task = |name| {
        format!(
            "{{name: {name}, replicas: 1, template: {{spec: {{containers: [{{name: {name}, image: ray}}]}}}}}}"
        )
    };
    let job = job(&volcano(&format!(
        "plugins: {{ray: [--port=7000]}}, tasks: [{}, {}]",
        task("head"),
        task("worker")
    )));
    let head = "ray start --head --block --dashboard-host=0.0.0.0 --port=7000 --dashboard-port=8265 --ray-client-server-port=10001";
    assert_eq!(replica(&job, "head", 0).words(), ["sh", "-c", head]);
    assert_eq!(
        replica(&job, "worker", 0).words()[2],
        "ray start --block --address=j-head-0.j:7000"
    );
    assert!(replica(&job, "head", 0).hostnames().contains(&"j-head-svc".into()));
    assert!(objects(&job).contains(&"Service j-head-svc".into()));
}

#[test]
fn a_tasks_policies_come_before_the_jobs() {
    let settings = "maxRetry: 5, policies: [{events: [PodFailed, PodEvicted], action: RestartJob},
        {event: PodPending, timeout: 5m, action: AbortJob}, {event: Unknown, action: TerminateJob}]";
    let own = "name: a, replicas: 2, policies: [{exitCode: 3, action: RestartPod},
        {event: PodEvicted, timeout: 30s, action: RestartTask}, {event: TaskCompleted, action: CompleteJob}]";
    let job = job(&with(settings, &[own, "name: b, replicas: 1"]));
    assert_eq!(
        policies(&job.tasks["a"]),
        [
            "AttemptFailed 3 RestartReplica",
            "Evicted after 30s RestartTask",
            "AttemptFailed RestartJob",
            "Pending after 5m SuspendJob",
            "GangShort after 1s CancelJob",
        ]
    );
    assert_eq!(policies(&job.tasks["b"])[..2], ["AttemptFailed RestartJob", "Evicted RestartJob"]);
    assert_eq!((job.max_restarts, job.tasks["a"].retries), (Some(4), 0));
    assert_eq!(field(&job, "/succeed_when"), yaml("[{tasks: [a]}]"));
}

#[test]
fn a_star_covers_the_completion_of_a_task_too() {
    let job = job(&with("policies: [{event: '*', action: RestartJob}]", PAIR));
    let triggers = ["AttemptFailed", "Evicted", "TaskSucceeded", "GangShort after 1s"];
    assert_eq!(
        policies(&job.tasks["worker"]),
        triggers.map(|trigger| format!("{trigger} RestartJob"))
    );
    assert_eq!(job.max_restarts, Some(2));
}

#[test]
fn restarts_in_place_are_bounded_retries() {
    let task = |restart, policies| {
        let text = volcano(&format!(
            "tasks: [{{replicas: 2, maxRetry: 4, policies: [{policies}], {}}}]",
            template(restart)
        ));
        let task = job(&text).tasks["default0"].clone();
        (task.retries, task.share_retries, crate::support::policies(&task), diagnosed_fields(&text))
    };
    let restarts = vec!["ReplicaFailed RestartJob".to_owned()];
    assert_eq!(
        task("OnFailure", "{event: PodFailed, action: RestartJob}"),
        (4, false, restarts.clone(), vec![])
    );
    assert_eq!(
        task("OnFailure", "{event: TaskFailed, action: RestartJob}"),
        (3, true, restarts, vec![])
    );
    let warning = vec!["Warning spec.tasks.0.template.spec.restartPolicy".to_owned()];
    assert_eq!(
        task("null", ""),
        (4, false, vec!["ReplicaSucceeded RestartReplica uncounted".into()], warning)
    );
}

#[test]
fn min_available_is_shared_out_among_the_gangs_tasks() {
    let gangs_of = |least: u32, list| {
        let job = job(&with(&format!("minAvailable: {least}"), list));
        gangs(&job).join(" ")
    };
    assert_eq!(gangs_of(0, PAIR), "job:1 job:2");
    assert_eq!(gangs_of(1, PAIR), "- -");
    assert_eq!(gangs_of(3, &["name: a, replicas: 5", "name: b, replicas: 5"]), "job:2 job:1");
    let own = ["name: a, replicas: 5, minAvailable: 1", "name: b, replicas: 5, minAvailable: 3"];
    assert_eq!([gangs_of(0, &own), gangs_of(6, &own)], ["job:1 job:3", "job:3 job:3"]);
    assert_eq!(field(&job(&with("minSuccess: 2", PAIR)), "/succeed_when"), yaml("[{count: 2}]"));
}

#[test]
fn depends_on_never_waits_for_the_gang() {
    let list = [
        "name: a, replicas: 2",
        "name: none, replicas: 0",
        "name: b, replicas: 3, dependsOn: {name: [a, none]}",
        "name: c, replicas: 1, dependsOn: {name: [a, b], iteration: any}",
    ];
    let job = job(&volcano(&tasks(&list)));
    assert_eq!(gangs(&job), ["job:2", "own:3", "-"]);
    assert_eq!(field(&job, "/tasks/b/after"), yaml("{a: ready}"));
    assert_eq!(field(&job, "/tasks/c/after_any"), yaml("{a: ready, b: ready}"));
}

#[test]
fn partitions_size_the_gang_and_job_volumes_become_folders() {
    let volumes = "volumes: [{mountPath: /in, volumeClaimName: data}, {mountPath: /out, volumeClaim: {accessModes: [ReadWriteMany]}}]";
    let partitions = "name: a, replicas: 6, partitionPolicy: {totalPartitions: 3, partitionSize: 2, minPartitions: 2}";
    let job = job(&with(volumes, &[partitions]));
    assert_eq!((job.tasks["a"].partition_size, gangs(&job)), (Some(2), vec!["job:4".into()]));
    let mounts =
        "[{at: /in, folder: data, lasts: forever}, {at: /out, folder: job-volume-1, lasts: job}]";
    assert_eq!(field(&job, "/tasks/a/mounts"), yaml(mounts));
    assert_eq!(objects(&job), ["PersistentVolumeClaim j-pvc-$(@job)-1"]);
}

#[test]
fn what_upstream_rejects_is_an_error_at_its_field() {
    for (settings, path, words) in [
        ("minAvailable: 4", "minAvailable", "more than the job's replicas"),
        ("queue: root", "queue", "takes no jobs"),
        ("maxRetry: -1", "maxRetry", "at least 0"),
        ("plugins: {slurm: []}", "plugins.slurm", "no plugin"),
        ("plugins: {mpi: [--master=boss]}", "plugins.mpi", "needs a task"),
        ("volumes: [{mountPath: /a}]", "volumes.0", "exactly one"),
        ("policies: [{action: AbortJob}]", "policies.0", "either"),
        ("policies: [{event: PodFailed, exitCode: 1, action: AbortJob}]", "policies.0", "either"),
        ("policies: [{exitCode: 0, action: AbortJob}]", "policies.0.exitCode", "no failure"),
        ("policies: [{event: OutOfSync, action: AbortJob}]", "policies.0.event", "not allowed"),
        (
            "policies: [{event: PodFailed, action: RestartJbo}]",
            "policies.0.action",
            "`RestartJob`?",
        ),
        (
            "policies: [{events: ['*', PodFailed], action: AbortJob}]",
            "policies.0.events.1",
            "no other",
        ),
        (
            "policies: [{event: Unknown, action: AbortJob}, {event: Unknown, action: AbortJob}]",
            "policies.1.event",
            "earlier",
        ),
    ] {
        assert_refused(&with(settings, PAIR), &format!("spec.{path}"), words);
    }
    let long = format!("name: {}, replicas: 1", "a".repeat(60));
    for (task, path, words) in [
        ("name: a, replicas: 1", "name", "another task"),
        ("name: B, replicas: 1", "name", "lower-case"),
        (&long, "name", "63 characters"),
        ("name: b, replicas: 1, minAvailable: 2", "minAvailable", "more than"),
        ("name: b, replicas: 1, dependsOn: {name: [b]}", "dependsOn", "wait for each other"),
        ("name: b, replicas: 1, dependsOn: {name: [c]}", "dependsOn.name.0", "no task"),
    ] {
        let text = volcano(&tasks(&["name: a, replicas: 1", task]));
        assert_refused(&text, &format!("spec.tasks.1.{path}"), words);
    }
}

#[test]
fn too_many_hosts_are_refused_before_they_are_listed() {
    let text = |count: u32| with("plugins: {svc: []}", &[&format!("name: a, replicas: {count}")]);
    assert_refused(&text(2_000_000_000), "spec.tasks", "more than the limit");
    assert_refused(&text(50_000_000), "spec.plugins", "at most 10000 hosts");
}

#[test]
fn min_available_is_enough_at_the_end_unless_another_rule_decides() {
    let rules = |settings, list| field(&job(&with(settings, list)), "/succeed_when");
    let optional = &["name: a, replicas: 2", "name: b, replicas: 3, minAvailable: 0"];
    assert_eq!(rules("minAvailable: 3", PAIR), Value::Null);
    assert_eq!(rules("minAvailable: 2", PAIR), yaml("[{count: 2, at_end: true}]"));
    assert_eq!(
        rules("queue: default", optional),
        yaml("[{count: 2, at_end: true, at_least: {a: 2}}]")
    );
    assert_eq!(rules("minSuccess: 4", optional), yaml("[{count: 4}]"));
}

#[test]
fn a_task_is_ready_for_others_with_its_own_minimum() {
    let list =
        ["name: a, replicas: 3, minAvailable: 2", "name: b, replicas: 1, dependsOn: {name: [a]}"];
    let text = volcano(&tasks(&list));
    assert_eq!((job(&text).tasks["a"].min_ready, diagnostics(&text)), (Some(2), Vec::new()));
}

#[test]
fn a_pods_class_ranks_its_task_within_the_job_and_fills_the_gang_first() {
    let class = |name, value| {
        format!(
            "{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {name}}}, value: {value}}}\n---\n"
        )
    };
    let task = |name, class| {
        let spec = format!("restartPolicy: Never, priorityClassName: {class}, containers: [{BOX}]");
        format!("{{name: {name}, replicas: 3, template: {{spec: {{{spec}}}}}}}")
    };
    let list = [task("plain", "null"), task("master", "high")].join(", ");
    let spec = format!("priorityClassName: low, minAvailable: 2, tasks: [{list}]");
    let text = class("low", 1) + &class("high", 9) + &volcano(&spec);
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    assert_eq!(Vec::from_iter(job.tasks.values().map(|task| task.precedence)), [1, 9]);
    assert_eq!((job.priority, gangs(&job).join(" ")), (Some(1), "- job:2".into()));
}

#[test]
fn a_kubelet_restarts_containers_without_a_limit_unless_a_policy_is_for_task_failed() {
    let in_place = |restart, policies| {
        let task = format!("name: a, replicas: 1, policies: [{policies}], {}", template(restart));
        field(
            &job(&volcano(&format!("tasks: [{{{task}}}]"))),
            "/tasks/a/kubernetes/restart_in_place",
        )
    };
    assert_eq!(in_place("Never", ""), Value::Null);
    assert_eq!(in_place("OnFailure", ""), yaml("{}"));
    assert_eq!(
        in_place("Always", "{event: TaskFailed, action: AbortJob}"),
        yaml("{after_success: true, limit: 3}")
    );
}

#[test]
fn svc_can_leave_the_hosts_out_of_the_variables() {
    let job = job(&with("plugins: {svc: [--inject-hosts-env=false]}", PAIR));
    let worker = replica(&job, "worker", 0);
    assert_eq!((worker.env(), worker.file("/etc/volcano/VC_WORKER_NUM")), (Vec::new(), "2".into()));
}

#[test]
fn for_the_operator_a_job_keeps_its_tasks_down_to_no_replicas_under_any_plugin() {
    for plugin in ["svc", "ssh", "tensorflow", "pytorch", "mpi", "ray", "hcclrank"] {
        for workers in [0, 2] {
            let worker =
                format!("name: worker, replicas: {workers}, dependsOn: {{name: [master]}}");
            let list = ["name: master, replicas: 0", "name: head, replicas: 0", &worker];
            let text = with(&format!("minSuccess: 1, plugins: {{{plugin}: []}}"), &list);
            let context = Context { for_operator: true, ..Context::default() };
            let translation = translate_in(context, &documents(&text));
            assert_eq!(translation.items.len(), 1, "{plugin}: {:?}", translation.diagnostics);
            let job = jobs(translation).remove(0);
            assert!(job.is_resizable() && job.tasks.len() == 3);
        }
    }
}
