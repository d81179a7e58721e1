//! `ganger queue`.

use ganger_api::Queue;
use ganger_client::{Client, QueueAction};
use ganger_spec::{Allow, Name, QueueSpec, Resources};

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table},
    view::words,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List queues, with their limits and what they use
    Ls,
    /// Start nothing more from a queue; what runs goes on
    Pause(QueueArg),
    /// Let a paused queue start its jobs
    Resume(QueueArg),
    /// Refuse new jobs; those that a queue has go on
    Close(QueueArg),
    /// Let a closed queue take new jobs
    Open(QueueArg),
    /// Remove a queue that has no live job and no child
    Rm(QueueArg),
}

#[derive(clap::Args)]
pub struct QueueArg {
    /// A queue's name
    queue: Name,
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let act = async |QueueArg { queue }, action| {
            let queue = client.act_on_queue(&queue, action).await?;
            format.print(&queue, |queue| format!("queue {} is {}", queue.name, state(queue)))
        };
        match self {
            Self::Ls => format.print(&client.queues().await?, |all| table(all).to_string()),
            Self::Pause(queue) => act(queue, QueueAction::Pause).await,
            Self::Resume(queue) => act(queue, QueueAction::Resume).await,
            Self::Close(queue) => act(queue, QueueAction::Close).await,
            Self::Open(queue) => act(queue, QueueAction::Open).await,
            Self::Rm(QueueArg { queue }) => {
                let removed = client.remove_queue(&queue).await?;
                format.print(&removed, |_| format!("removed queue {queue}"))
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

fn state(queue: &Queue) -> &'static str {
    match (queue.closed, queue.paused) {
        (false, false) => "open",
        (false, true) => "paused",
        (true, false) => "closed",
        (true, true) => "closed, paused",
    }
}

fn table(queues: &[Queue]) -> Table {
    let mut table = Table::default();
    table.row([
        "NAME",
        "PARENT",
        "STATE",
        "WEIGHT",
        "JOBS",
        "WAITING",
        "SHARE",
        "USED",
        "GUARANTEE",
        "CEILING",
        "FOR EACH JOB",
    ]);
    for queue in queues {
        let used = queue.used.iter().map(|(name, used)| (name, words::amount(name, *used)));
        table.row([
            queue.name.to_string(),
            words::or_dash(queue.spec.parent.as_ref()),
            state(queue).to_owned(),
            queue.spec.weight().to_string(),
            queue.jobs.to_string(),
            queue.waiting_jobs.to_string(),
            format!("{:.0}%", queue.share * 100.0),
            words::or_dash(words::pairs(used)),
            words::or_dash(limits(&queue.spec.guarantee)),
            words::or_dash(limits(&queue.spec.ceiling)),
            words::or_dash(job_limits(&queue.spec)),
        ]);
    }
    table
}

fn limits(resources: &Resources) -> Option<String> {
    let Resources { cpu, memory, gpu, named } = resources;
    let built_in = [
        cpu.map(|cpu| ("cpu", cpu.to_string())),
        gpu.map(|gpu| ("gpu", gpu.to_string())),
        memory.map(|memory| ("memory", memory.rough())),
    ];
    let named = named.iter().map(|(name, amount)| (name.as_str(), amount.to_string()));
    words::pairs(built_in.into_iter().flatten().chain(named))
}

fn job_limits(queue: &QueueSpec) -> Option<String> {
    let listed = |Allow { users, groups }: &Allow| {
        let groups = groups.iter().map(|group| format!("@{group}"));
        Vec::from_iter(users.iter().map(Name::to_string).chain(groups)).join(",")
    };
    let all = [
        queue.default_timeout.map(|timeout| ("default_timeout", timeout.to_string())),
        queue.max_timeout.map(|timeout| ("max_timeout", timeout.to_string())),
        queue.default_memory.map(|memory| ("default_memory", memory.rough())),
        queue.allow.as_ref().map(|allow| ("allow", listed(allow))),
    ];
    words::pairs(all.into_iter().flatten())
}
