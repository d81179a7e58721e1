//! The long form of the simulator.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use clap::Parser;
use ganger_sim::{
    Failure, Scale, Tally, simulate, simulate_notify, simulate_order, simulate_pipelines,
    simulate_services, simulate_takeover, simulate_team, simulate_waits,
};

/// Runs seeds until one breaks a promise, and says how often each fault and state was reached.
#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    #[arg(long, default_value_t = 0)]
    first: u64,
    #[arg(default_value = "jobs")]
    subject: Subject,
    /// Pass over the seeds of other scales.
    #[arg(long)]
    only: Option<Scale>,
    /// Print all of a failure's history, not only its end.
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Jobs,
    Notify,
    Order,
    Pipelines,
    Services,
    Takeover,
    Team,
    Waits,
}

fn main() -> ExitCode {
    let Arguments { seeds, first, subject, only, all } = Arguments::parse();
    let simulate = match subject {
        Subject::Jobs => simulate,
        Subject::Notify => simulate_notify,
        Subject::Order => simulate_order,
        Subject::Pipelines => simulate_pipelines,
        Subject::Services => simulate_services,
        Subject::Takeover => simulate_takeover,
        Subject::Team => simulate_team,
        Subject::Waits => simulate_waits,
    };
    let next = AtomicU64::new(first);
    let end = first + seeds;
    let is_wanted = |seed: &u64| only.is_none_or(|scale| scale == Scale::of(*seed));
    let work = || -> Result<Tally, Failure> {
        let mut tally = Tally::default();
        loop {
            let seed = next.fetch_add(1, Relaxed);
            if seed >= end {
                return Ok(tally);
            }
            if !is_wanted(&seed) {
                continue;
            }
            // A failure ends the other threads' work too.
            tally.merge(simulate(seed).inspect_err(|_| next.store(end, Relaxed))?);
        }
    };
    let results: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("panics are caught")).collect()
    });
    let mut total = Tally::default();
    let mut failures = Vec::new();
    for result in results {
        match result {
            Ok(tally) => total.merge(tally),
            Err(failure) => failures.push(failure),
        }
    }
    match failures.into_iter().min_by_key(|failure| failure.seed) {
        None => {
            println!("{total}{} seeds passed", (first..end).filter(is_wanted).count());
            return ExitCode::SUCCESS;
        }
        Some(failure) if all => println!("{}\n{}", failure.history.join("\n"), failure.complaint),
        Some(failure) => println!("{failure}"),
    }
    ExitCode::FAILURE
}
