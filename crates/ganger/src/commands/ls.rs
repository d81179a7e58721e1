//! `ganger ls`.

use std::num::NonZeroUsize;

use ganger_api::{Job, JobState, ListQuery};
use ganger_spec::Name;

use crate::{
    client::{Client, LARGEST_PAGE},
    error::{Exit, Result},
    view::{self, Format, Table, out, words},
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

pub async fn ls(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let Args { state, name, queue, label, limit, all } = args;
    let default = if all || format == Format::Json { usize::MAX } else { DEFAULT_ROWS };
    let limit = limit.map_or(default, NonZeroUsize::get);
    let state = (!state.is_empty()).then(|| state.join(","));
    let query = ListQuery { state, name, queue, label, ..Default::default() };

    let mut standing: Vec<_> = client.all_standing().await?.into_iter().map(|it| it.job).collect();
    standing.retain(|job| query.admits(job));
    // One more than is shown tells whether the list was cut.
    let mut jobs = newest(client, query, limit.saturating_add(1)).await?;
    let cut = jobs.len() > limit;
    jobs.truncate(limit);
    format.print(&[standing.as_slice(), &jobs].concat(), |_| {
        match (standing.len(), jobs.len()) {
            (0, _) => table(&jobs).to_string(),
            (_, 0) => view::standing::table(standing.iter()).to_string(),
            _ => format!("{}\n{}", view::standing::table(standing.iter()), table(&jobs)),
        }
    })?;
    if cut {
        out::note(format_args!("These are the newest {limit}; --all lists the rest too."));
    }
    Ok(Exit::SUCCESS)
}

async fn newest(client: &Client, mut query: ListQuery, count: usize) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    loop {
        let asked = LARGEST_PAGE.min(count - jobs.len());
        query.limit = Some(asked);
        let page = client.jobs(&query).await?;
        let exhausted = page.len() < asked;
        query.before = page.last().map(|job| job.id);
        jobs.extend(page);
        if exhausted || jobs.len() >= count {
            return Ok(jobs);
        }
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
