//! `ganger ls`.

use std::num::NonZeroUsize;

use ganger_api::{Job, JobState, ListQuery};
use ganger_client::Client;
use ganger_spec::Name;

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table, out},
    view,
    view::words,
};

const DEFAULT_ROWS: usize = 50;
const STATES: [&str; 7] =
    ["pending", "running", "suspended", "finishing", "succeeded", "failed", "cancelled"];

#[derive(clap::Args)]
pub struct Args {
    /// Only jobs in these states, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = STATES)]
    state: Vec<String>,
    /// Only jobs with this name
    #[arg(long)]
    name: Option<Name>,
    /// Only jobs in this queue
    #[arg(long)]
    queue: Option<Name>,
    /// Only jobs with this label
    #[arg(long, value_name = "NAME[=VALUE]")]
    label: Option<String>,
    /// List at most this many [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// List them all
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Self { state, name, queue, label, limit, all } = self;
        let default = if all || format == Format::Json { usize::MAX } else { DEFAULT_ROWS };
        let limit = limit.map_or(default, NonZeroUsize::get);
        let state = (!state.is_empty()).then(|| state.join(","));
        let query = ListQuery { state, name, queue, label, ..ListQuery::default() };

        let mut parents: Vec<_> =
            client.parents().await?.into_iter().map(|parent| parent.job).collect();
        parents.retain(|job| query.admits(job));
        // One more than is shown tells whether the list was cut.
        let mut jobs = client.newest_jobs(query, limit.saturating_add(1)).await?;
        let is_cut = jobs.len() > limit;
        jobs.truncate(limit);
        format.print(&[parents.as_slice(), &jobs].concat(), |_| tables(&parents, &jobs))?;
        if is_cut {
            out::note(format_args!("These are the newest {limit}; --all lists the rest too."));
        }
        Ok(Exit::SUCCESS)
    }
}

fn tables(parents: &[Job], jobs: &[Job]) -> String {
    if parents.is_empty() {
        table(jobs).to_string()
    } else if jobs.is_empty() {
        view::parent::table(parents).to_string()
    } else {
        format!("{}\n{}", view::parent::table(parents), table(jobs))
    }
}

fn table(jobs: &[Job]) -> Table {
    let mut table = Table::default();
    table.row([
        "ID",
        "NAME",
        "OWNER",
        "STATE",
        "QUEUE",
        "PRIORITY",
        "OK",
        "SUBMITTED",
        "TIME",
        "REASON",
    ]);
    for job in jobs {
        table.row([
            job.id.to_string(),
            job.name.to_string(),
            job.owner.to_string(),
            words::word(job.state),
            job.queue.to_string(),
            job.priority.to_string(),
            words::score(&job.replicas),
            words::age(job.submitted_at),
            words::or_dash(words::duration(job.started_at, job.ended_at)),
            if job.state == JobState::Succeeded { "" } else { words::reason(&job.why) }.into(),
        ]);
    }
    table
}
