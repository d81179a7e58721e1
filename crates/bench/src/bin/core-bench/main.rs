//! Measures scheduling without processes or a network. `docs/benchmarks.md` gives the method.
//!
//! The parts, from the bottom up: `workload` makes nodes and jobs, and `subject` puts a stopwatch
//! around the core or the controller. `cluster` keeps a subject busy, and `measures` runs clusters.

mod cluster;
mod measures;
mod subject;
mod workload;

use std::{env, num::NonZeroUsize, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

/// The size of the cluster at a scale of 1.
const NODES: f64 = 10_000.0;

/// Measures the speed and the memory of Ganger's core, alone and with its store.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all of them]
    measures: Vec<Measure>,
    /// The size, where 1 is 10,000 nodes and a million waiting tasks in 100,000 jobs
    #[arg(long, default_value = "1")]
    scale: f64,
    /// How many placements to time in each cluster
    #[arg(long, default_value = "500000")]
    placements: NonZeroUsize,
    /// How many replicas end between two steps
    #[arg(long, default_value = "256")]
    batch: NonZeroUsize,
    /// Where to keep the store, which should be on a real disk [default: beside this program]
    #[arg(long, value_name = "FOLDER")]
    scratch: Option<PathBuf>,
    /// Take this measure in this process, and no other.
    #[arg(long, hide = true)]
    only: Option<Measure>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    /// Placements a second and peak memory, at the full size and at a tenth of it
    Rate,
    /// The cost of a placement while nodes join, leave and are relabelled
    Churn,
    /// The cost of a job while many wait that all ask for different amounts of memory
    Sizes,
    /// The memory of a waiting job that has one task
    Bytes,
    /// Placements a second through the controller and SQLite
    Controller,
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!((0.001..=100.0).contains(&options.scale), "--scale must be from 0.001 to 100");
    if let Some(measure) = options.only {
        return match measure {
            Measure::Rate => measures::rate(&options),
            Measure::Churn => measures::churn(&options),
            Measure::Sizes => measures::sizes(&options),
            Measure::Bytes => measures::bytes(&options),
            Measure::Controller => measures::controller(&options),
        };
    }
    let chosen = &options.measures[..];
    for measure in if chosen.is_empty() { Measure::value_variants() } else { chosen } {
        measure_apart(*measure)?;
    }
    Ok(())
}

/// Gives a measure a process of its own, so that its memory is its own too.
fn measure_apart(measure: Measure) -> Result<()> {
    let value = measure.to_possible_value().expect("no measure is skipped");
    let name = value.get_name();
    let mut child = Command::new(env::current_exe()?);
    let status = child.args(["--only", name]).args(env::args_os().skip(1)).status()?;
    ensure!(status.success(), "the measure `{name}` failed: {status}");
    Ok(())
}

impl Options {
    /// A count that holds at a scale of 1, at the chosen scale.
    fn scaled(&self, count: f64) -> usize {
        (count * self.scale).round() as usize
    }

    fn nodes(&self) -> usize {
        self.scaled(NODES)
    }
}
