//! Scaling a job's requests down, so that one made for a cluster can be tried on one machine.

use std::collections::BTreeMap;

use crate::{Bytes, JobSpec, MemoryLimit, Milli, Name, Resources, TaskSpec};

impl JobSpec {
    /// Makes all that may have to run at once fit into `room` on a node with `labels`. Memory
    /// limits stay as they were. Returns what it changed, in words.
    pub fn shrink_to(
        &mut self,
        room: &Resources,
        labels: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let copies = self.copies_at_once();
        let tasks = self.tasks.values().zip(&copies);
        let asked = tasks
            .fold(Resources::default(), |sum, (task, copies)| sum.plus(&task.resources, *copies));
        let milli = |it: Option<Milli>| it.unwrap_or_default().0;
        let cpu = Ratio::of(milli(room.cpu), milli(asked.cpu));
        let gpu = Ratio::of(milli(room.gpu), milli(asked.gpu));
        let memory =
            Ratio::of(room.memory.unwrap_or_default().0, asked.memory.unwrap_or_default().0);
        let named = asked.named.iter().filter_map(|(name, asked)| {
            Some((name, Ratio::of(milli(room.named.get(name).copied()), asked.0)?))
        });
        let named: BTreeMap<&Name, Ratio> = named.collect();

        let mut changes = Vec::new();
        changes.extend(cpu.map(|it| format!("cpu from {} to {}", Milli(it.asked), Milli(it.had))));
        changes.extend(memory.map(|Ratio { had, asked }| {
            format!("memory from {} to {}", Bytes(asked).rough(), Bytes(had).rough())
        }));
        changes.extend(gpu.map(|it| format!("gpu from {} to {}", Milli(it.asked), Milli(it.had))));
        changes.extend(named.iter().map(|(name, Ratio { had, asked })| {
            format!("{name} from {} to {}", Milli(*asked), Milli(*had))
        }));
        let mut is_placed_freely = false;
        for task in self.tasks.values_mut() {
            let limit = task.memory_limit();
            let own = &mut task.resources;
            own.cpu = own.cpu.map(|own| Milli(cpu.map_or(own.0, |it| it.scale(own.0))));
            own.gpu = own.gpu.map(|own| gpu.map_or(own, |it| share_of_gpus(it.scale(own.0))));
            for (name, own) in &mut own.named {
                own.0 = named.get(name).map_or(own.0, |it| it.scale(own.0));
            }
            if let Some((ratio, asked)) = memory.zip(own.memory) {
                own.memory = Some(Bytes(ratio.scale(asked.0))).filter(|it| *it >= Bytes::MIB);
                task.memory_limit = Some(MemoryLimit(limit));
            }
            let before = task.placement.clone();
            task.placement.selector.retain(|label, value| labels.get(label) == Some(value));
            task.placement.any_of.clear();
            (task.placement.one_per_node, task.placement.spread_by) = (false, None);
            is_placed_freely |= task.placement != before;
        }
        changes.extend(is_placed_freely.then(|| "placement dropped".to_owned()));
        changes
    }

    /// What it states that could never be met on a lone node with this `room` and these `labels`,
    /// in words. The scheduler, which also adds defaults, may find more.
    pub fn misfit(&self, room: &Resources, labels: &BTreeMap<String, String>) -> Option<String> {
        let mut gangs = BTreeMap::<&Name, Resources>::new();
        for (name, task) in &self.tasks {
            let mut selector = task.placement.selector.iter();
            if let Some((label, value)) =
                selector.find(|(it, value)| labels.get(*it) != Some(value))
            {
                return Some(format!("the task {name} needs the label {label}={value}"));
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

    /// For each task. The replicas of a plain array take turns, unless it states a `parallelism`.
    fn copies_at_once(&self) -> Vec<u64> {
        let servers = self.awaited_alongside();
        let copies = |(name, task): (&Name, &TaskSpec)| {
            let has_peers = task.gang.is_some()
                || task.sidecar
                || task.framework.or(self.framework).is_some()
                || task.hosts_for.is_some()
                || !(task.hostnames.is_empty() && task.ports.is_empty())
                || servers.contains(name);
            let most = task.parallelism.unwrap_or(if has_peers { u32::MAX } else { 1 });
            task.replica_count().min(most.into())
        };
        self.tasks.iter().map(copies).collect()
    }
}

/// The first resource of which there is too little, in words.
fn lack(asked: &Resources, room: &Resources) -> Option<String> {
    let room: BTreeMap<_, _> = room.amounts().collect();
    asked.amounts().find_map(|(name, asked)| {
        let Ratio { had, asked } = Ratio::of(room.get(name).copied().unwrap_or(0), asked)?;
        let [asked, had] = [asked, had].map(|amount| match name {
            "memory" => Bytes(amount).rough().to_string(),
            _ => Milli(amount).to_string(),
        });
        Some(format!("{asked} {name}, and there is {had}"))
    })
}

#[derive(Clone, Copy)]
struct Ratio {
    had: u64,
    asked: u64,
}

impl Ratio {
    /// `None` if there is enough.
    fn of(had: u64, asked: u64) -> Option<Self> {
        (asked > had).then_some(Self { had, asked })
    }

    fn scale(self, amount: u64) -> u64 {
        (u128::from(amount) * u128::from(self.had) / u128::from(self.asked)) as u64
    }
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

    use crate::{JobSpec, validate};

    #[test]
    fn what_runs_together_is_scaled_to_fit_and_keeps_its_memory_limit() {
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {
            "ranks": {"run": "x", "replicas": 3, "gang": {}, "placement": {"selector": {"a": "b"}},
                      "resources": {"cpu": 4, "memory": "8Gi", "gpu": 2, "rdma": 1}},
            "array": {"run": "x", "replicas": 100, "resources": {"cpu": 4}},
        }}))
        .unwrap();
        let room = from_value(json!({"cpu": 2, "memory": "12Gi", "gpu": 1})).unwrap();
        assert_eq!(job.shrink_to(&room, &<_>::default()).len(), 5);
        let ranks = json!({"cpu": "0.5", "memory": "4Gi", "gpu": "0.25", "rdma": "0"});
        assert_eq!(json!(job.tasks["ranks"].resources), ranks);
        assert_eq!(json!(job.tasks["ranks"].memory_limit), "8Gi");
        assert_eq!(json!(job.tasks["array"].resources), json!({"cpu": "0.5"}));
        assert_eq!(validate(&job), []);
        assert_eq!(job.shrink_to(&room, &<_>::default()), [""; 0]);
    }

    #[test]
    fn as_many_replicas_as_parallelism_names_fit_together() {
        let task = json!({"run": "x", "replicas": 9, "parallelism": 4, "resources": {"cpu": 8}});
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {"t": task}})).unwrap();
        job.shrink_to(&from_value(json!({"cpu": 2})).unwrap(), &<_>::default());
        assert_eq!(json!(job.tasks[0].resources), json!({"cpu": "0.5"}));
    }
}
