//! The part of this machine that a real Slurm has allocated to this process.

use ganger_spec::{Bytes, Env};

use crate::{
    job::variables,
    values::{Mebibytes, items},
};

/// What a process in an allocation may use of its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allotment {
    pub cpus: u32,
    /// `None` if Slurm has not said, or has given all of it.
    pub memory: Option<Bytes>,
    pub gpus: u32,
}

impl Allotment {
    /// `None` outside an allocation, and in `salloc`'s shell, which may be on another machine.
    pub fn of_this_process() -> Option<Self> {
        Self::of(&variables::of_this_process())
    }

    fn of(env: &Env) -> Option<Self> {
        let text = |name: &str| env.get(&format!("SLURM_{name}"));
        let number = |name: &str| text(name)?.parse::<u32>().ok();
        text("JOB_ID")?;
        // The tasks of a step that are on one node share what it has there.
        let neighbours = text("GTIDS").filter(|_| text("STEP_ID").is_some());
        let tasks = neighbours.map_or(1, |list| items(list).count().max(1) as u32);
        let cpus = (number("CPUS_ON_NODE")? / tasks).max(1);
        let visible = env.get("CUDA_VISIBLE_DEVICES").filter(|list| *list != "NoDevFiles");
        let has_gpus =
            ["GPUS_ON_NODE", "JOB_GPUS", "STEP_GPUS"].iter().any(|name| text(name).is_some());
        let gpus = visible.filter(|_| has_gpus).map_or(0, |list| items(list).count() as u32);
        let size = |name| number(name).map(|size| Mebibytes(size.into()));
        let memory = (size("MEM_PER_NODE").map(|all| Mebibytes(all.0 / u64::from(tasks))))
            .or(size("MEM_PER_CPU").map(|each| each.times(cpus)))
            .or(size("MEM_PER_GPU").map(|each| each.times(gpus)));
        let mut allotment =
            Self { cpus, memory: memory.filter(|size| size.0 > 0).map(Mebibytes::bytes), gpus };
        // One of Ganger's own jobs has less than it says, if it was shrunk.
        let reserved = |name| env.get(variables::LINKS).and(env.get(name))?.parse::<u64>().ok();
        if let Some(real) = reserved("GANGER_CPUS") {
            allotment.cpus = cpus.min(real.max(1) as u32);
        }
        if let Some(real) = reserved("GANGER_MEMORY") {
            allotment.memory = allotment.memory.map(|said| said.min(Bytes(real)));
        }
        Some(allotment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allotment(pairs: &str) -> Option<(u32, Option<u64>, u32)> {
        let pairs = pairs.split(' ').filter_map(|pair| pair.split_once('='));
        let named = |name: &str| {
            if name.starts_with("CUDA") { name.into() } else { format!("SLURM_{name}") }
        };
        let found =
            Allotment::of(&pairs.map(|(name, value)| (named(name), value.into())).collect())?;
        Some((found.cpus, found.memory.map(|bytes| bytes.0 >> 20), found.gpus))
    }

    #[test]
    fn a_script_has_all_of_its_node_and_a_task_its_part() {
        for (variables, expected) in [
            ("JOB_ID=1 CPUS_ON_NODE=8 GTIDS=0 MEM_PER_CPU=100", Some((8, Some(800), 0))),
            ("JOB_ID=1 CPUS_ON_NODE=8 MEM_PER_NODE=0 CUDA_VISIBLE_DEVICES=0", Some((8, None, 0))),
            (
                "JOB_ID=1 CPUS_ON_NODE=8 STEP_ID=0 GTIDS=2,3 MEM_PER_NODE=100",
                Some((4, Some(50), 0)),
            ),
            (
                "JOB_ID=1 CPUS_ON_NODE=2 JOB_GPUS=2,3 CUDA_VISIBLE_DEVICES=0,1 MEM_PER_GPU=5",
                Some((2, Some(10), 2)),
            ),
            ("JOB_ID=1 JOB_CPUS_PER_NODE=8", None),
        ] {
            assert_eq!(allotment(variables), expected, "{variables}");
        }
    }
}
