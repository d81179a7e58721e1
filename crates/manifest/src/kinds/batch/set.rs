//! JobSets: a task for each child Job.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Condition, JobSpec, Name, Reference, limits};
use serde_json::{Value, json};

use super::{
    Batch, Setting,
    set_policies::{self, FailurePolicy},
};
use crate::{
    draft::{Draft, headless_service},
    identity::{dns_label, labels_and_annotations, required_dns_label},
    pod::Pod,
    read::Field,
    text::{escaped, weight},
};

/// One of `replicatedJobs`.
pub(super) struct Entry<'a> {
    pub name: &'a str,
    pub field: Field<'a>,
    pub jobs: Vec<Batch<'a>>,
    /// Another entry waits for it to be complete.
    pub is_awaited: bool,
    group: &'a str,
    replicas: u32,
}

fn key(name: &str) -> String {
    format!("jobset.sigs.k8s.io/{name}")
}

fn pods<'e, 'a>(entries: &'e mut [Entry<'a>]) -> impl Iterator<Item = &'e mut Pod<'a>> {
    entries.iter_mut().flat_map(|entry| &mut entry.jobs).map(|job| &mut job.pod)
}

pub fn job_set(mut draft: Draft) -> Option<JobSpec> {
    let spec = draft.spec.clone();
    draft.read_run_settings(&spec);
    let mut entries = entries(&spec.get("replicatedJobs").required()?)?;
    let on_failure = FailurePolicy::read(&spec.get("failurePolicy"), &entries);
    draft.job.max_restarts = Some(on_failure.max_restarts);
    let subdomain = network(&mut draft);
    let failure_policy_cost = spec.get("failurePolicy").value().map_or(0, weight);

    for entry in &mut entries {
        let template = entry.field.get("template").required()?;
        labels_and_annotations(&template.get("metadata"));
        let child = template.get("spec").required()?;
        let cost_of_each = settings_cost(&child) + failure_policy_cost;
        for index in 0..entry.replicas {
            // Each further Job would have the same errors.
            if index > 0 && child.notes().has_errors() {
                return None;
            }
            child.afford(cost_of_each)?;
            let task = format!("{}-{index}", entry.name);
            let setting = Setting {
                name: &format!("{}-{task}", draft.id.stem),
                task: Name::resembling(&task),
                namespace: draft.id.namespace(),
                is_in_set: true,
                subdomain: subdomain.as_deref(),
                on_failure: &|trigger, failure| on_failure.policy(entry.name, trigger, failure),
            };
            let mut job = Batch::read(&child, &setting)?;
            set_policies::limit_child(&mut job, &child, &setting);
            entry.jobs.push(job);
        }
    }
    label(&draft.id.stem, &mut entries)?;
    coordinator(&spec.get("coordinator"), &mut entries);
    dependencies(&spec, &mut entries);
    claims(&mut draft, &mut entries);
    draft.job.succeed_when = set_policies::success_rules(&spec.get("successPolicy"), &entries);
    draft.finish(entries.into_iter().flat_map(|entry| entry.jobs).map(|job| job.pod).collect())
}

/// What reading a Job's own settings once more costs. Its pod template is charged with its pod.
fn settings_cost(job: &Field) -> usize {
    // Lists of indexes and exit codes take several times their text once they are read.
    const GROWTH: usize = 4;
    let fields = job.value().and_then(Value::as_object).into_iter().flatten();
    fields.filter(|(key, _)| *key != "template").map(|(_, value)| GROWTH * weight(value)).sum()
}

fn entries<'a>(list: &Field<'a>) -> Option<Vec<Entry<'a>>> {
    let (mut entries, mut names, mut total) = (Vec::new(), BTreeSet::new(), 0);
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
        entries.push(Entry { name, field, jobs: Vec::new(), is_awaited: false, group, replicas });
    }
    Some(entries)
}

/// The pods' subdomain, if they have one.
fn network(draft: &mut Draft) -> Option<String> {
    let network = draft.spec.get("network");
    let subdomain = dns_label(&network.get("subdomain")).unwrap_or(&draft.id.stem).to_owned();
    let publishes_unready = network.get("publishNotReadyAddresses").flag().unwrap_or(true);
    if network.get("enableDNSHostnames").flag() == Some(false) {
        return None;
    }
    let selector = json!({key("jobset-name"): draft.id.stem});
    draft.objects.push(headless_service(&subdomain, selector, publishes_unready));
    Some(subdomain)
}

fn label(set: &str, entries: &mut [Entry]) -> Option<()> {
    // For each group, how many Jobs it has, and how many have been labelled.
    let mut groups = BTreeMap::<_, (u32, u32)>::new();
    entries.iter().for_each(|entry| groups.entry(entry.group).or_default().0 += entry.replicas);
    let total: u32 = groups.values().map(|(size, _)| size).sum();
    let mut overall = 0;
    for entry in entries {
        let (size, seen) = groups.entry(entry.group).or_default();
        for (index, job) in entry.jobs.iter_mut().enumerate() {
            let labels = [
                ("jobset-name", set.to_owned()),
                ("replicatedjob-name", entry.name.to_owned()),
                ("replicatedjob-replicas", entry.replicas.to_string()),
                ("job-index", index.to_string()),
                ("job-global-index", overall.to_string()),
                ("global-replicas", total.to_string()),
                ("group-name", entry.group.to_owned()),
                ("group-replicas", size.to_string()),
                ("job-group-index", seen.to_string()),
                ("restart-attempt", Reference::Restarts.to_string()),
            ];
            entry.field.afford(4096)?;
            labels.into_iter().for_each(|(name, it)| job.pod.label_and_annotate(&key(name), it));
            (overall, *seen) = (overall + 1, *seen + 1);
        }
    }
    Some(())
}

fn coordinator(field: &Field, entries: &mut [Entry]) -> Option<()> {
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
    pods(entries).for_each(|pod| pod.label_and_annotate(&key("coordinator"), &host));
    Some(())
}

fn dependencies(spec: &Field, entries: &mut [Entry]) -> Option<()> {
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
        let previous = earlier.iter().rposition(|other| other.replicas > 0).filter(|_| is_in_order);
        needs.extend(previous.map(|at| (at, Condition::Ready)));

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
            list.afford(128 * other.jobs.len() * entry.jobs.len())?;
            let tasks = other.jobs.iter().map(|job| &job.pod).filter(|pod| pod.replicas > 0);
            let after = tasks.map(|pod| (pod.task_name.clone(), condition));
            entry.jobs.iter_mut().for_each(|job| job.pod.task.after.extend(after.clone()));
        }
    }
    Some(())
}

/// Each claim becomes a volume that containers mount by its template's name.
fn claims(draft: &mut Draft, entries: &mut [Entry]) -> Option<()> {
    for policy in draft.spec.get("volumeClaimPolicies").items() {
        let retention = policy.get("retentionPolicy").get("whenDeleted");
        if retention.one_of(&["Delete", "Retain"]) == Some("Retain") {
            retention.warn("is ignored: the volume is removed with the job");
        }
        for template in policy.get("templates").items() {
            template.accept(&["apiVersion", "kind", "status"]);
            labels_and_annotations(&template.get("metadata"));
            let name = required_dns_label(&template.get("metadata").get("name"))?;
            let claim = format!("{name}-{}", draft.id.stem);
            draft.claim(&claim, escaped(template.get("spec").required()?.opaque_map()?));
            let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
            pods(entries).for_each(|pod| pod.add_volume(volume.clone()));
            template.afford(0)?;
        }
    }
    Some(())
}
