//! `ganger simulate`.

use std::{num::NonZeroU32, path::PathBuf};

use ganger_replay::{Figures, Policy, Trace, replay};

use crate::{
    commands::{Context, Execute},
    error::{Error, Exit, Result},
    output::Table,
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file in the Standard Workload Format, plain or gzip
    trace: PathBuf,
    /// The size of the machine
    #[arg(long, value_name = "N")]
    cpus: NonZeroU32,
    /// How to schedule
    #[arg(long, default_value = "default")]
    policy: PolicyName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PolicyName {
    /// Ganger's scheduler with its default settings
    Default,
    /// First come, first served, with EASY backfilling
    Easy,
}

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let Self { trace: path, cpus, policy } = self;
        let trace = Trace::open(&path)
            .map_err(|error| Error::Input(format!("{}: {error}", path.display())))?;
        let policy = match policy {
            PolicyName::Default => Policy::Default,
            PolicyName::Easy => Policy::Easy,
        };
        context.format.print(&replay(&trace, cpus, policy).map_err(Error::failed)?, describe)?;
        Ok(Exit::SUCCESS)
    }
}

fn describe(figures: &Figures) -> String {
    let mut table = Table::default();
    table.row(["Jobs", &figures.jobs.to_string()]);
    if figures.skipped > 0 {
        table.row(["Skipped", &format!("{} (too large, or incomplete)", figures.skipped)]);
    }
    table.row(["Mean bounded slowdown", &format!("{:.1}", figures.mean_bounded_slowdown)]);
    table.row(["Mean wait", &words::seconds(figures.mean_wait_seconds).to_string()]);
    table.row(["Longest wait", &words::seconds(figures.max_wait_seconds).to_string()]);
    table.row(["Utilization", &format!("{:.1}%", figures.utilization * 100.0)]);
    table.to_string()
}
