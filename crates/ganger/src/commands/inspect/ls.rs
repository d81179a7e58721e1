//! `ganger ls`.

use std::num::NonZeroUsize;

use ganger_api::{Job, JobState, ListQuery};
use ganger_client::Client;
use ganger_spec::Name;
use jiff::Timestamp;

use crate::{
    args::past_time,
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table, out},
    view,
    view::words,
};

const DEFAULT_ROWS: usize = 50;
/// How many unfinished jobs are listed by default beyond those rows.
const OLDER_LIVE_ROWS: usize = 1000;
const LIVE_STATES: [&str; 4] = ["pending", "running", "suspended", "finishing"];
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
    /// Only your own jobs
    #[arg(long, conflicts_with = "user")]
    mine: bool,
    /// Only this user's jobs
    #[arg(long)]
    user: Option<Name>,
    /// Only jobs that had not ended by this time: 2027-03-14, 09:00, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Timestamp>,
    /// List at most this many, unfinished ones first, or with --json the newest [default: the
    /// newest 50 and the unfinished, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// List them all
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Self { state, name, queue, label, mine, user, since, limit, all } = self;
        let default = if all || format == Format::Json { usize::MAX } else { DEFAULT_ROWS };
        let rows = limit.map_or(default, NonZeroUsize::get);
        let state = (!state.is_empty()).then(|| state.join(","));
        let owner = if mine { Some(client.identity().await?.name) } else { user };
        let query = ListQuery { state, name, queue, label, owner, since, ..ListQuery::default() };

        let mut parents: Vec<_> =
            client.parents().await?.into_iter().map(|parent| parent.job).collect();
        parents.retain(|job| query.admits(job));
        // One more than is shown tells whether the list was cut.
        let mut jobs = client.newest_jobs(query.clone(), rows.saturating_add(1)).await?;
        let is_cut = jobs.len() > rows;
        let mut hides_live = false;
        jobs.truncate(rows);
        // Programs count on `--limit` to give the newest jobs.
        if is_cut && format == Format::Text {
            let room = if limit.is_some() { count_finished(&jobs) } else { OLDER_LIVE_ROWS };
            let mut older = live_jobs_before(client, query, &jobs[rows - 1], room + 1).await?;
            hides_live = older.len() > room;
            older.truncate(room);
            if limit.is_some() {
                drop_oldest_finished(&mut jobs, older.len());
            }
            jobs.extend(older);
        }
        format.print(&[parents.as_slice(), &jobs].concat(), |_| tables(&parents, &jobs))?;
        if hides_live {
            out::note("Older jobs are left out, some of them unfinished; --all lists them too.");
        } else if is_cut && format == Format::Text {
            out::note("Older finished jobs may be left out; --all lists them too.");
        }
        Ok(Exit::SUCCESS)
    }
}

/// The newest `count` of the unfinished jobs that match the query, and are older than `last`.
async fn live_jobs_before(
    client: &Client,
    query: ListQuery,
    last: &Job,
    count: usize,
) -> Result<Vec<Job>> {
    let mut states = LIVE_STATES.to_vec();
    if let Some(asked) = &query.state {
        states.retain(|state| asked.split(',').any(|asked| asked == *state));
    }
    if states.is_empty() {
        return Ok(Vec::new());
    }
    let query = ListQuery { state: Some(states.join(",")), before: Some(last.id), ..query };
    Ok(client.newest_jobs(query, count).await?)
}

fn count_finished(jobs: &[Job]) -> usize {
    jobs.iter().filter(|job| job.state.is_final()).count()
}

fn drop_oldest_finished(jobs: &mut Vec<Job>, count: usize) {
    let kept = count_finished(jobs) - count;
    let mut seen = 0;
    jobs.retain(|job| {
        seen += usize::from(job.state.is_final());
        !job.state.is_final() || seen <= kept
    });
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
