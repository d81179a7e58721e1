//! A namespace of its own for each test, and a Ganger that runs jobs there.

use std::{
    cell::RefCell,
    env,
    net::{IpAddr, SocketAddr},
    ops::Deref,
    os::fd::OwnedFd,
    process::Command,
    rc::{Rc, Weak},
    sync::{RwLock, RwLockReadGuard, RwLockWriteGuard},
    time::{Duration, Instant},
};

use ganger_api::{Job, JobState};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use serde_json::{Value, json};

use super::witness::Witness;
use crate::harness::{Finished, Running, Sandbox, wait_until};

/// Tests that change nodes have the cluster to themselves.
static CLUSTER: RwLock<()> = RwLock::new(());

thread_local! {
    /// A test's namespaces share one turn. Asking for a second would wait behind any test that
    /// wants to be alone, and that test for the first.
    static TURN: RefCell<Weak<Turn>> = const { RefCell::new(Weak::new()) };
}

#[expect(dead_code, reason = "a turn lasts as long as its guard")]
enum Turn {
    Shared(RwLockReadGuard<'static, ()>),
    Alone(RwLockWriteGuard<'static, ()>),
}

pub struct Namespace {
    pub name: String,
    pub witness: Witness,
    _turn: Rc<Turn>,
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

/// Has the program that made the cluster do something that its API cannot: `stop-node N`, `start-node N` or
/// `load ARCHIVE`.
#[track_caller]
pub fn control_cluster(action: &str, argument: &str) {
    let program = env::var("GANGER_TEST_CLUSTER_CONTROL").expect("GANGER_TEST_CLUSTER_CONTROL");
    assert!(Command::new(program).args([action, argument]).status().unwrap().success());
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

/// A free port for a server that cannot choose its own. The kernel gives it to nobody else
/// meanwhile, but a server that names it and sets `SO_REUSEADDR` may listen on it.
pub struct ReservedPort {
    pub address: SocketAddr,
    _bound: OwnedFd,
}

impl ReservedPort {
    pub fn on(host: IpAddr) -> Self {
        let family = if host.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket =
            net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap();
        sockopt::set_socket_reuseaddr(&socket, true).unwrap();
        net::bind(&socket, &SocketAddr::new(host, 0)).unwrap();
        Self { address: net::getsockname(&socket).unwrap().try_into().unwrap(), _bound: socket }
    }
}

impl Namespace {
    pub fn shared() -> Self {
        let ask =
            || Turn::Shared(CLUSTER.read().unwrap_or_else(|poisoned| poisoned.into_inner())).into();
        Self::new(TURN.with_borrow(Weak::upgrade).unwrap_or_else(ask))
    }

    pub fn alone() -> Self {
        Self::new(
            Turn::Alone(CLUSTER.write().unwrap_or_else(|poisoned| poisoned.into_inner())).into(),
        )
    }

    fn new(_turn: Rc<Turn>) -> Self {
        TURN.set(Rc::downgrade(&_turn));
        kubeconfig();
        let file = tempfile::NamedTempFile::new().unwrap();
        let wanted =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}});
        std::fs::write(&file, wanted.to_string()).unwrap();
        let made: Value =
            kubectl(&format!("create -o json -f {}", file.path().display())).exits(0).json();
        let name = made["metadata"]["name"].as_str().unwrap().to_owned();
        let namespace = Self { name, witness: Witness::new(), _turn };
        // Until it has one, every pod is forbidden.
        wait_until("the namespace's account", || {
            !namespace.kubectl("get serviceaccounts -o name").text().is_empty()
        });
        namespace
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
            found.text().lines().filter(|name| !name.ends_with("/kube-root-ca.crt")).collect();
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
