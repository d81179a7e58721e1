//! Scaling a job's requests down, so that one made for a cluster can be tried on one machine.

use std::collections::BTreeMap;

use crate::{Bytes, JobSpec, MemoryLimit, Milli, Name, Resources, TaskSpec};

impl JobSpec {
    /// Makes all that may have to run at once fit into `room` on a node with `labels`. Memory
    /// limits stay as they were. Returns what changed, in words.
    pub fn shrink_to(
        &mut self,
        room: &Resources,
        labels: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let asked = self.asked_at_once();
        let shortages = shortages(&asked, room);
        let mut changes = Vec::new();
        for Shortage { resource, had, asked } in &shortages {
            let asked = in_words(resource, *asked);
            changes.push(format!("{resource} from {asked} to {}", in_words(resource, *had)));
        }
        let mut has_dropped_placement = false;
        for task in self.tasks.values_mut() {
            for shortage in &shortages {
                shortage.scale_down(task);
            }
            let before = task.placement.clone();
            task.placement.selector.retain(|label, value| labels.get(label) == Some(value));
            task.placement.any_of.clear();
            task.placement.one_per_node = false;
            task.placement.spread_by = None;
            has_dropped_placement |= task.placement != before;
        }
        if has_dropped_placement {
            changes.push("placement dropped".to_owned());
        }
        changes
    }

    /// Why the job could never run on a lone node with this `room` and these `labels`, in words.
    /// The scheduler, which also adds defaults, may find more.
    pub fn misfit(&self, room: &Resources, labels: &BTreeMap<String, String>) -> Option<String> {
        let mut gangs = BTreeMap::<&Name, Resources>::new();
        for (name, task) in &self.tasks {
            for (label, value) in &task.placement.selector {
                if labels.get(label) != Some(value) {
                    return Some(format!("the task {name} needs the label {label}={value}"));
                }
            }
            if let Some(lack) = lack(&task.resources, room) {
                return Some(format!("the task {name} needs {lack}"));
            }
            if let Some(gang) = &task.gang {
                let together = gangs.entry(gang.name.as_ref().unwrap_or(name)).or_default();
                let members = gang.min.map_or(task.replica_count(), u64::from);
                *together = together.clone().plus(&task.resources, members);
            }
        }
        gangs.values().find_map(|asked| Some(format!("its gang needs {}", lack(asked, room)?)))
    }

    /// The resources of all replicas that may have to run at once. The replicas of a plain array
    /// take turns, unless it states a `parallelism`.
    fn asked_at_once(&self) -> Resources {
        let helpers = self.awaited_alongside();
        let mut asked = Resources::default();
        for (name, task) in &self.tasks {
            let has_peers = task.gang.is_some()
                || task.sidecar
                || task.framework.or(self.framework).is_some()
                || task.hosts_for.is_some()
                || !(task.hostnames.is_empty() && task.ports.is_empty())
                || helpers.contains(name);
            let most = task.parallelism.unwrap_or(if has_peers { u32::MAX } else { 1 });
            asked = asked.plus(&task.resources, task.replica_count().min(most.into()));
        }
        asked
    }
}

/// A resource of which more is asked than there is, in the units of [`Resources::amounts`].
struct Shortage<'a> {
    resource: &'a str,
    had: u64,
    asked: u64,
}

impl Shortage<'_> {
    /// Scales what the task asks of the resource by the ratio of what there is to what is asked.
    fn scale_down(&self, task: &mut TaskSpec) {
        let scale = |amount: u64| {
            (u128::from(amount) * u128::from(self.had) / u128::from(self.asked)) as u64
        };
        let limit = task.memory_limit();
        let own = &mut task.resources;
        match self.resource {
            "cpu" => own.cpu = own.cpu.map(|cpu| Milli(scale(cpu.0))),
            "gpu" => own.gpu = own.gpu.map(|gpu| share_of_gpus(scale(gpu.0))),
            "memory" => {
                if let Some(memory) = own.memory {
                    let scaled = Bytes(scale(memory.0));
                    own.memory = (scaled >= Bytes::MIB).then_some(scaled);
                    task.memory_limit = Some(MemoryLimit(limit));
                }
            }
            name => {
                if let Some(amount) = own.named.get_mut(name) {
                    amount.0 = scale(amount.0);
                }
            }
        }
    }
}

fn shortages<'a>(asked: &'a Resources, room: &Resources) -> Vec<Shortage<'a>> {
    let room: BTreeMap<_, _> = room.amounts().collect();
    let mut shortages = Vec::new();
    for (resource, asked) in asked.amounts() {
        let had = room.get(resource).copied().unwrap_or(0);
        if asked > had {
            shortages.push(Shortage { resource, had, asked });
        }
    }
    shortages
}

/// The first resource of which there is too little, in words.
fn lack(asked: &Resources, room: &Resources) -> Option<String> {
    let Shortage { resource, had, asked } = shortages(asked, room).into_iter().next()?;
    let asked = in_words(resource, asked);
    Some(format!("{asked} {resource}, and there is {}", in_words(resource, had)))
}

fn in_words(resource: &str, amount: u64) -> String {
    if resource == "memory" { Bytes(amount).rough() } else { Milli(amount).to_string() }
}

/// Rounds down to whole devices, or to a half, a quarter and so on, which pack without gaps.
fn share_of_gpus(most: u64) -> Milli {
    let mut shares = (0..10).map(|halvings| Milli::ONE.0 >> halvings);
    let share = shares.find(|share| *share <= most).unwrap_or(0);
    Milli(share.max(most / Milli::ONE.0 * Milli::ONE.0))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::validate;

    #[test]
    fn what_runs_together_is_scaled_to_fit_and_keeps_its_memory_limit() {
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {
            "ranks": {"run": "x", "replicas": 3, "gang": {}, "placement": {"selector": {"a": "b"}},
                      "resources": {"cpu": 4, "memory": "8Gi", "gpu": 2, "rdma": 1}},
            "array": {"run": "x", "replicas": 100, "resources": {"cpu": 4}},
        }}))
        .unwrap();
        let room = from_value(json!({"cpu": 2, "memory": "12Gi", "gpu": 1})).unwrap();
        assert_eq!(job.shrink_to(&room, &BTreeMap::new()).len(), 5);
        let ranks = json!({"cpu": "0.5", "memory": "4Gi", "gpu": "0.25", "rdma": "0"});
        assert_eq!(json!(job.tasks["ranks"].resources), ranks);
        assert_eq!(json!(job.tasks["ranks"].memory_limit), "8Gi");
        assert_eq!(json!(job.tasks["array"].resources), json!({"cpu": "0.5"}));
        assert_eq!(validate(&job), []);
        assert_eq!(job.shrink_to(&room, &BTreeMap::new()), [""; 0]);
    }

    #[test]
    fn as_many_replicas_as_parallelism_names_fit_together() {
        let task = json!({"run": "x", "replicas": 9, "parallelism": 4, "resources": {"cpu": 8}});
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {"t": task}})).unwrap();
        job.shrink_to(&from_value(json!({"cpu": 2})).unwrap(), &BTreeMap::new());
        assert_eq!(json!(job.tasks[0].resources), json!({"cpu": "0.5"}));
    }
}
