//! The long form of the simulator.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use clap::Parser;
use ganger_sim::{Failure, Tally, simulate, simulate_services, simulate_team};

/// Runs seeds until one breaks a promise, and says how often each fault and state was reached.
#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    #[arg(long, default_value_t = 0)]
    first: u64,
    #[arg(default_value = "jobs")]
    subject: Subject,
    /// Print all of a failure's history, not only its end.
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Jobs,
    Services,
    Team,
}

fn main() -> ExitCode {
    let Arguments { seeds, first, subject, all } = Arguments::parse();
    let simulate = match subject {
        Subject::Jobs => simulate,
        Subject::Services => simulate_services,
        Subject::Team => simulate_team,
    };
    let (next, end) = (AtomicU64::new(first), first + seeds);
    let work = || -> Result<Tally, Failure> {
        let mut tally = Tally::default();
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|it| *it < end)
        {
            tally.merge(simulate(seed).inspect_err(|_| next.store(end, Relaxed))?);
        }
        Ok(tally)
    };
    let results: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("panics are caught")).collect()
    });
    let (mut total, mut failures) = (Tally::default(), Vec::new());
    for result in results {
        result.map_or_else(|failure| failures.push(failure), |tally| total.merge(tally));
    }
    match failures.into_iter().min_by_key(|failure| failure.seed) {
        None => {
            println!("{total}{seeds} seeds passed");
            return ExitCode::SUCCESS;
        }
        Some(failure) if all => println!("{}\n{}", failure.history.join("\n"), failure.complaint),
        Some(failure) => println!("{failure}"),
    }
    ExitCode::FAILURE
}
