//! From a start to the pod, and the other objects, that carry it out. It does no IO.

pub mod cargo;
mod container;
mod front;
mod native;
mod network;
mod shared_memory;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use ganger_engine::{Origin, Start};
use ganger_spec::{Env, Name, Room, TooLarge};
use ganger_task_env::{Identity, Network, Resolver};
use serde_json::{Value, json};

pub use self::{
    front::DRAIN,
    network::{Layout, namesakes},
};
use self::{front::Front, network::PodNetwork};
use crate::{
    json::{containers, items},
    marks::{self, Replica},
    tolerations,
};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// The text in a pod and its objects. It is several times what a cluster takes in one object.
const MOST_TEXT: usize = 16 << 20;
/// What a variable adds to a pod beyond its name and value.
const ENTRY_BYTES: usize = r#"{"name":"","value":""},"#.len();

pub struct Builder<'a> {
    pub installation: &'a str,
    pub domain: &'a str,
    pub layout: &'a Layout,
    /// Kubernetes' name for a named resource.
    pub resource_name: &'a dyn Fn(&Name) -> String,
}

#[derive(Debug)]
pub struct Blueprint {
    pub replica: Replica,
    pub namespace: String,
    /// Of the object that owns the others.
    pub anchor: String,
    pub owner: Option<Value>,
    pub pod: Value,
    pub job_objects: Vec<Value>,
    pub own_objects: Vec<Value>,
    /// The Service that it shares with the other instances of its service.
    pub front: Option<Value>,
}

impl Blueprint {
    pub fn has_objects(&self) -> bool {
        self.front.is_some() || self.job_objects.len() + self.own_objects.len() > 0
    }
}

/// Whether the parts that are written into are of the right sort, so that writing cannot fail.
pub fn check_shape(pod: &Value) -> Result<(), String> {
    let required = format!("/spec/affinity/nodeAffinity/{REQUIRED}");
    let maps = ["/metadata", "/metadata/labels", "/metadata/annotations", "/spec/affinity"];
    let maps = maps.into_iter().chain(["/spec/affinity/nodeAffinity", &required]);
    let mut found = maps.filter_map(|path| Some((path, pod.pointer(path)?)));
    if let Some((path, _)) = found.find(|(_, it)| !it.is_object() && !it.is_null()) {
        return Err(format!("the pod's {path} is not a map"));
    }
    let terms = pod.pointer(&format!("{required}/nodeSelectorTerms")).unwrap_or(&Value::Null);
    let mut entries = containers(&pod["spec"]).chain(items(terms));
    let is_whole = containers(&pod["spec"]).next().is_some() && entries.all(Value::is_object);
    is_whole.then_some(()).ok_or_else(|| "a pod needs `spec.containers`, a list of maps".to_owned())
}

impl Builder<'_> {
    /// The job must have been admitted.
    pub fn build(&self, start: &Start, with_job_objects: bool) -> Result<Blueprint, TooLarge> {
        let (job, task) = (start.plan.spec(), start.plan.task(start.task));
        let of_job = job.kubernetes.clone().unwrap_or_default();
        let of_task = task.kubernetes.clone().unwrap_or_default();
        let namespace = of_job.namespace.unwrap_or_default();
        let (identity, own_name) = (Identity::of(start), self.job_name(start));
        let network = PodNetwork { job, identity: &identity, layout: self.layout };
        let room = Room::new("the texts of the pod and its objects", MOST_TEXT);
        let resolver = &Resolver::new(&identity, &network, room);
        let resolved = |mut value: Value| resolve(&mut value, resolver).map(|()| value);

        let job_objects = of_job.objects.into_iter().filter(|_| with_job_objects);
        let mut job_objects: Vec<_> = job_objects.map(resolved).collect::<Result<_, _>>()?;
        // All jobs take their names in one order, so that no two wait for each other.
        job_objects.sort_by_cached_key(|it| format!("{} {}", it["kind"], it["metadata"]["name"]));
        let mut own_objects: Vec<_> =
            of_task.objects.into_iter().map(resolved).collect::<Result<_, _>>()?;
        let is_native = of_task.pod.is_none();
        let mut pod = match of_task.pod.map(resolved).transpose()? {
            Some(mut pod) => {
                for (key, value) in of_task.labels_of_first.iter().filter(|_| start.index == 0) {
                    pod["metadata"]["labels"][key] = value.clone();
                }
                let partition = task.partition_size.and_then(|size| start.index.checked_div(size));
                if let Some((key, partition)) = of_task.partition_label.zip(partition) {
                    pod["metadata"]["labels"][key] = partition.to_string().into();
                }
                let mut env = ganger_task_env::defaults(start, &Env::new());
                env.extend(job.env.clone());
                env.extend(ganger_task_env::variables(start));
                add_variables(&mut pod, env, &resolver.room)?;
                pod
            }
            None => {
                let (pod, files) = native::pod(self, start, resolver, &namespace)?;
                own_objects.extend(files);
                pod
            }
        };
        if network.needs_service() {
            job_objects.push(network::service(&own_name, self.labels(start)));
        }
        let replica = Replica {
            attempt: start.attempt,
            job: start.job,
            task: start.task,
            index: start.index,
            number: start.number,
            is_in_gang: task.gang.is_some(),
            is_kept: of_job.owner.is_some(),
            service_port: ganger_task_env::service_port(start)
                .and_then(|name| network.port(&identity.peer(), name)),
            log_limit: job.log_limit,
            is_native,
        };
        if is_native {
            shared_memory::provide(&mut pod["spec"], task.memory_limit());
        }
        // The template's deadline is the task's timeout, which `update` may have changed.
        if let Some(timeout) = start.timeout.filter(|_| task.pod_deadline().is_some()) {
            pod["spec"]["activeDeadlineSeconds"] = (timeout.as_secs_f64().ceil() as i32).into();
        }
        self.mark(&mut pod, start, replica, of_job.owner.as_ref());
        pin(&mut pod["spec"], start);
        let front = self.front(start, &network).map(|front| {
            front.enlist(&mut pod);
            front.service()
        });
        // Instances of one service run side by side, so they take no name that they are given.
        let named = of_job.name.filter(|_| front.is_none());
        let anchor = match named {
            Some(name) => format!("ganger-{}", resolver.text(&name)?),
            None => own_name,
        };
        Ok(Blueprint {
            replica,
            namespace,
            anchor,
            owner: of_job.owner,
            pod,
            job_objects,
            own_objects,
            front,
        })
    }

    fn front<'a>(&'a self, start: &'a Start, network: &PodNetwork) -> Option<Front<'a>> {
        let Origin::Instance { service, .. } = start.plan.submission.origin? else { return None };
        let numbered = |name| Some((name, network.port(&network.identity.peer(), name)?));
        let ports = start.plan.task(start.task).ports.keys().filter_map(numbered).collect();
        Some(Front {
            installation: self.installation,
            id: service,
            name: &start.plan.spec().name,
            ports,
        })
    }

    /// A name that no other job has, in this installation or another.
    fn job_name(&self, start: &Start) -> String {
        format!("ganger-{}-{}", marks::dns_label(self.installation, 6), start.job)
    }

    fn labels(&self, start: &Start) -> Value {
        json!({marks::INSTALLATION: self.installation, marks::JOB: start.job})
    }

    fn mark(&self, pod: &mut Value, start: &Start, replica: Replica, owner: Option<&Value>) {
        let given = pod["metadata"].take();
        let users = |field: &str| -> Value {
            let entries = given[field].as_object().into_iter().flatten();
            let entries = entries.filter(|(key, _)| !key.starts_with(marks::PREFIX));
            Value::Object(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
        };
        let (mut labels, mut annotations) = (users("labels"), users("annotations"));
        labels[marks::INSTALLATION] = self.installation.into();
        labels[marks::JOB] = json!(start.job);
        labels[marks::ATTEMPT] = start.attempt.0.to_string().into();
        annotations[marks::REPLICA] = json!(replica).to_string().into();
        let name = given["name"].as_str().filter(|_| replica.service_port.is_none());
        let name = name.map_or_else(|| native::name(self, start), str::to_owned);
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"] = json!({
            "name": name, "labels": labels, "annotations": annotations,
            "finalizers": [marks::FINALIZER], "ownerReferences": Vec::from_iter(owner),
        });
    }
}

fn resolve(value: &mut Value, resolver: &Resolver) -> Result<(), TooLarge> {
    match value {
        Value::String(text) => *text = resolver.text(text)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| resolve(item, resolver))?,
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|field| resolve(field, resolver))?;
        }
        _ => {}
    }
    Ok(())
}

/// Makes `list` a list, if it is not one.
fn list(list: &mut Value) -> &mut Vec<Value> {
    if !list.is_array() {
        *list = json!([]);
    }
    list.as_array_mut().expect("it was just made one")
}

/// They go first, so that the pod's own variables win.
fn add_variables(pod: &mut Value, env: Env, room: &Room) -> Result<(), TooLarge> {
    for sort in ["initContainers", "containers"] {
        let containers = pod["spec"].get_mut(sort).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let own = list(&mut container["env"]);
            let taken: HashSet<_> = own.iter().filter_map(|entry| entry["name"].as_str()).collect();
            let mut added = Vec::new();
            for (name, value) in &env {
                if !taken.contains(name.as_str()) {
                    room.take(ENTRY_BYTES + name.len() + value.len())?;
                    added.push(container::variable((name, value)));
                }
            }
            own.splice(..0, added);
        }
    }
    Ok(())
}

/// The cluster's scheduler binds the pod, so its own rules hold too; but only to this node.
fn pin(spec: &mut Value, start: &Start) {
    let here = json!({"key": "metadata.name", "operator": "In", "values": [start.node]});
    let terms = list(&mut spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    if terms.is_empty() {
        terms.push(json!({}));
    }
    terms.iter_mut().for_each(|term| list(&mut term["matchFields"]).push(here.clone()));
    list(&mut spec["schedulingGates"]).push(json!({"name": marks::GATE}));
    spec["restartPolicy"] = "Never".into();
    let placement = &start.plan.task(start.task).placement;
    let added = tolerations::missing(placement, items(&spec["tolerations"]));
    if !added.is_empty() {
        list(&mut spec["tolerations"]).extend(added);
    }
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("nodeName");
        fields.remove("schedulerName");
    }
}
