//! A pod template, and the changes that upstream's controllers make to one.

mod gang;
mod names;
mod peers;
mod service;

pub use gang::Minimums;
use ganger_spec::{
    Action, KubernetesTask, Name, Policy, Reference, Span, TaskSpec, Trigger,
    kubernetes::{DNS_LABEL_BYTES, RestartInPlace},
};
pub use peers::Peers;
use serde_json::{Value, json};
pub use service::Service;

use crate::{
    identity::{dns_label, labels_and_annotations},
    read::Field,
    text::{escaped, memory_size},
};

/// The kubelet's first delay before it restarts a container, and the Job controller's too.
pub const RESTART_DELAY: Span = Span::secs(10);

/// Which of a pod's containers a change is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Containers {
    Main,
    /// All but the init containers.
    Ordinary,
    /// The init containers too.
    All,
}

/// The template of one task's replicas, while its kind adds names, labels, variables and volumes to
/// it.
///
/// Every string in it may hold references, and the user's own text is escaped. A change leaves a
/// value of the wrong type alone, to be reported when the pod is read into a task.
#[derive(Clone)]
pub struct Pod<'a> {
    pub task_name: Name,
    pub replicas: u32,
    /// What the kind decides: the lifecycle and the host names.
    pub task: TaskSpec,
    pub template: Field<'a>,
    /// The position of the container that the kind cares about.
    pub main: usize,
    /// Upstream restarts the containers within the pod, so its `emptyDir`s outlive a failure.
    pub restarts_in_place: bool,
    /// On a cluster, the kubelet is left to do that.
    pub kubelet_restarts: Option<RestartInPlace>,
    /// Its PriorityClass ranks it among the job's pods, and says nothing of the job.
    pub has_own_priority: bool,
    /// What the Kubernetes engine creates for each replica.
    pub objects: Vec<Value>,
    /// The names of one replica that other pods could resolve on a cluster.
    published: Vec<String>,
    metadata: Value,
    spec: Value,
    /// What a cluster gets instead of `spec`.
    cluster_spec: Option<Value>,
}

impl<'a> Pod<'a> {
    pub fn new(task_name: Name, replicas: u32, name: &str, template: &Field<'a>) -> Option<Self> {
        let (labels, annotations) = labels_and_annotations(&template.required()?.get("metadata"));
        let spec = template.get("spec").required()?;
        spec.mark_as_pod();
        dns_label(&spec.get("hostname"));
        dns_label(&spec.get("subdomain"));
        template.charge(template.value().map_or(0, memory_size))?;
        let mut metadata = escaped(&json!({"labels": labels, "annotations": annotations}));
        metadata["name"] = name.into();
        Some(Self {
            task_name,
            replicas,
            task: TaskSpec::default(),
            template: template.clone(),
            main: 0,
            restarts_in_place: false,
            kubelet_restarts: None,
            has_own_priority: false,
            objects: Vec::new(),
            published: Vec::new(),
            metadata,
            spec: escaped(spec.value().filter(|spec| spec.is_object())?),
            cluster_spec: None,
        })
    }

    pub fn metadata(&self) -> &Value {
        &self.metadata
    }

    /// The template's `spec`, with the changes that hold off a cluster.
    pub fn spec(&self) -> &Value {
        &self.spec
    }

    pub fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap_or_default()
    }

    /// Whether the task starts only after some other task.
    pub fn waits(&self) -> bool {
        !self.task.after.is_empty() || !self.task.after_any.is_empty()
    }

    /// `restartPolicy: Always`, as far as success goes.
    pub fn restart_after_success(&mut self) {
        let policy = Policy::new(Trigger::ReplicaSucceeded, Action::RestartReplica);
        self.task.policies.push(Policy { uncounted: true, ..policy });
    }

    /// Reports at `field` if the last replica could not have `name` as its host name.
    pub fn check_length(&self, name: &str, field: &Field) {
        let longest = Reference::replace(name, |reference| match reference {
            Reference::Index { .. } => Some(self.replicas.saturating_sub(1).to_string()),
            _ => Some("xxxxx".into()),
        });
        if longest.len() > DNS_LABEL_BYTES {
            field.error(format!(
                "the pod name {longest:?} has more than {DNS_LABEL_BYTES} characters"
            ));
        }
    }

    pub fn label(&mut self, key: &str, value: impl ToString) {
        self.metadata["labels"][key] = value.to_string().into();
    }

    pub fn annotate(&mut self, key: &str, value: impl ToString) {
        self.metadata["annotations"][key] = value.to_string().into();
    }

    pub fn label_and_annotate(&mut self, key: &str, value: impl ToString) {
        self.label(key, value.to_string());
        self.annotate(key, value);
    }

    /// A text field of the pod's `spec`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.spec[key].as_str().filter(|text| !text.is_empty())
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.spec[key] = value.into();
    }

    /// Sets a field of the pod's `spec`, unless the template does.
    pub fn set_default(&mut self, key: &str, value: &str) {
        if self.spec[key].is_null() || self.spec[key] == "" {
            self.set(key, value);
        }
    }

    fn list(&self, key: &str) -> &[Value] {
        self.spec[key].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn container_count(&self) -> usize {
        self.list("containers").len() + self.list("initContainers").len()
    }

    pub fn has_container(&self, name: &str) -> bool {
        self.list("containers")
            .iter()
            .chain(self.list("initContainers"))
            .any(|container| container["name"] == name)
    }

    /// Whether no other container's exit can fail the pod. A sidecar's never does.
    pub fn fails_only_by(&self, name: &str) -> bool {
        let init_steps = self
            .list("initContainers")
            .iter()
            .filter(|container| container["restartPolicy"] != "Always");
        init_steps.chain(self.list("containers")).all(|container| container["name"] == name)
    }

    /// Makes the container of that name the main one, if there is one.
    pub fn choose_main(&mut self, name: &str) -> bool {
        let position =
            self.list("containers").iter().position(|container| container["name"] == name);
        self.main = position.unwrap_or(self.main);
        position.is_some()
    }

    pub fn main_container(&self) -> &Value {
        &self.spec["containers"][self.main]
    }

    pub fn edit(&mut self, which: Containers, mut change: impl FnMut(&mut Value)) {
        let lists: &[&str] = match which {
            Containers::Main | Containers::Ordinary => &["containers"],
            Containers::All => &["containers", "initContainers"],
        };
        for key in lists {
            let list = self.spec.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten();
            for (position, container) in list.enumerate() {
                if container.is_object() && (which != Containers::Main || position == self.main) {
                    change(container);
                }
            }
        }
    }

    fn append(
        &mut self,
        which: Containers,
        key: &str,
        item: &Value,
        unless: impl Fn(&Value) -> bool,
    ) {
        // Each container gets the item twice: for a cluster, and for the task without one.
        let copies = 2 * self.container_count();
        if self.template.charge(memory_size(item).saturating_mul(copies)).is_some() {
            self.edit(which, |container| {
                if !container[key].as_array().into_iter().flatten().any(&unless) {
                    push(container, key, item.clone());
                }
            });
        }
    }

    /// Adds a variable after the user's, so that it wins over one of the same name.
    pub fn add_env(&mut self, which: Containers, name: &str, value: impl ToString) {
        self.add_env_entry(which, &json!({"name": name, "value": value.to_string()}));
    }

    pub fn add_env_entry(&mut self, which: Containers, entry: &Value) {
        self.append(which, "env", entry, |_| false);
    }

    /// Adds a variable to the containers that do not set it themselves.
    pub fn add_default_env(&mut self, which: Containers, name: &str, value: impl ToString) {
        let entry = json!({"name": name, "value": value.to_string()});
        self.append(which, "env", &entry, |known| known["name"] == name);
    }

    pub fn add_port(&mut self, which: Containers, name: &str, number: u16) {
        let port = json!({"name": name, "containerPort": number});
        self.append(which, "ports", &port, |known| {
            known["name"] == name || known["containerPort"] == number
        });
    }

    /// Each port that its containers declare, with its name if it has one.
    fn ports(&self) -> impl Iterator<Item = (Option<&str>, u16)> {
        let lists =
            self.list("containers").iter().filter_map(|container| container["ports"].as_array());
        lists.flatten().filter_map(|port| Some((port["name"].as_str(), port_number(port)?)))
    }

    pub fn named_port(&self, name: &str) -> Option<u16> {
        self.ports().find(|(own, _)| *own == Some(name)).map(|(_, number)| number)
    }

    pub fn main_port(&self, name: &str) -> Option<u16> {
        let ports = self.main_container()["ports"].as_array()?;
        ports.iter().find(|port| port["name"] == name).and_then(port_number)
    }

    pub fn add_volume(&mut self, volume: Value) {
        if self.template.charge(memory_size(&volume)).is_some() {
            push(&mut self.spec, "volumes", volume);
        }
    }

    /// Adds the volume, and mounts it as `mount` says.
    pub fn mount(&mut self, which: Containers, volume: Value, mut mount: Value) {
        mount["name"] = volume["name"].clone();
        self.append(which, "volumeMounts", &mount, |_| false);
        self.add_volume(volume);
    }

    pub fn add_init_container(&mut self, container: Value) {
        push(&mut self.spec, "initContainers", container);
    }

    /// Makes changes that hold only on a cluster. Later changes hold only off one.
    pub fn on_cluster(&mut self, change: impl FnOnce(&mut Self)) {
        let mut copy = self.clone();
        change(&mut copy);
        self.cluster_spec = Some(copy.spec);
    }

    /// The task's `kubernetes` field.
    pub fn for_cluster(&self) -> KubernetesTask {
        let mut spec = self.cluster_spec.as_ref().unwrap_or(&self.spec).clone();
        spec["restartPolicy"] = "Never".into();
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": self.metadata});
        pod["spec"] = spec;
        KubernetesTask {
            objects: self.objects.clone(),
            pod: Some(pod),
            restart_in_place: self.kubelet_restarts,
            ..KubernetesTask::default()
        }
    }
}

fn port_number(port: &Value) -> Option<u16> {
    port["containerPort"].as_u64()?.try_into().ok().filter(|number| *number > 0)
}

fn push(map: &mut Value, key: &str, item: Value) {
    match &mut map[key] {
        Value::Array(items) => items.push(item),
        absent @ Value::Null => *absent = Value::Array(vec![item]),
        _ => {}
    }
}
