//! `ganger usage`.

use ganger_api::Usage;
use ganger_spec::Name;

use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, Table, words},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this user's
    #[arg(long)]
    user: Option<Name>,
    /// Only in this queue
    #[arg(long)]
    queue: Option<Name>,
}

pub async fn usage(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let mut all = client.usage().await?;
    let is_wanted = |only: &Option<Name>, name: &Name| only.as_ref().is_none_or(|it| it == name);
    all.retain(|it| is_wanted(&args.user, &it.user) && is_wanted(&args.queue, &it.queue));
    all.sort_by(|one, other| one.user.cmp(&other.user));
    format.print(&all, |all| table(all).to_string()).map(|()| Exit::SUCCESS)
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
        let holds = usage.holds.iter().map(|(name, amount)| (name, words::amount(name, *amount)));
        let hours = |seconds: f64| format!("{:.2}", seconds / 3600.0);
        table.row([
            usage.user.to_string(),
            usage.queue.to_string(),
            usage.live_jobs.to_string(),
            words::or_dash(words::pairs(holds)),
            format!("{:.1}%", usage.recent_share * 100.0),
            usage.attempts.to_string(),
            hours(usage.cpu_seconds),
            hours(usage.gpu_seconds),
            hours(usage.memory_byte_seconds / f64::from(1 << 30)),
        ]);
    }
    table
}
