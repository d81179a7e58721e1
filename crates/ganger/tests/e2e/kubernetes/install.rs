//! Ganger as a pod, from the manifests that it prints.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use super::{
    image,
    rig::{Namespace, apply, kubeconfig, kubectl, wait_long},
};
use crate::{
    harness::{Running, Sandbox},
    manifests::{role, volcano},
};

const IMAGE: &str = "ganger-under-test";

/// What was installed, and the volume for its state.
struct Installed<'a>(&'a Path, String);

impl Drop for Installed<'_> {
    fn drop(&mut self) {
        kubectl(&format!("delete --wait=false -f {}", self.0.display()));
        kubectl(&format!("delete --wait=false persistentvolume {}", self.1));
    }
}

#[test]
#[ignore = "needs Kubernetes, with a way to load an image"]
fn ganger_runs_as_a_pod_under_its_own_rights_and_outlives_that_pod() {
    let (jobs, g) = (Namespace::shared(), Sandbox::without_server());
    image::load(&g, IMAGE, Path::new(env!("CARGO_BIN_EXE_ganger")));
    let (own, file) = (format!("ganger-{}", jobs.name), g.path("install.yaml"));
    fs::write(
        &file,
        g.ok(&format!("install --image {IMAGE} --namespace {own} --jobs-in {}", jobs.name)).stdout,
    )
    .unwrap();
    let _installed = Installed(&file, own.clone());
    // A cluster for tests provides no volumes. Its first node must see our temporary folder.
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1"]}]}]}});
    apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": own}, "spec": {
            "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "nodeAffinity": affinity,
            "local": {"path": g.path("volume")}, "claimRef": {"namespace": own, "name": "state-ganger-0"},
        }}),
    );
    fs::create_dir(g.path("volume")).unwrap();
    kubectl(&format!("apply -f {}", file.display())).exits(0);
    let ganger = |line: &str| kubectl(&format!("exec -n {own} ganger-0 -- ganger {line}"));
    let is_up = || {
        kubectl(&format!("get -n {own} pod/ganger-0 -o jsonpath={{..containerStatuses[0].ready}}"))
            .text()
            == "true"
    };
    wait_long("Ganger's pod", is_up);

    let task = role("a", 2, &jobs.witness.script("note $VC_TASK_INDEX; echo out; hold on"));
    let job = volcano(json!({"plugins": {"svc": [], "ssh": [], "env": []}, "tasks": [task]}));
    g.write("job.json", job.to_string());
    let submit = format!(
        "kubectl exec -i -n {own} ganger-0 -- ganger submit - < {}",
        g.path("job.json").display()
    );
    Running::start(Command::new("sh").args(["-c", &submit])).finish().exits(0);
    jobs.witness.wait_for_notes(2);

    kubectl(&format!("delete -n {own} pod/ganger-0")).exits(0);
    wait_long("its successor", is_up);
    jobs.witness.release("on");
    assert_eq!(ganger("wait --json j").exits(0).json::<Value>()["state"], "succeeded");
    assert_eq!(ganger("logs j").text().matches("out").count(), 2);
    assert_eq!(jobs.witness.notes(), ["0", "1"]);
    ganger("run --image busybox --cpu 0.01 --output made -- touch made").exits(0);
    jobs.assert_is_empty();

    let may = |what: &str| {
        kubectl(&format!("auth can-i --as system:serviceaccount:{own}:ganger {what}"))
            .status
            .success()
    };
    assert!(may(&format!("create pods -n {}", jobs.name)));
    for forbidden in [
        "create pods -n kube-system",
        "list secrets -A",
        &format!("get secrets -n {}", jobs.name),
        "patch nodes",
    ] {
        assert!(!may(forbidden), "{forbidden}");
    }

    // An uninstall leaves a job to end, and nothing of Ganger's in its way.
    let task = role("a", 1, &jobs.witness.script("note last; hold last"));
    g.write("job.json", volcano(json!({"plugins": {"svc": []}, "tasks": [task]})).to_string());
    Running::start(Command::new("sh").args(["-c", &submit])).finish().exits(0);
    jobs.witness.wait_for_notes(3);
    let uninstall = || g.ok(&format!("uninstall --namespace {own} --kubeconfig {}", kubeconfig()));
    uninstall().mentions(&[&format!("{}/j-a-0", jobs.name)]);
    let left = kubectl(&format!("get --ignore-not-found -o name -f {}", file.display())).exits(0);
    assert_eq!(left.text(), format!("namespace/{own}\n"));
    assert_eq!(jobs.pods()[0]["metadata"]["finalizers"], Value::Null);
    jobs.witness.release("last");
    jobs.kubectl("wait pod/j-a-0 --for jsonpath={.status.phase}=Succeeded --timeout 55s");
    uninstall();
    assert_eq!(kubectl(&format!("get leases -n {own} -o name")).text(), "");

    // The state was kept, so the next install finds that job's end.
    kubectl(&format!("apply -f {}", file.display())).exits(0);
    wait_long("Ganger's pod", is_up);
    assert_eq!(ganger("wait --json j").exits(0).json::<Value>()["state"], "succeeded");
    assert_eq!(jobs.witness.notes(), ["0", "1", "last"]);
    jobs.assert_is_empty();
}
