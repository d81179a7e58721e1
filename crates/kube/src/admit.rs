//! Fits a job to the cluster before it is stored, or says why it cannot run there.

use ganger_engine::Needs;
use ganger_spec::{
    JobSpec, LabelTest, Lifetime, Milli, Name, Placement, Probe, Problem, Relation, Signal,
    TaskSpec,
    kubernetes::{GPU, is_dns_label},
    limits,
};
use serde_json::Value;

use crate::{
    Cluster,
    json::{items, text},
    kind::Kind,
    needs,
    nodes::{NAME_LABEL, pods_resource},
    tolerations,
};

impl Cluster {
    /// Doing it twice changes nothing more.
    pub(crate) fn admit_job(&self, job: &mut JobSpec) -> Result<Needs, Vec<Problem>> {
        let (mut needs, mut problems) = (Needs::default(), Vec::new());
        let mut report = |path: &[&str], message: String| {
            problems.push(Problem::new(path.iter().copied(), message));
        };
        if job.on_host {
            report(&["on_host"], "on Kubernetes every task runs in a container".into());
        }
        if let Err(message) = self.settle_namespace(job, &mut needs) {
            report(&["kubernetes"], message);
        }
        for (name, task) in &mut job.tasks {
            if let Err((field, message)) = self.admit_task(task, &mut needs) {
                report(&["tasks", name.as_str(), field], message);
            }
        }
        if let Some(([first, second], host)) = crate::build::namesakes(job) {
            let message = format!(
                "on Kubernetes it would share the host name {host} with the task {first}; rename one, or give it `hostnames`"
            );
            report(&["tasks", second.as_str()], message);
        }
        problems.truncate(limits::PROBLEMS);
        if problems.is_empty() { Ok(needs) } else { Err(problems) }
    }

    /// The namespace is written into the job, so that a change of the default does not move it.
    fn settle_namespace(&self, job: &mut JobSpec, needs: &mut Needs) -> Result<(), String> {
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

    fn admit_task(
        &self,
        task: &mut TaskSpec,
        needs: &mut Needs,
    ) -> Result<(), (&'static str, String)> {
        let foreign = |message: String| ("kubernetes", message);
        if let Some(part) = &task.kubernetes {
            add_objects(&part.objects, needs).map_err(foreign)?;
        }
        match task.kubernetes.as_ref().and_then(|part| part.pod.as_ref()) {
            Some(pod) => {
                crate::build::check_shape(pod).map_err(foreign)?;
                needs::add_pod(needs, pod);
                place_as(&pod["spec"], &mut task.placement);
            }
            None => {
                if !task.has_image() {
                    let refusal =
                        "is needed on Kubernetes, unless the server has a --default-image";
                    task.image = Some(self.default_image.clone().ok_or(("image", refusal.into()))?);
                }
                native_fault(task)
                    .map_or(Ok(()), |(field, fault)| Err((field, fault.to_owned())))?;
                needs::add_native(needs, task);
            }
        }
        if task.resources.gpu.is_some_and(|gpu| gpu.0 > 0) {
            task.placement.tolerate.push(GPU.into());
        }
        task.placement.tolerate.sort();
        task.placement.tolerate.dedup();
        task.resources.named.insert(pods_resource(), Milli::ONE);
        Ok(())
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

fn native_fault(task: &TaskSpec) -> Option<(&'static str, &'static str)> {
    let processes: Vec<_> = task.init_steps().into_iter().chain(task.main_processes()).collect();
    let mounts = || processes.iter().flat_map(|process| &process.mounts);
    let is_number = |it: &str| it.parse::<u32>().is_ok();
    let users = || processes.iter().filter_map(|process| process.container.user.as_deref());
    let is_ipv6 = |probe: &Probe| matches!(probe, Probe::Http(url) if url.starts_with("http://["));
    let own_address = "on Kubernetes a probe goes to the pod's own address";
    Some(match () {
        () if task.resources.gpu.is_some_and(|gpu| !gpu.0.is_multiple_of(Milli::ONE.0)) => {
            ("resources", "Kubernetes hands out whole GPUs only")
        }
        () if task.stop_signal != Signal::default() || task.stop_scope != <_>::default() => {
            ("stop_signal", "on Kubernetes the image chooses it, and the main process gets it")
        }
        () if mounts().any(|it| matches!(it.lasts, Lifetime::Replica | Lifetime::Job)) => {
            ("mounts", "on Kubernetes a folder lasts for an `attempt`, or `forever` as a claim")
        }
        () if mounts().any(|it| it.host.as_ref().is_some_and(|path| !path.starts_with('/'))) => {
            ("mounts", "on Kubernetes `host` is an absolute path on the node")
        }
        () if users().any(|user| !user.split(':').all(is_number)) => {
            ("container", "on Kubernetes a `user` is a number")
        }
        () if task.hostnames.len() > 1 || task.hostnames.iter().any(|it| it.contains('.')) => {
            ("hostnames", "on Kubernetes a replica has one, without dots")
        }
        () if processes.iter().flat_map(|it| &it.ready).any(is_ipv6) => ("ready", own_address),
        () if task.live.iter().any(|live| is_ipv6(&live.probe)) => ("live", own_address),
        () => return None,
    })
}

/// Tells the core what the cluster's scheduler will insist on.
fn place_as(spec: &Value, placement: &mut Placement) {
    let text = |value: &Value| text(value).to_owned();
    let selector = spec["nodeSelector"].as_object().into_iter().flatten();
    placement.selector.extend(selector.map(|(label, value)| (label.clone(), text(value))));
    if let Some(node) = spec["nodeName"].as_str().filter(|it| it.parse::<Name>().is_ok()) {
        placement.selector.insert(NAME_LABEL.into(), node.into());
    }
    placement.tolerate.extend(items(&spec["tolerations"]).iter().map(tolerations::in_placement));
    let test = |requirement: &Value| {
        let is = match requirement["operator"].as_str()? {
            "In" => Relation::In,
            "NotIn" => Relation::NotIn,
            "Exists" => Relation::Present,
            "DoesNotExist" => Relation::Absent,
            "Gt" => Relation::Above,
            "Lt" => Relation::Below,
            _ => return None,
        };
        let values = items(&requirement["values"]).iter().map(text).collect();
        Some(LabelTest { label: text(&requirement["key"]), is, values })
    };
    let tests = |term: &Value| {
        items(&term["matchExpressions"])
            .iter()
            .chain(items(&term["matchFields"]))
            .filter_map(test)
            .collect()
    };
    let required = &spec["affinity"]["nodeAffinity"][crate::build::REQUIRED];
    if let terms @ [_, ..] = items(&required["nodeSelectorTerms"]) {
        placement.any_of = terms.iter().map(tests).collect();
    }
}
