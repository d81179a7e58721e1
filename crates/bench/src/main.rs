//! Measures Ganger beside its peers. `docs/benchmarks.md` gives the method and the figures.

mod command;
mod ganger;
mod launch;
mod memory;
mod peers;
mod race;
mod spooler;

use std::{
    env,
    num::{NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::{ganger::Ganger, race::Race, spooler::Spooler};

/// How many tasks every contender runs at once.
const SLOTS: &str = "2";
const TASK: &str = "/bin/true";
const CHAIN_LENGTH: u32 = 200;
const JOBS_PER_ROUND: u32 = 100;

/// Measures Ganger beside xargs, task-spooler and GNU parallel.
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
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// The size of the array
    #[arg(long, default_value = "10000")]
    replicas: NonZeroU32,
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
    /// The time for each link in a chain of dependent tasks
    Chain,
    /// Memory when idle, and with a million replicas queued
    Memory,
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
    let measures = if chosen.is_empty() { Measure::value_variants() } else { chosen };
    measures.iter().try_for_each(|measure| bench.measure(*measure))
}

struct Bench<'a> {
    options: &'a Options,
    binary: &'a Path,
    scratch: &'a Path,
}

impl Bench<'_> {
    fn measure(&self, measure: Measure) -> Result<()> {
        let race = match measure {
            Measure::Array => self.array(),
            Measure::Job => self.job(),
            Measure::Chain => self.chain(),
            Measure::Memory => return memory::report(&self.ganger()?),
        };
        race.run(self.options.rounds.get())
    }

    fn array(&self) -> Race<'_> {
        let replicas = self.options.replicas.get();
        Race::new(format!("An array of {replicas} tasks"), replicas)
            .enter("xargs", command::missing("xargs"), move || peers::xargs(replicas))
            .enter("Ganger", None, move || self.ganger()?.array(replicas))
            .enter("task-spooler", self.no_spooler(), move || Spooler::start()?.array(replicas))
            .enter("GNU parallel", peers::no_parallel(), move || {
                peers::parallel(replicas, self.scratch)
            })
    }

    fn job(&self) -> Race<'_> {
        Race::new(format!("{JOBS_PER_ROUND} jobs, each submitted and waited for"), JOBS_PER_ROUND)
            .enter("task-spooler", self.no_spooler(), || Spooler::start()?.jobs(JOBS_PER_ROUND))
            .enter("Ganger", None, || self.ganger()?.jobs(JOBS_PER_ROUND))
    }

    fn chain(&self) -> Race<'_> {
        Race::new(format!("A chain of {CHAIN_LENGTH} dependent tasks"), CHAIN_LENGTH)
            .enter("task-spooler", self.no_spooler(), || Spooler::start()?.chain(CHAIN_LENGTH))
            .enter("Ganger", None, || self.ganger()?.chain(CHAIN_LENGTH))
    }

    fn ganger(&self) -> Result<Ganger> {
        Ganger::start(self.binary, self.scratch)
    }

    fn no_spooler(&self) -> Option<String> {
        let exposed = || "its server cannot have a network namespace here".into();
        command::missing("tsp").or_else(|| (!self.options.isolated).then(exposed))
    }
}
