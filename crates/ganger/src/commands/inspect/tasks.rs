//! `ganger tasks`.

use std::num::NonZeroUsize;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ganger_api::{Part, Replica, ReplicaState, ReplicasQuery, Stream};
use ganger_client::{Client, LARGEST_PAGE};
use ganger_spec::Name;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(value_name = "JOB")]
    target: Selection,
    /// Only this task
    task: Option<Name>,
    /// Only replicas in this state
    #[arg(long, value_parser = states())]
    state: Option<ReplicaState>,
    /// List at most this many
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,
    /// Go on from where an earlier list was cut
    #[arg(long, value_name = "CURSOR")]
    from: Option<String>,
    /// List them all
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
}

fn states() -> impl TypedValueParser<Value = ReplicaState> {
    let states = ["pending", "running", "succeeded", "failed", "skipped", "cancelled"];
    PossibleValuesParser::new(states).try_map(|word| serde_json::from_value(word.into()))
}

impl Args {
    /// Lists every replica of a range, each with its state and reason.
    pub(super) fn for_all_of(target: Selection) -> Self {
        Self { target, task: None, state: None, limit: NonZeroUsize::MAX, from: None, all: true }
    }
}

impl ClientCommand for Args {
    /// Prints page by page, since a job can have more replicas than fit in memory.
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Selection { target, range: indexes } = self.target;
        let Target { job, part: Part { task, index } } = target.narrowed_to(self.task)?;
        let job = client.job(&job).await?.id.into();
        let limit = if self.all { usize::MAX } else { self.limit.get() };
        let mut query =
            ReplicasQuery { task, index, indexes, state: self.state, from: self.from, limit: None };
        let mut listed = 0;
        loop {
            query.limit = Some(LARGEST_PAGE.min(limit - listed));
            let page = client.replicas(&job, &query).await?;
            print_page(&page.replicas, listed == 0, format)?;
            listed += page.replicas.len();
            query.from = page.next;
            if query.from.is_none() || listed >= limit {
                break;
            }
        }
        match format {
            Format::Json => out::print(if listed == 0 { "[]" } else { "]" })?,
            Format::Text if listed == 0 => out::print(view::job::replica_table(&[]))?,
            Format::Text => {}
        }
        if let Some(next) = query.from {
            out::note(format_args!("There are more: use --from {next}, or --all."));
        }
        Ok(Exit::SUCCESS)
    }
}

fn print_page(replicas: &[Replica], first: bool, format: Format) -> Result<()> {
    match format {
        _ if replicas.is_empty() => Ok(()),
        Format::Text => out::print(view::job::replica_table(replicas)),
        Format::Json => {
            // The pages join into one array, which is closed after the last.
            let mut array = serde_json::to_vec(replicas).map_err(Error::failed)?;
            array[0] = if first { b'[' } else { b',' };
            out::write(Stream::Stdout, &array[..array.len() - 1])
        }
    }
}
