//! What this machine offers, and whether a job can ever run on it.

use ganger_api::Queue;
use ganger_client::Client;
use ganger_spec::{Milli, Name, Resources};

use crate::{
    error::{Error, Result, verdict},
    job::Layout,
};

/// The machine's resources and queues.
#[derive(Debug, Clone, Default)]
pub struct Site {
    pub room: Resources,
    /// The queues that take jobs. It may be left empty for a job that names no partition.
    pub queues: Vec<Name>,
}

/// A queue that has children takes none.
pub fn takes_jobs(queue: &Queue, all: &[Queue]) -> bool {
    !all.iter().any(|other| other.spec.parent.as_ref() == Some(&queue.name))
}

impl Site {
    pub async fn ask(client: &Client, needs_queues: bool) -> Result<Self> {
        if !client.runs_tasks_here() {
            return Err(Error::failed(format!(
                "Slurm's jobs need a server that runs them on this machine, unlike the one {}",
                client.place()
            )));
        }
        let room = client.nodes().await?.first().map(|node| node.room()).unwrap_or_default();
        let mut queues = Vec::new();
        if needs_queues {
            let all = client.queues().await?;
            let leaves = all.iter().filter(|queue| takes_jobs(queue, &all));
            queues = leaves.map(|queue| queue.name.clone()).collect();
        }
        Ok(Self { room, queues })
    }

    /// The first partition of a list that is a queue.
    pub(crate) fn queue_for(&self, partitions: &str) -> Option<Name> {
        let find = |name: &str| self.queues.iter().find(|queue| queue.as_str() == name).cloned();
        partitions.split(',').find_map(find)
    }

    /// Refuses a job that is too large for the machine, as Slurm would.
    pub(crate) fn check_fit(&self, layout: &Layout, asked: &Resources) -> Result<()> {
        let room = &self.room;
        let lacks =
            |asked: Option<Milli>, had: Option<Milli>| asked > Some(had.unwrap_or_default());
        let amount = |amount: Option<Milli>| amount.unwrap_or_default();
        let (verdict, lack) = if layout.nodes() > 1 {
            (verdict::NODE_COUNT, format!("{} nodes, and there is one", layout.nodes()))
        } else if lacks(asked.cpu, room.cpu) {
            let (asked, had) = (amount(asked.cpu), amount(room.cpu));
            (verdict::TOO_MANY_CPUS, format!("{asked} CPUs, and there are {had}"))
        } else if lacks(asked.gpu, room.gpu) {
            let (asked, had) = (amount(asked.gpu), amount(room.gpu));
            (verdict::NO_SUCH_NODE, format!("{asked} GPUs, and there are {had}"))
        } else if asked.memory > room.memory {
            let [asked, had] = [asked, room].map(|all| all.memory.unwrap_or_default().rough());
            (verdict::NO_SUCH_NODE, format!("{asked} of memory, and there is {had}"))
        } else {
            return Ok(());
        };
        let cause = format!(
            "the job needs {lack}; `ganger run --shrink SCRIPT` fits a script to this machine"
        );
        Err(Error::refused(verdict, cause))
    }
}
