//! Fits a job to the cluster before it is stored, or says why it cannot run there.

mod needs;

use ganger_engine::{Needs, Submission};
use ganger_spec::{
    Action, JobSpec, Lifetime, Milli, Policy, Probe, Problem, Resources, Signal, StopScope,
    TaskSpec, Trigger,
    kubernetes::{GPU, is_dns_label},
    limits,
};
use serde_json::Value;

use crate::{
    build::{self, HostnameClash, placement},
    cluster::Cluster,
    json::items,
    nodes::pods_resource,
    objects::Kind,
};

/// Why a task cannot run on the cluster.
struct TaskError {
    /// The field of the task that is at fault.
    field: &'static str,
    message: String,
}

impl TaskError {
    fn new(field: &'static str, message: impl Into<String>) -> Self {
        Self { field, message: message.into() }
    }
}

impl Cluster {
    /// Admits a job, and the task that will run its `notify`.
    pub(crate) fn admit(&self, submission: &mut Submission) -> Result<Needs, Vec<Problem>> {
        let mut needs = self.admit_job(&mut submission.spec)?;
        let task = self.notify_task(&submission.spec, &mut needs);
        submission.notify_task = task
            .map_err(|TaskError { message, .. }| vec![Problem::new(["notify_image"], message)])?;
        Ok(needs)
    }

    /// The task has none of the job's rules for placement, which may be why the job never ran. It
    /// does tolerate what the job's first task does, in case every node has a taint.
    fn notify_task(
        &self,
        job: &JobSpec,
        needs: &mut Needs,
    ) -> Result<Option<Box<TaskSpec>>, TaskError> {
        let Some((_, mut task)) = job.notification().and_then(|mut own| own.tasks.pop()) else {
            return Ok(None);
        };
        let mut images = job.tasks.values().flat_map(|task| {
            let others = task.processes.iter().map(|process| &process.image);
            [&task.image].into_iter().chain(others)
        });
        task.image = job.notify_image.clone().or_else(|| images.find_map(Option::clone));
        task.placement.tolerate.clone_from(&job.tasks[0].placement.tolerate);
        self.admit_task(&mut task, needs)?;
        Ok(Some(Box::new(task)))
    }

    /// Fills in the cluster's defaults, and returns what the job needs to be allowed. Admitting a
    /// job twice changes nothing more.
    pub(crate) fn admit_job(&self, job: &mut JobSpec) -> Result<Needs, Vec<Problem>> {
        let mut needs = Needs::default();
        let mut problems = Vec::new();
        let mut report = |path: &[&str], message: String| {
            problems.push(Problem::new(path.iter().copied(), message));
        };
        if job.on_host {
            report(&["on_host"], "on Kubernetes every task runs in a container".into());
        }
        if let Err(message) = self.pin_namespace(job, &mut needs) {
            report(&["kubernetes"], message);
        }
        for (name, task) in &mut job.tasks {
            if let Err(TaskError { field, message }) = self.admit_task(task, &mut needs) {
                report(&["tasks", name.as_str(), field], message);
            }
        }
        if let Some(HostnameClash { first, second, host }) = build::hostname_clash(job) {
            let message = format!(
                "on Kubernetes it would share the host name {host} with the task {first}; rename one, or give it `hostnames`"
            );
            report(&["tasks", second.as_str()], message);
        }
        problems.truncate(limits::PROBLEMS);
        if problems.is_empty() { Ok(needs) } else { Err(problems) }
    }

    /// The namespace is written into the job, so that a change of the default does not move it.
    fn pin_namespace(&self, job: &mut JobSpec, needs: &mut Needs) -> Result<(), String> {
        let part = job.kubernetes.get_or_insert_default();
        let namespace = part.namespace.get_or_insert_with(|| self.namespace.clone()).clone();
        if !is_dns_label(&namespace) {
            return Err(format!("{namespace:?} is not the name of a namespace"));
        }
        add_objects(&part.objects, needs)?;
        if part.owner.is_some() {
            needs.privileges.insert("an owner in the cluster".to_owned());
        }
        needs.namespace = Some(namespace);
        Ok(())
    }

    fn admit_task(&self, task: &mut TaskSpec, needs: &mut Needs) -> Result<(), TaskError> {
        if task.log.is_some() {
            let message = "on Kubernetes there is no folder of the owner's; use `ganger logs`";
            return Err(TaskError::new("log", message));
        }
        let in_manifest = |message: String| TaskError::new("kubernetes", message);
        if let Some(part) = &task.kubernetes {
            add_objects(&part.objects, needs).map_err(in_manifest)?;
        }
        match task.kubernetes.as_ref().and_then(|part| part.pod.as_ref()) {
            Some(pod) => {
                build::check_shape(pod).map_err(in_manifest)?;
                needs::add_pod(needs, pod);
                placement::read(&pod["spec"], &mut task.placement);
            }
            None => {
                if !task.has_image() {
                    let Some(image) = &self.default_image else {
                        let message =
                            "is needed on Kubernetes, unless the server has a --default-image";
                        return Err(TaskError::new("image", message));
                    };
                    task.image = Some(image.clone());
                }
                check_native(task)?;
                needs::add_native(needs, task);
            }
        }
        leave_restarts_to_kubelet(task);
        if task.resources.gpu.is_some_and(|gpu| gpu.0 > 0) {
            task.placement.tolerate.push(GPU.into());
        }
        // A pod behind a gate of its own may wait for ever, so it is given no room at first. The core
        // hears of its real size once that gate is lifted.
        let pod = task.kubernetes.as_ref().and_then(|part| part.pod.as_ref());
        if pod.is_some_and(|pod| !items(&pod["spec"]["schedulingGates"]).is_empty()) {
            task.resources = Resources { cpu: Some(Milli(0)), ..Resources::default() };
        }
        task.placement.tolerate.sort();
        task.placement.tolerate.dedup();
        task.resources.named.insert(pods_resource(), Milli::ONE);
        Ok(())
    }
}

/// Restarts within the pod take the place of the task's retries. Outputs are collected only from
/// containers that have ended for good, so a task that has any gets new pods instead.
fn leave_restarts_to_kubelet(task: &mut TaskSpec) {
    let Some(part) = &mut task.kubernetes else { return };
    if part.pod.is_none() || !task.outputs.is_empty() {
        part.restart_in_place = None;
    }
    let Some(restart) = part.restart_in_place else { return };
    task.retries = 0;
    let fail_job = Policy::new(Trigger::AttemptFailed, Action::FailJob);
    if restart.limit_is_for_job && !task.policies.contains(&fail_job) {
        task.policies.insert(0, fail_job);
    }
}

fn add_objects(objects: &[Value], needs: &mut Needs) -> Result<(), String> {
    for object in objects {
        Kind::of(object).ok_or_else(|| format!("a job cannot bring a {}", object["kind"]))?;
        object["metadata"]["name"].as_str().ok_or("an object needs a name")?;
        needs::add_object(needs, object);
    }
    Ok(())
}

/// Refuses what a pod cannot do, in a task that was not translated from a manifest.
fn check_native(task: &TaskSpec) -> Result<(), TaskError> {
    let refuse = |field, message: &str| Err(TaskError::new(field, message));
    let processes: Vec<_> = task.init_steps().into_iter().chain(task.main_processes()).collect();
    if task.resources.gpu.is_some_and(|gpu| !gpu.0.is_multiple_of(Milli::ONE.0)) {
        return refuse("resources", "Kubernetes hands out whole GPUs only");
    }
    if task.stop_signal != Signal::default() || task.stop_scope != StopScope::default() {
        let message = "on Kubernetes the image chooses it, and the main process gets it";
        return refuse("stop_signal", message);
    }

    let mounts = || processes.iter().flat_map(|process| &process.mounts);
    if mounts().any(|mount| matches!(mount.lasts, Lifetime::Replica | Lifetime::Job)) {
        let message = "on Kubernetes a folder lasts for an `attempt`, or `forever` as a claim";
        return refuse("mounts", message);
    }
    if mounts().any(|mount| mount.host.as_ref().is_some_and(|path| !path.starts_with('/'))) {
        return refuse("mounts", "on Kubernetes `host` is an absolute path on the node");
    }

    let mut users = processes.iter().filter_map(|process| process.container.user.as_deref());
    if users.any(|user| user.split(':').any(|id| id.parse::<u32>().is_err())) {
        return refuse("container", "on Kubernetes a `user` is a number");
    }
    if task.hostnames.len() > 1 || task.hostnames.iter().any(|name| name.contains('.')) {
        return refuse("hostnames", "on Kubernetes a replica has one, without dots");
    }

    let is_ipv6 = |probe: &Probe| matches!(probe, Probe::Http(url) if url.starts_with("http://["));
    let own_address = "on Kubernetes a probe goes to the pod's own address";
    if processes.iter().filter_map(|process| process.ready.as_ref()).any(is_ipv6) {
        return refuse("ready", own_address);
    }
    if task.live.as_ref().is_some_and(|live| is_ipv6(&live.probe)) {
        return refuse("live", own_address);
    }
    Ok(())
}
