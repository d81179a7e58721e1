//! JobSets: a task for each child Job.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Condition, JobSpec, Name, Reference, limits};
use serde_json::{Value, json};

use super::{
    Batch, JobContext,
    set_policies::{self, FailurePolicy},
};
use crate::{
    builder::{JobBuilder, headless_service},
    finish::finish,
    identity::{dns_label, labels_and_annotations, required_dns_label},
    pod::Pod,
    read::Field,
    text::{escaped, memory_size},
};

/// An entry of `replicatedJobs`, with the Jobs that it stands for.
pub(super) struct ReplicatedJob<'a> {
    pub name: &'a str,
    pub field: Field<'a>,
    pub jobs: Vec<Batch<'a>>,
    /// Another entry waits for this one to be complete.
    pub is_awaited: bool,
    group: &'a str,
    replicas: u32,
}

fn key(name: &str) -> String {
    format!("jobset.sigs.k8s.io/{name}")
}

fn pods<'e, 'a>(entries: &'e mut [ReplicatedJob<'a>]) -> impl Iterator<Item = &'e mut Pod<'a>> {
    entries.iter_mut().flat_map(|entry| &mut entry.jobs).map(|job| &mut job.pod)
}

pub fn job_set(mut builder: JobBuilder) -> Option<JobSpec> {
    let spec = builder.spec.clone();
    builder.read_run_settings(&spec);
    let mut entries = entries(&spec.get("replicatedJobs").required()?)?;
    let on_failure = FailurePolicy::read(&spec.get("failurePolicy"), &entries);
    builder.job.max_restarts = Some(on_failure.max_restarts);
    let subdomain = network(&mut builder);
    let failure_policy_cost = spec.get("failurePolicy").value().map_or(0, memory_size);

    for entry in &mut entries {
        let template = entry.field.get("template").required()?;
        labels_and_annotations(&template.get("metadata"));
        let child = template.get("spec").required()?;
        let cost_of_each = settings_cost(&child) + failure_policy_cost;
        for index in 0..entry.replicas {
            // Each further Job would have the same errors.
            if index > 0 && child.state().has_errors() {
                return None;
            }
            child.charge(cost_of_each)?;
            let task = format!("{}-{index}", entry.name);
            let context = JobContext {
                name: &format!("{}-{task}", builder.id.base_name),
                task: Name::resembling(&task),
                namespace: builder.id.namespace(),
                is_in_set: true,
                subdomain: subdomain.as_deref(),
                on_failure: &|trigger, failure| on_failure.policy(entry.name, trigger, failure),
            };
            let mut job = Batch::read(&child, &context)?;
            set_policies::limit_child(&mut job, &child, &context);
            entry.jobs.push(job);
        }
    }
    label(&builder.id.base_name, &mut entries)?;
    coordinator(&spec.get("coordinator"), &mut entries);
    dependencies(&spec, &mut entries);
    claims(&mut builder, &mut entries);
    builder.job.succeed_when = set_policies::success_rules(&spec.get("successPolicy"), &entries);
    finish(builder, entries.into_iter().flat_map(|entry| entry.jobs).map(|job| job.pod).collect())
}

/// What reading a Job's own settings once more costs. Its pod template is charged with its pod.
fn settings_cost(job: &Field) -> usize {
    // Lists of indexes and exit codes take several times their text once they are read.
    const GROWTH: usize = 4;
    let fields = job.value().and_then(Value::as_object).into_iter().flatten();
    fields.filter(|(key, _)| *key != "template").map(|(_, value)| GROWTH * memory_size(value)).sum()
}

fn entries<'a>(list: &Field<'a>) -> Option<Vec<ReplicatedJob<'a>>> {
    let mut entries = Vec::new();
    let mut names = BTreeSet::new();
    let mut total = 0;
    for field in list.items() {
        let name = required_dns_label(&field.get("name"))?;
        if !names.insert(name) {
            return field.get("name").refuse("another entry has this name");
        }
        let replicas = field.get("replicas").count().unwrap_or(1);
        total += replicas.max(1) as usize;
        if total > limits::TASKS_UNDER_RULES {
            let most = limits::TASKS_UNDER_RULES;
            return field.get("replicas").refuse(format!("a JobSet has at most {most} Jobs"));
        }
        let group = dns_label(&field.get("groupName")).unwrap_or("default");
        entries.push(ReplicatedJob {
            name,
            field,
            jobs: Vec::new(),
            is_awaited: false,
            group,
            replicas,
        });
    }
    Some(entries)
}

/// The pods' subdomain, if they have one.
fn network(builder: &mut JobBuilder) -> Option<String> {
    let network = builder.spec.get("network");
    let subdomain =
        dns_label(&network.get("subdomain")).unwrap_or(&builder.id.base_name).to_owned();
    let publishes_unready = network.get("publishNotReadyAddresses").flag().unwrap_or(true);
    if network.get("enableDNSHostnames").flag() == Some(false) {
        return None;
    }
    let selector = json!({key("jobset-name"): builder.id.base_name});
    builder.objects.push(headless_service(&subdomain, selector, publishes_unready));
    Some(subdomain)
}

fn label(set: &str, entries: &mut [ReplicatedJob]) -> Option<()> {
    #[derive(Default)]
    struct Group {
        size: u32,
        labelled: u32,
    }
    let mut groups = BTreeMap::<_, Group>::new();
    for entry in entries.iter() {
        groups.entry(entry.group).or_default().size += entry.replicas;
    }
    let total: u32 = groups.values().map(|group| group.size).sum();
    let mut overall = 0;
    for entry in entries {
        let group = groups.entry(entry.group).or_default();
        for (index, job) in entry.jobs.iter_mut().enumerate() {
            let labels = [
                ("jobset-name", set.to_owned()),
                ("replicatedjob-name", entry.name.to_owned()),
                ("replicatedjob-replicas", entry.replicas.to_string()),
                ("job-index", index.to_string()),
                ("job-global-index", overall.to_string()),
                ("global-replicas", total.to_string()),
                ("group-name", entry.group.to_owned()),
                ("group-replicas", group.size.to_string()),
                ("job-group-index", group.labelled.to_string()),
                ("restart-attempt", Reference::Restarts.to_string()),
            ];
            entry.field.charge(4096)?;
            for (name, value) in labels {
                job.pod.label_and_annotate(&key(name), value);
            }
            overall += 1;
            group.labelled += 1;
        }
    }
    Some(())
}

fn coordinator(field: &Field, entries: &mut [ReplicatedJob]) -> Option<()> {
    let name = field.clone().present()?.get("replicatedJob");
    let [job, index] = ["jobIndex", "podIndex"].map(|key| field.get(key).count().unwrap_or(0));
    let wanted = name.required_text()?;
    let entry = entries.iter().find(|entry| entry.name == wanted);
    let entry = entry.or_else(|| name.refuse("there is no such entry of `replicatedJobs`"))?;
    let job = entry.jobs.get(job as usize);
    let job = job.or_else(|| field.get("jobIndex").refuse("the entry has no such Job"))?;
    name.require(job.is_indexed, "the coordinator's Job must be Indexed");
    field.get("podIndex").require(index < job.pod.replicas, "the Job has no such pod");
    let host = Reference::host(&job.pod.task_name, index);
    for pod in pods(entries) {
        pod.label_and_annotate(&key("coordinator"), &host);
    }
    Some(())
}

fn dependencies(spec: &Field, entries: &mut [ReplicatedJob]) -> Option<()> {
    let order = spec.get("startupPolicy").get("startupPolicyOrder");
    let is_in_order = order.one_of(&["AnyOrder", "InOrder"]) == Some("InOrder");
    let positions: BTreeMap<_, _> = entries.iter().map(|entry| entry.name).zip(0..).collect();
    for position in 0..entries.len() {
        let (earlier, [entry, ..]) = entries.split_at_mut(position) else { break };
        let list = entry.field.get("dependsOn");
        let items = list.items();
        list.require(items.len() <= 5, "has more than 5 entries");
        list.require(items.is_empty() || !is_in_order, "cannot be mixed with InOrder");
        let awaited = |item: &Field<'_>| {
            let name = item.get("name");
            let status = item.get("status").required_one_of(&["Ready", "Complete"])?;
            let wanted = name.required_text()?;
            let at = positions.get(wanted).copied().filter(|at| *at < position);
            let at =
                at.or_else(|| name.refuse("must name an earlier entry of `replicatedJobs`"))?;
            Some((at, if status == "Ready" { Condition::Ready } else { Condition::Succeeded }))
        };
        let mut needs: Vec<_> = items.iter().take(5).filter_map(awaited).collect();
        if is_in_order && let Some(previous) = earlier.iter().rposition(|other| other.replicas > 0)
        {
            needs.push((previous, Condition::Ready));
        }

        for (at, condition) in needs {
            let other = &mut earlier[at];
            other.is_awaited |= condition == Condition::Succeeded;
            let is_throttled = other.jobs.iter().any(Batch::is_throttled);
            if condition == Condition::Ready && is_throttled {
                let field = if is_in_order { &order } else { &list };
                field.error(format!(
                    "cannot wait for `{}` to be ready, as its `parallelism` is below its \
                     `completions`",
                    other.name
                ));
            }
            list.charge(128 * other.jobs.len() * entry.jobs.len())?;
            let tasks = other.jobs.iter().map(|job| &job.pod).filter(|pod| pod.replicas > 0);
            let after = tasks.map(|pod| (pod.task_name.clone(), condition));
            for job in &mut entry.jobs {
                job.pod.task.after.extend(after.clone());
            }
        }
    }
    Some(())
}

/// Each claim becomes a volume that containers mount by its template's name.
fn claims(builder: &mut JobBuilder, entries: &mut [ReplicatedJob]) -> Option<()> {
    for policy in builder.spec.get("volumeClaimPolicies").items() {
        let retention = policy.get("retentionPolicy").get("whenDeleted");
        if retention.one_of(&["Delete", "Retain"]) == Some("Retain") {
            retention.warn("is ignored: the volume is removed with the job");
        }
        for template in policy.get("templates").items() {
            template.accept(&["apiVersion", "kind", "status"]);
            labels_and_annotations(&template.get("metadata"));
            let name = required_dns_label(&template.get("metadata").get("name"))?;
            let claim = format!("{name}-{}", builder.id.base_name);
            builder.claim(&claim, escaped(template.get("spec").required()?.opaque_map()?));
            let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
            for pod in pods(entries) {
                pod.add_volume(volume.clone());
            }
            template.charge(0)?;
        }
    }
    Some(())
}
