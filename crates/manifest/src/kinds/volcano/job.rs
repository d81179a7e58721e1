//! Volcano's Job.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Condition, JobSpec, Name, Reference, SuccessRule, limits};
use serde_json::json;

use super::{order::in_order, plugins, policies};
use crate::{
    builder::JobBuilder,
    finish::finish,
    identity::dns_label,
    pod::{Containers, Minimums, Pod},
    read::Field,
    text::escaped,
};

/// A job's annotations that its pods get too.
const HANDED_DOWN: [&str; 5] =
    ["preemptable", "cooldown-time", "revocable-zone", "jdb-min-available", "jdb-max-unavailable"];

pub fn job(mut builder: JobBuilder) -> Option<JobSpec> {
    let spec = builder.spec.clone();
    job_settings(&mut builder);
    let list = spec.get("tasks").required()?;
    let fields = list.items();
    list.require(!fields.is_empty(), "needs at least one task");
    let pods = fields.iter().enumerate().map(|(position, field)| pod(field, position, &builder));
    let mut pods = pods.collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>()?;
    let total: u64 = pods.iter().map(|pod| u64::from(pod.replicas)).sum();
    if total > limits::REPLICAS {
        let most = limits::REPLICAS;
        return list.refuse(format!("{total} replicas are more than the limit of {most}"));
    }
    builder.is_resizable =
        builder.catalog.context.for_operator && total <= limits::REPLICAS_RESTARTABLE;
    let total = total as u32;

    let minimums: Vec<_> =
        fields.iter().zip(&mut pods).map(|(task, pod)| minimum(task, pod)).collect();
    dependencies(&fields, &mut pods, &minimums);
    let least = job_minimum(&spec.get("minAvailable"), &minimums, total);
    precedences(&mut builder, &mut pods);
    gangs(&mut pods, least, &minimums);
    let shared = policies::read(&spec.get("policies"));
    for (field, pod) in fields.iter().zip(&mut pods) {
        if let Some(rule) = policies::apply(field, &shared, pod) {
            builder.job.succeed_when.push(rule);
        }
    }
    let enough = spec.get("minSuccess");
    if let Some(count) = enough.count_from(1) {
        let can_be_met = count <= total || total == 0;
        enough.require(can_be_met, "is more than the job's replicas, so it can never be met");
        builder.job.succeed_when.push(SuccessRule { count: Some(count), ..SuccessRule::default() });
    }
    if builder.job.succeed_when.is_empty() && least < total {
        builder.job.succeed_when.push(enough_at_the_end(&pods, least, &minimums));
    }
    volumes(&mut builder, &mut pods);
    plugins::configure(&mut builder, &mut pods, total);
    finish(builder, pods)
}

fn job_settings(builder: &mut JobBuilder) {
    let spec = builder.spec.clone();
    let queue = spec.get("queue");
    queue.require(queue.text() != Some("root"), "`root` takes no jobs");
    builder.set_queue(&queue);
    builder.set_priority(&spec.get("priorityClassName"));
    builder.job.ttl = spec.get("ttlSecondsAfterFinished").seconds_from(0);
    builder.job.max_restarts = Some(policies::max_retry(&spec) - 1);
    spec.get("schedulerName").string();
    // Upstream stores this field and never reads it.
    spec.get("runningEstimate").string();
    spec.get("networkTopology").ignore("is ignored: Ganger knows no network tiers");
}

fn pod<'a>(task: &Field<'a>, position: usize, builder: &JobBuilder) -> Option<Pod<'a>> {
    let name = dns_label(&task.get("name")).map_or(format!("default{position}"), str::to_owned);
    let replicas = task.get("replicas");
    if !replicas.is_present() {
        replicas.warn("is 0 when left out, so the task does not run");
    }
    let topology = task.get("topologyPolicy");
    let policies = ["none", "best-effort", "restricted", "single-numa-node"];
    if topology.one_of(&policies).is_some_and(|policy| policy != "none") {
        topology.warn("is ignored: Ganger hands out no particular cores");
    }

    let job = &builder.id.base_name;
    let pod_name = format!("{job}-{name}-{}", Reference::INDEX);
    let count = replicas.count().unwrap_or(0);
    let mut pod = Pod::new(name.parse().ok()?, count, &pod_name, &task.get("template"))?;
    pod.check_length(&pod_name, &task.get("name"));
    pod.label_and_annotate("volcano.sh/job-name", job);
    pod.label_and_annotate("volcano.sh/queue-name", builder.job.queue());
    pod.label_and_annotate("volcano.sh/task-spec", &name);
    pod.label_and_annotate("volcano.sh/task-index", Reference::INDEX);
    pod.label("volcano.sh/job-namespace", builder.id.namespace());
    pod.annotate("volcano.sh/job-version", Reference::Restarts);
    pod.annotate("volcano.sh/job-retry-count", Reference::Restarts);
    pod.annotate("volcano.sh/template-uid", format!("{job}-{name}"));
    pod.annotate("scheduling.k8s.io/group-name", format!("{job}-{}", Reference::Job));
    for key in HANDED_DOWN.map(|key| format!("volcano.sh/{key}")) {
        if let Some(value) = builder.id.annotations.get(&key) {
            task.charge(value.len())?;
            pod.annotate(&key, Reference::escape(value));
        }
    }
    if pod.template.get("spec").get("hostNetwork").is_true() {
        pod.set_default("dnsPolicy", "ClusterFirstWithHostNet");
    }
    Some(pod)
}

/// The task's own `minAvailable`, which its partitions may give.
fn minimum(task: &Field, pod: &mut Pod) -> u32 {
    let mut default = pod.replicas;
    if let Some(policy) = task.get("partitionPolicy").present() {
        let count =
            |key| policy.get(key).required().and_then(|field| field.count_from(1)).unwrap_or(1);
        let partitions = count("totalPartitions");
        let size = count("partitionSize");
        let is_whole = partitions.checked_mul(size) == Some(pod.replicas);
        policy.require(is_whole, "`totalPartitions` times `partitionSize` must equal `replicas`");
        if let Some(least @ 1..) = policy.get("minPartitions").int(0..=partitions) {
            default = least.saturating_mul(size).min(pod.replicas);
        }
        policy.get("networkTopology").ignore("is ignored: Ganger knows no network tiers");
        pod.task.partition_size = Some(size);
    }
    let field = task.get("minAvailable");
    let least = field.count().unwrap_or(default);
    field.require(least <= pod.replicas, "is more than the task's `replicas`");
    least.min(pod.replicas)
}

fn dependencies(fields: &[Field], pods: &mut [Pod], minimums: &[u32]) {
    let mut tasks = BTreeMap::<Name, usize>::new();
    for (position, (field, pod)) in fields.iter().zip(&*pods).enumerate() {
        let is_new = tasks.insert(pod.task_name.clone(), position).is_none();
        field.get("name").require(is_new, "another task has this name");
    }
    let mut needs = vec![Vec::new(); pods.len()];
    for ((field, pod), needs) in fields.iter().zip(&mut *pods).zip(&mut needs) {
        let depends_on = field.get("dependsOn");
        let is_any = depends_on.get("iteration").text() == Some("any");
        let mut after = BTreeMap::new();
        let mut has_one_ready = false;
        for (name, field) in depends_on.get("name").texts() {
            let Some((name, &position)) = tasks.get_key_value(name) else {
                field.error(format!("there is no task {name:?}"));
                continue;
            };
            needs.push(position);
            // A task that needs no replica is ready from the start.
            if minimums[position] == 0 {
                has_one_ready = true;
                continue;
            }
            after.insert(name.clone(), Condition::Ready);
        }
        if !is_any {
            pod.task.after = after;
        } else if !has_one_ready {
            pod.task.after_any = after;
        }
    }
    for &position in needs.iter().flatten() {
        let pod = &mut pods[position];
        pod.task.min_ready =
            Some(minimums[position]).filter(|least| (1..pod.replicas).contains(least));
    }
    if let Err(position) = in_order(&needs) {
        fields[position].get("dependsOn").error("leads to tasks that wait for each other");
    }
}

/// The job's `minAvailable`, which by default is the sum of its tasks'.
fn job_minimum(field: &Field, own: &[u32], replicas: u32) -> u32 {
    let least = field.count().filter(|count| *count > 0).unwrap_or(own.iter().sum());
    field.require(least <= replicas, "is more than the job's replicas");
    least
}

/// Upstream holds tasks to their own minimums only if the job's covers them all.
fn own_minimums_hold(least: u32, own: &[u32]) -> bool {
    least >= own.iter().sum()
}

/// Ranks the tasks by their pods' classes. A pod that names none has the job's.
fn precedences(builder: &mut JobBuilder, pods: &mut [Pod]) {
    let of_job = builder.job.priority.or(builder.catalog.default_priority()).unwrap_or(0);
    let mut values = Vec::new();
    for pod in pods.iter_mut() {
        pod.has_own_priority = true;
        let class = pod.template.get("spec").get("priorityClassName");
        values.push(builder.use_class(&class).unwrap_or(of_job));
    }
    if values.iter().any(|value| *value != values[0]) {
        for (pod, value) in pods.iter_mut().zip(values) {
            pod.task.precedence = value;
        }
    }
}

/// Shares the job's minimum out among its tasks, the highest precedence first.
fn gangs(pods: &mut [Pod], least: u32, own: &[u32]) {
    let mut minimums = Minimums::new(least, pods.len());
    if own_minimums_hold(least, own) {
        minimums.fill(|at| own[at]);
    }
    let rank = |pod: &Pod| (!pod.waits(), pod.task.precedence);
    for next in BTreeSet::from_iter(pods.iter().map(rank)).into_iter().rev() {
        let only = |at: usize, cap: u32| if rank(&pods[at]) == next { cap } else { 0 };
        minimums.fill(|at| only(at, own[at].min(1)));
        minimums.fill(|at| only(at, own[at]));
        minimums.fill(|at| only(at, pods[at].replicas));
    }
    minimums.apply(pods);
}

/// Once all pods have ended, upstream takes `minAvailable` successes for enough.
fn enough_at_the_end(pods: &[Pod], least: u32, own: &[u32]) -> SuccessRule {
    let mut rule = SuccessRule { count: Some(least), at_end: true, ..SuccessRule::default() };
    if own_minimums_hold(least, own) {
        let needed = pods.iter().zip(own).filter(|(_, own)| **own > 0);
        rule.at_least = needed.map(|(pod, own)| (pod.task_name.clone(), *own)).collect();
    }
    rule
}

fn volumes(builder: &mut JobBuilder, pods: &mut [Pod]) {
    let list = builder.spec.get("volumes");
    let volumes = list.items();
    list.require(volumes.len() <= limits::LIST, "has more volumes than a container can mount");
    let mut paths = Vec::new();
    for (position, volume) in volumes.iter().enumerate().take(limits::LIST) {
        let field = volume.get("mountPath");
        let Some(path) = field.required_text() else { continue };
        field.require(!path.contains(':'), "cannot hold `:`");
        if paths.contains(&path) {
            field.error("another volume is mounted here");
            continue;
        }
        paths.push(path);
        let existing = volume.get("volumeClaimName");
        let new = volume.get("volumeClaim");
        let claim = match (existing.text(), new.value()) {
            (Some(name), None) => Reference::escape(name),
            (None, Some(claim)) if claim.is_object() => {
                let name = format!("{}-pvc-{}-{position}", builder.id.base_name, Reference::Job);
                builder.claim(&name, escaped(claim));
                name
            }
            _ => {
                volume.error("needs exactly one of `volumeClaimName` and the map `volumeClaim`");
                continue;
            }
        };
        let name = format!("job-volume-{position}");
        let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
        let mount = json!({"mountPath": Reference::escape(path)});
        for pod in pods.iter_mut() {
            pod.mount(Containers::Ordinary, volume.clone(), mount.clone());
        }
    }
}
