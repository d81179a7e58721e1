//! Volumes are on one machine what they are on a cluster.

use serde_json::json;

use super::{batch_job, manifest, pod};
use crate::harness::{Podman, Sandbox};

/// A job that has this source at `/v`. `mount` is more fields of that mount.
fn mounting(source: &str, mount: &str, script: &str) -> String {
    let mounts = format!("volumeMounts: [{{name: v, mountPath: /v, {mount}}}]");
    batch_job("", &format!("volumes: [{{name: v, {source}}}]"), &mounts, script)
}

#[track_caller]
fn output(g: &Sandbox, job: &str) -> String {
    g.write("job.yaml", job);
    g.ok("run --on-host job.yaml").text().replace("main | ", "")
}

#[test]
fn storage_that_only_a_cluster_has_is_kept_for_one_and_is_a_folder_here() {
    let g = Sandbox::new();
    g.write("job.yaml", include_str!("cases/cluster-volume.yaml"));
    g.ok("check job.yaml").mentions(&["job.yaml: ok"]);
    g.ok("convert job.yaml").mentions(&["server: files.example", "driver: bucket.example"]);
    g.ok("run --on-host job.yaml")
        .mentions(&["0.nfs: this volume is a folder", "1.csi: this volume is"]);

    output(&g, &mounting("nfs: {server: s, path: /export/data}", "", "echo nested > /v/f"));
    let around = mounting("nfs: {server: s, path: /export}", "", "cat /v/data/f");
    assert_eq!(output(&g, &around), "nested\n");
    let bucket = |name, script| {
        output(
            &g,
            &mounting(
                &format!("csi: {{driver: d, volumeAttributes: {{bucket: {name}}}}}"),
                "",
                script,
            ),
        )
    };
    bucket("a", "touch /v/f");
    assert_eq!([bucket("a", "ls /v"), bucket("b", "ls /v")], ["f\n", ""]);
}

#[test]
fn a_claim_outlives_its_jobs_and_belongs_to_its_namespace() {
    let g = Sandbox::new();
    let job =
        mounting("persistentVolumeClaim: {claimName: data}", "", "echo >> /v/f; wc -l < /v/f");
    let within = |namespace| {
        output(&g, &job.replace("name: j", &format!("name: j, namespace: {namespace}")))
    };
    assert_eq!(
        [within("a"), within("b"), within("a"), within("default")],
        ["1\n", "1\n", "2\n", "1\n"]
    );
    assert_eq!(output(&g, &job), "2\n");
    assert_eq!(g.lines("home/volumes/data/f").len(), 2);
    assert_eq!(within("c"), "1\n");
}

#[test]
fn a_claim_from_the_first_release_keeps_its_files_in_every_namespace() {
    let g = Sandbox::new();
    g.spawn_script("mkdir -p home/volumes/data; echo kept > home/volumes/data/f").finish().exits(0);
    let job = mounting("persistentVolumeClaim: {claimName: data}", "", "cat /v/f");
    for namespace in ["a", "default", "b", "a"] {
        let job = job.replace("name: j", &format!("name: j, namespace: {namespace}"));
        assert_eq!(output(&g, &job), "kept\n");
    }
}

#[test]
fn each_replica_can_have_its_own_part_of_a_volume() {
    let g = Sandbox::new();
    let job = mounting(
        "persistentVolumeClaim: {claimName: data}",
        "subPathExpr: 'shard/$(JOB_COMPLETION_INDEX)'",
        "echo $HOSTNAME > /v/f",
    );
    output(&g, &job.replace("backoffLimit: 0", "completionMode: Indexed, completions: 2"));
    assert_eq!(
        [0, 1].map(|index| g.lines(&format!("home/volumes/data/shard/{index}/f"))),
        [["j-0"], ["j-1"]]
    );
}

#[test]
fn a_host_path_is_of_the_type_that_it_states() {
    let g = Sandbox::new();
    let job = |kind, script| {
        mounting(&format!("hostPath: {{path: {:?}, type: {kind}}}", g.path("f")), "", script)
    };
    output(&g, &job("FileOrCreate", "test -f /v; echo kept >> /v"));
    assert_eq!(output(&g, &job("File", "cat /v")), "kept\n");
    g.write("job.yaml", job("Directory", "true"));
    g.run("run --on-host job.yaml").exits(1).mentions(&["is not a folder"]);
}

#[test]
fn an_empty_dir_is_empty_again_when_its_pod_is_replaced() {
    let g = Sandbox::new();
    let mut template =
        pod("c", "OnFailure", "ls /v >> seen; touch /v/old; [ $GANGER_ATTEMPT = 2 ]");
    template["spec"]["volumes"] = json!([{"name": "v", "emptyDir": {}}]);
    template["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "v", "mountPath": "/v"}]);
    let entry =
        json!({"name": "a", "template": {"spec": {"backoffLimit": 0, "template": template}}});
    let spec = json!({"failurePolicy": {"maxRestarts": 1}, "replicatedJobs": [entry]});
    output(&g, &manifest("jobset.x-k8s.io/v1alpha2", "JobSet", spec).to_string());
    assert_eq!(g.lines("seen"), [""; 0]);
}

/// A Secret within a ConfigMap's folder, and a part of an optional volume that is not there.
fn nested() -> String {
    let volumes = "volumes: [{name: c, configMap: {name: c}}, {name: s, secret: {secretName: s}},
        {name: none, configMap: {name: none, optional: true}}]";
    let mounts = "volumeMounts: [{name: c, mountPath: /app}, {name: s, mountPath: /app/keys},
        {name: s, mountPath: /app/one, subPath: key}, {name: none, mountPath: /extra, subPath: x}]";
    batch_job("", volumes, mounts, "cd /app; echo $(cat conf keys/key one) $(ls -A /extra)")
        + "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {conf: a}}\n---\n\
           {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: b}}"
}

#[test]
fn one_volume_can_lie_within_another_on_the_host() {
    assert_eq!(output(&Sandbox::new(), &nested()), "abb\n");
}

#[test]
#[ignore = "needs Podman"]
fn in_containers_volumes_nest_and_can_be_read_only() {
    let g = Podman::new();
    g.write("job.yaml", nested());
    assert_eq!(g.run("run job.yaml").exits(0).text(), "main | abb\n");
    g.write("job.yaml", mounting("nfs: {server: s, path: /a, readOnly: true}", "", "touch /v/f"));
    g.run("run job.yaml").exits(1).mentions(&["Read-only file system"]);
    g.assert_nothing_is_left();
}
