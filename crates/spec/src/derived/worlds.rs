//! Which tasks of a job train together, and in what order their ranks are numbered.

use std::collections::BTreeMap;

use crate::{Framework, JobSpec, Name, Role, TaskSpec};

/// Tasks with these names come first among the ranks.
const FIRST_RANKS: [&str; 2] = ["master", "chief"];
pub(super) const TENSORFLOW_ROLES: [&str; 5] = ["chief", "master", "worker", "ps", "evaluator"];

/// Tasks that train together under one framework. There is at least one.
pub(crate) struct World {
    pub framework: Framework,
    /// Each task with its number of replicas, in the order of their ranks.
    pub tasks: Vec<(Name, u32)>,
}

impl World {
    /// How many ranks the world has.
    pub fn size(&self) -> u32 {
        self.tasks.iter().fold(0, |sum, (_, replicas)| sum.saturating_add(*replicas))
    }

    /// The task that has rank 0.
    pub fn first_task(&self) -> &Name {
        &self.tasks[0].0
    }
}

/// The name of the port at which the ranks of a world meet.
pub(crate) fn rendezvous_port() -> Name {
    Name::resembling("rendezvous")
}

impl JobSpec {
    /// The job's worlds. Tasks of one framework that wait for the same things are one world, but
    /// each MPI task is a world of its own.
    pub(crate) fn worlds(&self) -> Vec<World> {
        let mut mains = self.tasks.values().filter(|task| task.role() == Role::Main);
        let has_one_main = mains.nth(1).is_none();
        let mut worlds = BTreeMap::new();
        for (name, task) in &self.tasks {
            let is_rank = task.role() == Role::Main
                && !task.is_swept()
                && (has_one_main || looks_like_ranks(name, task));
            let inherited = if is_rank { self.framework } else { None };
            let Some(framework) = task.framework.or(inherited) else { continue };
            let apart = (framework == Framework::Mpi).then_some(name);
            let world = worlds
                .entry((framework as u8, apart, &task.after, &task.after_any))
                .or_insert(World { framework, tasks: Vec::new() });
            world.tasks.push((name.clone(), task.replicas.unwrap_or(1)));
        }
        let mut worlds: Vec<_> = worlds.into_values().collect();
        for world in &mut worlds {
            world.tasks.sort_by_key(|(name, _)| !FIRST_RANKS.contains(&name.as_str()));
        }
        worlds
    }
}

/// Whether the job's `framework` is meant for this task, among several.
fn looks_like_ranks(name: &Name, task: &TaskSpec) -> bool {
    TENSORFLOW_ROLES.contains(&name.as_str()) || task.replicas.is_some() || task.gang.is_some()
}
