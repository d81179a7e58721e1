//! Measures Ganger beside its peers. `docs/benchmarks.md` gives the method and the figures.
//!
//! The parts, from the bottom up: `command` runs programs, `processes` reads `/proc`, `race` times
//! contenders in turn, and `target` judges a figure. `launch` builds Ganger and leaves the network,
//! `ganger` and `peers` drive the contenders, and `history` fills a store. `measures` uses them
//! all.

mod command;
mod ganger;
mod history;
mod launch;
mod measures;
mod peers;
mod processes;
mod race;
mod target;

use std::{
    env,
    num::{NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::{
    ganger::Ganger,
    measures::{backlog, growth, load, memory, parts, slurm, speed},
    target::Finding,
};

/// How many tasks every contender runs at once.
const CONCURRENCY: &str = "2";
const TASK: &str = "/bin/true";

/// Measures Ganger beside its peers, and against its targets.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all of them]
    measures: Vec<Measure>,
    /// The binary to measure [default: a release build of this checkout]
    #[arg(long, value_name = "PATH")]
    ganger: Option<PathBuf>,
    /// Where to keep state, which should be on a real disk [default: beside this program]
    #[arg(long, value_name = "FOLDER")]
    scratch: Option<PathBuf>,
    /// How often each contender runs
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// The size of the array
    #[arg(long, default_value = "10000")]
    replicas: NonZeroU32,
    /// How many jobs have finished, how many replicas are queued, and how many are run in a row
    #[arg(long, default_value = "1000000")]
    many: NonZeroU32,
    /// How many separate jobs are queued
    #[arg(long, default_value = "100000", value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    jobs: u32,
    /// This process already has its own network namespace.
    #[arg(long, hide = true)]
    isolated: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    /// The rate at which an array of empty tasks runs
    Array,
    /// The time from submitting one job to the return of its wait
    Job,
    /// Where the time of one job goes
    Parts,
    /// The time for each link in a chain of dependent tasks
    Chain,
    /// One job, `ls` and start-up, with many finished jobs
    History,
    /// One job, while many replicas are queued and a thousand tasks sleep
    Crowd,
    /// The time for ten times the replicas, named tasks, jobs and log bytes
    Growth,
    /// Memory when idle, and with many replicas queued
    Memory,
    /// Memory while many replicas run to their end
    Endurance,
    /// The time for each job, while many wait that all ask for different amounts of memory
    Sizes,
    /// Memory with many separate jobs queued
    Queued,
    /// How much `why` on the last of many queued jobs delays another job
    Why,
    /// 200 calls of `sbatch`, until their jobs have ended, beside Slurm
    Sbatch,
    /// `squeue` over 10,000 pending jobs, beside Slurm
    Squeue,
}

/// What every measure is given.
struct Bench<'a> {
    options: &'a Options,
    binary: &'a Path,
    scratch: &'a Path,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let binary = &match &options.ganger {
        Some(path) => {
            path.canonicalize().with_context(|| format!("--ganger {}", path.display()))?
        }
        None => launch::build_ganger()?,
    };
    if !options.isolated {
        launch::restart_without_network(options.ganger.is_none().then_some(binary))?;
    }
    let parent = options.scratch.clone().unwrap_or(env::current_exe()?.with_file_name(""));
    let scratch = tempfile::tempdir_in(&parent)
        .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
    let bench = Bench { options: &options, binary, scratch: scratch.path() };
    let chosen = &options.measures[..];
    let mut findings = Vec::new();
    for measure in if chosen.is_empty() { Measure::value_variants() } else { chosen } {
        findings.extend(bench.measure(*measure)?);
    }
    if !findings.is_empty() {
        target::print(&findings);
    }
    Ok(())
}

impl Bench<'_> {
    fn measure(&self, measure: Measure) -> Result<Vec<Finding>> {
        match measure {
            Measure::Array => speed::array(self),
            Measure::Job => speed::job(self),
            Measure::Parts => parts::of_one_job(self),
            Measure::Chain => speed::chain(self),
            Measure::History => load::history(self),
            Measure::Crowd => load::crowd(self),
            Measure::Growth => growth::tenfold(self),
            Measure::Memory => memory::at_rest(self),
            Measure::Endurance => memory::over_time(self),
            Measure::Sizes => backlog::sizes(self),
            Measure::Queued => backlog::memory(self),
            Measure::Why => backlog::why(self),
            Measure::Sbatch => slurm::sbatch(self),
            Measure::Squeue => slurm::squeue(self),
        }
    }

    fn ganger(&self) -> Result<Ganger> {
        Ganger::start(self.binary, self.scratch)
    }

    fn rounds(&self) -> usize {
        self.options.rounds.get()
    }

    fn jobs(&self) -> u32 {
        self.options.jobs
    }

    fn many(&self) -> u32 {
        self.options.many.get()
    }
}
