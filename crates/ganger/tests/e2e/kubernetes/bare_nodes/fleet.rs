//! Node objects that seem alive, and a Ganger beside them.

use std::{
    ops::Deref,
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use ganger_api::Node;
use serde_json::{Value, json};

use crate::{
    harness::{Finished, wait_until},
    kubernetes::rig::{Rig, kubectl, wait_long},
    manifests::pod,
};

/// The key of the taint that keeps other pods off the nodes, and of the label that names a pool.
const BARE: &str = "example.com/bare";
/// Kubernetes gives a node up after 50s without a sign of life.
const HEARTBEAT: Duration = Duration::from_secs(10);
const GLOBAL_KINDS: &str = "nodes,persistentvolumes,deviceclasses,resourceslices,runtimeclasses";

pub fn bare_node(name: &str, pool: &str) -> Value {
    let size = json!({"cpu": "8", "memory": "8Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {BARE: pool, "kubernetes.io/hostname": name}},
        "spec": {"taints": [{"key": BARE, "effect": "NoSchedule"}]},
        "status": {"allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// The template of a pod that can go only to the nodes of this pool.
pub fn template(pool: &str) -> Value {
    let mut template = pod("c", "Never", "true");
    template["spec"]["nodeSelector"] = json!({BARE: pool});
    template["spec"]["tolerations"] = json!([{"key": BARE, "operator": "Exists"}]);
    template
}

/// Runs kubectl on all the objects at once.
fn with_all(line: &str, objects: &[Value]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    std::fs::write(&file, list.to_string()).unwrap();
    kubectl(&format!("{line} -f {}", file.path().display()))
}

/// A node counts as alive while the time in its Lease keeps changing.
fn renew_leases(nodes: &[String], round: u32) {
    let lease = |node| {
        let time = format!("2100-01-01T00:00:00.{round:06}Z");
        let metadata = json!({"name": node, "labels": {BARE: "lease"}});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {"renewTime": time}})
    };
    with_all("apply --server-side -n kube-node-lease", &Vec::from_iter(nodes.iter().map(lease)));
}

/// All that it has made is removed when it is dropped.
pub struct Fleet {
    rig: Rig,
    nodes: Arc<Mutex<Vec<String>>>,
    heart: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Fleet {
    pub fn new(rig: Rig) -> Self {
        let nodes = Arc::new(Mutex::new(Vec::new()));
        let (stop, stopped) = mpsc::channel();
        let alive = Arc::clone(&nodes);
        let heart = thread::spawn(move || {
            let mut round = 0;
            while stopped.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
                round += 1;
                let nodes = alive.lock().unwrap().clone();
                renew_leases(&nodes, round);
            }
        });
        Self { rig, nodes, heart: Some((stop, heart)) }
    }

    #[track_caller]
    pub fn create(&self, mut objects: Vec<Value>) {
        for object in &mut objects {
            let label = &mut object["metadata"]["labels"][BARE];
            if label.is_null() {
                *label = "object".into();
            }
        }
        with_all(&format!("create -n {}", self.namespace.name), &objects).exits(0);
    }

    /// Returns once the nodes take pods, and Ganger knows them.
    pub fn add_nodes(&self, nodes: Vec<Value>) {
        let names = nodes.iter().map(|node| node["metadata"]["name"].as_str().unwrap().to_owned());
        let names: Vec<_> = names.collect();
        self.create(nodes);
        self.nodes.lock().unwrap().extend(names.clone());
        wait_until("the new nodes to lose their first taint", || {
            let taints = kubectl(&format!("get nodes -l {BARE} -o jsonpath={{..taints}}")).exits(0);
            !taints.text().contains("not-ready")
        });
        wait_until("Ganger to know them", || {
            let known: Vec<Node> = self.ok("node ls --json").json();
            names.iter().all(|name| known.iter().any(|node| node.name.as_str() == name))
        });
    }

    /// The nodes of the job's pods, in order, once so many are bound.
    #[track_caller]
    pub fn wait_until_bound(&self, job: &str, count: usize) -> Vec<String> {
        let mut nodes = Vec::new();
        wait_long(&format!("{count} pods of job {job} to be bound"), || {
            nodes = nodes_of(&self.pods(), "ganger.dev/job", job);
            nodes.len() == count
        });
        nodes
    }

    /// The pods that are meant to stay. It ends those that are deleted, as their kubelets would.
    pub fn pods(&self) -> Vec<Value> {
        let is_deleted = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
        let (deleted, pods): (Vec<_>, _) = self.namespace.pods().into_iter().partition(is_deleted);
        if !deleted.is_empty() {
            let end = json!({"status": {"phase": "Failed"}});
            with_all(&format!("patch --subresource status --type merge -p '{end}'"), &deleted);
        }
        pods
    }
}

/// The nodes, in order, of the pods that have the label and are bound.
pub fn nodes_of(pods: &[Value], label: &str, value: &str) -> Vec<String> {
    let own = pods.iter().filter(|pod| pod["metadata"]["labels"][label] == value);
    let mut nodes: Vec<_> =
        own.filter_map(|pod| pod["spec"]["nodeName"].as_str().map(str::to_owned)).collect();
    nodes.sort();
    nodes
}

impl Deref for Fleet {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Drop for Fleet {
    /// No kubelet will end the pods, so their jobs cannot be cancelled in the usual way.
    fn drop(&mut self) {
        self.kill_everything();
        if let Some((stop, heart)) = self.heart.take() {
            drop(stop);
            let _ = heart.join();
        }
        let free = json!({"metadata": {"finalizers": null}});
        with_all(&format!("patch --type merge -p '{free}'"), &self.namespace.pods());
        let pods = format!("/api/v1/namespaces/{}/pods", self.namespace.name);
        kubectl(&format!("delete --raw {pods}?gracePeriodSeconds=0"));
        kubectl(&format!("delete {GLOBAL_KINDS},leases -n kube-node-lease -l {BARE} --wait=false"));
    }
}
