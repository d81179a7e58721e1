//! Turning a start into the pod, and the other objects, that carry it out. It does no IO.

mod config_maps;
mod container;
pub mod gang;
mod instance;
mod native;
mod network;
pub mod placeholder;
pub mod placement;
mod shared_memory;
#[cfg(test)]
mod tests;
pub mod tolerations;
pub mod transfer;

use std::collections::HashSet;

use ganger_engine::{Origin, Start};
use ganger_spec::{ByteBudget, Env, JobId, Name, TooLarge};
use ganger_task_env::{Identity, Network, Resolver};
use serde_json::{Value, json};

pub use self::{
    config_maps::config_maps,
    instance::DRAIN,
    network::{HostnameClash, Layout, hostname_clash},
};
use self::{instance::Instance, network::PodNetwork};
use crate::{
    json::{containers, items},
    metadata::{self, History, Replica},
};

/// The field of an affinity that holds its hard rules.
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// The most text in a pod and its objects. It is several times what a cluster takes in one object.
const MAX_TEXT_BYTES: usize = 16 << 20;
/// What a variable adds to a pod beyond its name and value.
const ENTRY_BYTES: usize = r#"{"name":"","value":""},"#.len();

/// Makes the [`Blueprint`] for each start of one job. The same start always gives the same names,
/// so creating an attempt again finds what the first try made.
pub struct Builder<'a> {
    pub installation: &'a str,
    pub domain: &'a str,
    pub layout: &'a Layout,
    /// Kubernetes' name for a named resource.
    pub resource_name: &'a dyn Fn(&Name) -> String,
}

/// Everything that has to exist on the cluster for one attempt, as JSON that is ready to be sent.
#[derive(Debug)]
pub struct Blueprint {
    pub replica: Replica,
    pub namespace: String,
    /// The name of the job's anchor, which owns its objects.
    pub anchor: String,
    /// An owner reference to the object that the job stands for, if the operator submitted it.
    pub owner: Option<Value>,
    pub pod: Value,
    /// The objects that all of the job's attempts share.
    pub job_objects: Vec<Value>,
    /// The objects of this replica alone.
    pub own_objects: Vec<Value>,
    /// The Service that the job shares with the other instances of its service.
    pub shared_service: Option<Value>,
}

impl Blueprint {
    pub fn has_objects(&self) -> bool {
        self.shared_service.is_some() || self.job_objects.len() + self.own_objects.len() > 0
    }
}

/// Checks that the parts of a pod that [`Builder::build`] writes into are of the right type, so
/// that writing cannot fail.
pub fn check_shape(pod: &Value) -> Result<(), String> {
    let required = format!("/spec/affinity/nodeAffinity/{REQUIRED}");
    let maps = ["/metadata", "/metadata/labels", "/metadata/annotations", "/spec/affinity"];
    let rules = ["/spec/nodeSelector", "/spec/affinity/podAntiAffinity"];
    let maps = maps.into_iter().chain(rules).chain(["/spec/affinity/nodeAffinity", &required]);
    for path in maps {
        if pod.pointer(path).is_some_and(|value| !value.is_object() && !value.is_null()) {
            return Err(format!("the pod's {path} is not a map"));
        }
    }
    let terms = pod.pointer(&format!("{required}/nodeSelectorTerms")).unwrap_or(&Value::Null);
    let mut entries = containers(&pod["spec"]).chain(items(terms));
    if containers(&pod["spec"]).next().is_none() || !entries.all(Value::is_object) {
        return Err("a pod needs `spec.containers`, a list of maps".to_owned());
    }
    Ok(())
}

impl Builder<'_> {
    /// The job must have been admitted.
    pub fn build(&self, start: &Start, with_job_objects: bool) -> Result<Blueprint, TooLarge> {
        let job = start.plan.spec();
        let task = start.plan.task(start.task);
        let of_job = job.kubernetes.clone().unwrap_or_default();
        let of_task = task.kubernetes.clone().unwrap_or_default();
        let namespace = of_job.namespace.unwrap_or_default();
        let identity = Identity::of(start);
        let own_name = self.job_name(start);
        let network = PodNetwork { job, identity: &identity, layout: self.layout };
        let room = ByteBudget::new("the texts of the pod and its objects", MAX_TEXT_BYTES);
        let resolver = &Resolver::new(&identity, &network, room);
        let resolved = |mut value: Value| resolve(&mut value, resolver).map(|()| value);

        let mut job_objects = Vec::new();
        if with_job_objects {
            job_objects = of_job.objects.into_iter().map(resolved).collect::<Result<_, _>>()?;
        }
        // All jobs take their names in one order, so that no two wait for each other.
        job_objects.sort_by_cached_key(|object| {
            format!("{} {}", object["kind"], object["metadata"]["name"])
        });
        let mut own_objects: Vec<_> =
            of_task.objects.into_iter().map(resolved).collect::<Result<_, _>>()?;
        let is_native = of_task.pod.is_none();
        let mut pod = match of_task.pod.map(resolved).transpose()? {
            Some(mut pod) => {
                if start.index == 0 {
                    for (key, value) in of_task.labels_of_first {
                        pod["metadata"]["labels"][key] = value;
                    }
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
        if with_job_objects && job.tasks.values().any(|task| task.gang.is_some()) {
            job_objects.push(gang::config_map(&own_name));
        }
        let awaits_gang = start.placing.as_ref().and_then(|placing| placing.awaits_gang);
        if let Some(gang) = awaits_gang {
            gang::hold_back(&mut pod["spec"], &own_name, gang);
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
            awaits_gang,
            restart_in_place: of_task.restart_in_place,
        };
        if is_native {
            shared_memory::provide(&mut pod["spec"], start.memory_limit());
        }
        // The template's deadline is the task's timeout, which `update` may have changed.
        if let Some(timeout) = start.timeout
            && task.pod_deadline().is_some()
        {
            pod["spec"]["activeDeadlineSeconds"] = (timeout.as_secs_f64().ceil() as i32).into();
        }
        self.set_metadata(&mut pod, start, replica, of_job.owner.as_ref());
        self.add_placement(&mut pod, start);
        gate(&mut pod["spec"]);
        if let Some(restart) = of_task.restart_in_place {
            let policy = if restart.after_success { "Always" } else { "OnFailure" };
            pod["spec"]["restartPolicy"] = policy.into();
        }
        let instance = self.instance(start, &network);
        if let Some(instance) = &instance {
            instance.add_to_service(&mut pod);
        }
        // Instances of one service run side by side, so they take no name that they are given.
        let anchor = match of_job.name {
            Some(name) if instance.is_none() => format!("ganger-{}", resolver.text(&name)?),
            _ => own_name,
        };
        Ok(Blueprint {
            replica,
            namespace,
            anchor,
            owner: of_job.owner,
            pod,
            job_objects,
            own_objects,
            shared_service: instance.map(|instance| instance.service()),
        })
    }

    /// `None` unless the job is an instance of a service.
    fn instance<'a>(&'a self, start: &'a Start, network: &PodNetwork) -> Option<Instance<'a>> {
        let Origin::Instance { service, .. } = start.plan.submission.origin? else { return None };
        let numbered = |name| Some((name, network.port(&network.identity.peer(), name)?));
        let ports = start.plan.task(start.task).ports.keys().filter_map(numbered).collect();
        Some(Instance {
            installation: self.installation,
            service_id: service,
            name: &start.plan.spec().name,
            ports,
        })
    }

    fn job_name(&self, start: &Start) -> String {
        job_name(self.installation, start.job)
    }

    /// Gives the pod the rules of its task and of its start. It is not pinned yet, because whether
    /// it may be is known only from what the API server makes of it.
    fn add_placement(&self, pod: &mut Value, start: &Start) {
        let rules = &start.plan.task(start.task).placement;
        let task = format!("{}-{}", self.job_name(start), start.task.0);
        if rules.depends_on_siblings() {
            pod["metadata"]["labels"][metadata::TASK] = task.as_str().into();
        }
        let spec = &mut pod["spec"];
        placement::write(spec, rules, &task);
        if let Some(placing) = &start.placing {
            placement::keep_off_closed(spec, &placing.avoid);
        }
    }

    fn labels(&self, start: &Start) -> Value {
        json!({metadata::INSTALLATION: self.installation, metadata::JOB: start.job})
    }

    fn set_metadata(
        &self,
        pod: &mut Value,
        start: &Start,
        replica: Replica,
        owner: Option<&Value>,
    ) {
        let given = pod["metadata"].take();
        let from_user = |field: &str| -> Value {
            let entries = given[field].as_object().into_iter().flatten();
            let entries = entries.filter(|(key, _)| !key.starts_with(metadata::PREFIX));
            Value::Object(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
        };
        let mut labels = from_user("labels");
        let mut annotations = from_user("annotations");
        labels[metadata::INSTALLATION] = self.installation.into();
        labels[metadata::JOB] = json!(start.job);
        labels[metadata::ATTEMPT] = start.attempt.0.to_string().into();
        annotations[metadata::REPLICA] = json!(replica).to_string().into();
        let history = History {
            task: start.plan.task_name(start.task).clone(),
            run: start.plan.spec().kubernetes.as_ref().and_then(|job| job.run),
            spent: start.spent,
        };
        annotations[metadata::HISTORY] = json!(history).to_string().into();
        let name = match given["name"].as_str() {
            Some(name) if replica.service_port.is_none() => name.to_owned(),
            _ => native::name(self, start),
        };
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        pod["metadata"] = json!({
            "name": name, "labels": labels, "annotations": annotations,
            "finalizers": [metadata::FINALIZER], "ownerReferences": Vec::from_iter(owner),
        });
    }
}

/// A name that no other job has, in this installation or another.
pub fn job_name(installation: &str, job: JobId) -> String {
    format!("ganger-{}-{job}", metadata::dns_label(installation, 6))
}

/// Replaces the references in every text within the value.
fn resolve(value: &mut Value, resolver: &Resolver) -> Result<(), TooLarge> {
    match value {
        Value::String(text) => *text = resolver.text(text)?,
        Value::Array(items) => {
            for item in items {
                resolve(item, resolver)?;
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                resolve(field, resolver)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The items of `list`, which becomes an empty list if it is anything else.
fn list(list: &mut Value) -> &mut Vec<Value> {
    if !list.is_array() {
        *list = json!([]);
    }
    list.as_array_mut().expect("it was just made one")
}

/// Gives each container the variables that it does not set itself. They go first, so that its own
/// can refer to them.
fn add_variables(pod: &mut Value, env: Env, room: &ByteBudget) -> Result<(), TooLarge> {
    for field in ["initContainers", "containers"] {
        let containers = pod["spec"].get_mut(field).and_then(Value::as_array_mut);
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

/// Makes the pod one that the cluster's own scheduler binds, once the engine lifts its gate.
fn gate(spec: &mut Value) {
    list(&mut spec["schedulingGates"]).push(json!({"name": metadata::GATE}));
    spec["restartPolicy"] = "Never".into();
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("nodeName");
        fields.remove("schedulerName");
    }
}
