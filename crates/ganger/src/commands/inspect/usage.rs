//! `ganger usage`.

use ganger_api::{Usage, UsageQuery};
use ganger_client::Client;
use ganger_spec::Name;
use jiff::Timestamp;

use crate::{
    args::past_time,
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table},
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this user's
    #[arg(long)]
    user: Option<Name>,
    /// Only in this queue
    #[arg(long)]
    queue: Option<Name>,
    /// Only what was used from this time on: 2027-03-14, 09:00, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Timestamp>,
    /// Only what was used before this time
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    until: Option<Timestamp>,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let mut all = client.usage(&UsageQuery { since: self.since, until: self.until }).await?;
        let is_wanted =
            |only: &Option<Name>, name: &Name| only.as_ref().is_none_or(|only| only == name);
        all.retain(|usage| {
            is_wanted(&self.user, &usage.user) && is_wanted(&self.queue, &usage.queue)
        });
        all.sort_by(|one, other| one.user.cmp(&other.user));
        format.print(&all, |all| table(all).to_string())?;
        Ok(Exit::SUCCESS)
    }
}

fn table(all: &[Usage]) -> Table {
    let mut table = Table::default();
    table.row([
        "USER",
        "QUEUE",
        "JOBS",
        "HOLDS",
        "RECENT",
        "ATTEMPTS",
        "CPU HOURS",
        "GPU HOURS",
        "GiB HOURS",
    ]);
    for usage in all {
        let hours = |seconds: f64| format!("{:.2}", seconds / 3600.0);
        table.row([
            usage.user.to_string(),
            usage.queue.to_string(),
            usage.live_jobs.to_string(),
            words::or_dash(words::amounts(&usage.holds)),
            format!("{:.1}%", usage.recent_share * 100.0),
            usage.attempts.to_string(),
            hours(usage.cpu_seconds),
            hours(usage.gpu_seconds),
            hours(usage.memory_byte_seconds / f64::from(1 << 30)),
        ]);
    }
    table
}
