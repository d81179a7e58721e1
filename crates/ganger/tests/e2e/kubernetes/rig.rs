//! A namespace of its own for each test, and a Ganger that runs jobs there.

use std::{
    env,
    ops::Deref,
    process::Command,
    sync::{RwLock, RwLockReadGuard, RwLockWriteGuard},
    time::{Duration, Instant},
};

use ganger_api::{Job, JobState};
use serde_json::{Value, json};

use super::witness::Witness;
use crate::harness::{Finished, Running, Sandbox};

/// Tests that change nodes have the cluster to themselves.
static CLUSTER: RwLock<()> = RwLock::new(());

#[expect(dead_code, reason = "a turn lasts as long as its guard")]
enum Turn {
    Shared(RwLockReadGuard<'static, ()>),
    Alone(RwLockWriteGuard<'static, ()>),
}

pub struct Namespace {
    pub name: String,
    pub witness: Witness,
    _turn: Turn,
}

pub fn kubeconfig() -> String {
    env::var("KUBECONFIG").expect("KUBECONFIG must name a cluster for tests")
}

#[track_caller]
pub fn kubectl(line: &str) -> Finished {
    Running::start(Command::new("kubectl").args(shlex::split(line).unwrap())).finish()
}

#[track_caller]
pub fn apply(object: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object.to_string()).unwrap();
    kubectl(&format!("apply -f {}", file.path().display())).exits(0);
}

/// Has the cluster's keeper do something that its API cannot: `stop-node N`, `start-node N` or
/// `load ARCHIVE`.
#[track_caller]
pub fn keeper(action: &str, argument: &str) {
    let keeper = env::var("GANGER_TEST_CLUSTER_KEEPER").expect("GANGER_TEST_CLUSTER_KEEPER");
    assert!(Command::new(keeper).args([action, argument]).status().unwrap().success());
}

/// For what takes a cluster longer than the harness waits.
#[track_caller]
pub fn wait_long(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

impl Namespace {
    pub fn shared() -> Self {
        Self::new(Turn::Shared(CLUSTER.read().unwrap_or_else(|it| it.into_inner())))
    }

    pub fn alone() -> Self {
        Self::new(Turn::Alone(CLUSTER.write().unwrap_or_else(|it| it.into_inner())))
    }

    fn new(_turn: Turn) -> Self {
        kubeconfig();
        let file = tempfile::NamedTempFile::new().unwrap();
        let wanted =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}});
        std::fs::write(&file, wanted.to_string()).unwrap();
        let made: Value =
            kubectl(&format!("create -o json -f {}", file.path().display())).exits(0).json();
        Self {
            name: made["metadata"]["name"].as_str().unwrap().to_owned(),
            witness: Witness::new(),
            _turn,
        }
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> Finished {
        kubectl(&format!("--namespace {} {line}", self.name)).exits(0)
    }

    #[track_caller]
    pub fn apply(&self, mut object: Value) {
        object["metadata"]["namespace"] = self.name.clone().into();
        apply(&object);
    }

    pub fn pods(&self) -> Vec<Value> {
        self.kubectl("get pods -o json").json::<Value>()["items"].as_array().unwrap().clone()
    }

    /// But for what Kubernetes puts in every namespace.
    #[track_caller]
    pub fn assert_is_empty(&self) {
        let kinds = "pods,podtemplates,services,configmaps,secrets,networkpolicies,roles";
        let found = self.kubectl(&format!("get {kinds} -o name"));
        let left: Vec<_> =
            found.text().lines().filter(|it| !it.ends_with("/kube-root-ca.crt")).collect();
        assert_eq!(left, [""; 0]);
    }

    /// The options of a server that runs jobs here.
    pub fn options(&self, kubeconfig: &str) -> String {
        format!(
            "--engine kubernetes --kubeconfig {kubeconfig} --namespace {} --default-image busybox",
            self.name
        )
    }

    /// A native task that runs a script of the witness's.
    pub fn task(&self, script: &str, mut fields: Value) -> Value {
        fields["run"] = self.witness.script(script).into();
        fields["resources"]["cpu"] =
            fields["resources"].get("cpu").cloned().unwrap_or(json!("0.01"));
        fields
    }
}

impl Drop for Namespace {
    /// A test that failed may have left finalizers behind.
    fn drop(&mut self) {
        let namespace = format!("--namespace {}", self.name);
        for pod in kubectl(&format!("{namespace} get pods -o name")).text().lines() {
            kubectl(&format!(
                r#"{namespace} patch {pod} --type merge -p '{{"metadata":{{"finalizers":null}}}}'"#
            ));
        }
        kubectl(&format!("{namespace} delete pods --all --now --wait=false"));
        kubectl(&format!("delete namespace {} --wait=false", self.name));
    }
}

pub struct Rig {
    sandbox: Sandbox,
    pub namespace: Namespace,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Namespace::shared(), &kubeconfig(), "")
    }

    pub fn with(namespace: Namespace, kubeconfig: &str, more: &str) -> Self {
        let options = format!("{} {more}", namespace.options(kubeconfig));
        Self { sandbox: Sandbox::with_server(options.leak()), namespace }
    }

    /// Submits a job of one task, called `t`.
    pub fn start(&self, script: &str, fields: Value) -> String {
        self.submit(&json!({"tasks": {"t": self.namespace.task(script, fields)}}).to_string())
    }

    pub fn witness(&self) -> &Witness {
        &self.namespace.witness
    }

    /// The job ends so, and by then nothing of it is left.
    #[track_caller]
    pub fn ends_clean(&self, job: &str, state: JobState) -> Job {
        wait_long("the job to end", || self.state(job).is_final());
        self.namespace.assert_is_empty();
        self.ends(job, state)
    }
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
