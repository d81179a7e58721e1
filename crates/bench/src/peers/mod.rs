//! The other schedulers, and which work each takes part in.

mod daemon;
mod hyperqueue;
mod nomad;
mod pueue;
mod serverless;
mod slurm;
mod spooler;

pub use self::slurm::{Delays, Slurm};
use self::{nomad::Nomad, pueue::Pueue, spooler::Spooler};
use crate::{Bench, command::missing, race::Race};

pub const XARGS: &str = "xargs";
pub const SPOOLER: &str = "task-spooler";
pub const HYPERQUEUE: &str = "HyperQueue";

/// The kinds of work on which contenders are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Independent tasks, submitted together.
    Array,
    /// One task after another, each submitted and waited for.
    Jobs,
    /// Tasks that each depend on the last.
    Chain,
}

/// Enters every peer that can do `work`, with `count` tasks unless it would take too long.
pub fn enter<'a>(mut race: Race<'a>, bench: &'a Bench, work: Work, count: u32) -> Race<'a> {
    let scratch = bench.scratch;
    let at_most = |array, jobs, chain| match work {
        Work::Array => count.min(array),
        Work::Jobs => count.min(jobs),
        Work::Chain => count.min(chain),
    };
    if work == Work::Array {
        race = race.enter_unless(missing("xargs"), XARGS, count, serverless::xargs).enter_unless(
            serverless::no_parallel(),
            "GNU parallel",
            count.min(1000),
            |n| serverless::parallel(n, scratch),
        );
    }

    let skip = no_server(bench, missing("tsp"));
    race = race.enter_unless(skip, SPOOLER, count, move |n| match work {
        Work::Array => Spooler::start()?.array(n),
        Work::Jobs => Spooler::start()?.jobs(n),
        Work::Chain => Spooler::start()?.chain(n),
    });

    let skip = no_server(bench, hyperqueue::missing());
    race = race.enter_unless(skip, HYPERQUEUE, at_most(3000, 20, 40), move |n| {
        hyperqueue::run(scratch, work, n)
    });

    let skip = no_server(bench, ["pueued", "pueue"].into_iter().find_map(missing));
    race = race.enter_unless(skip, "pueue", at_most(30, 2, 15), move |n| match work {
        Work::Array => Pueue::start(scratch)?.array(n),
        Work::Jobs => Pueue::start(scratch)?.jobs(n),
        Work::Chain => Pueue::start(scratch)?.chain(n),
    });

    let skip = no_server(bench, missing("nomad"));
    race = match work {
        Work::Array => {
            race.enter_unless(skip, "Nomad", count.min(8), |n| Nomad::start(scratch)?.array(n))
        }
        Work::Jobs => {
            race.enter_unless(skip, "Nomad", count.min(4), |n| Nomad::start(scratch)?.jobs(n))
        }
        // Nomad has no dependencies between jobs.
        Work::Chain => race,
    };

    race.enter_unless(no_slurm(bench), "Slurm", at_most(6, 10, 4), move |n| match work {
        Work::Array => Slurm::start(scratch, Delays::Off)?.array(n),
        Work::Jobs => Slurm::start(scratch, Delays::Off)?.jobs(n),
        Work::Chain => Slurm::start(scratch, Delays::Off)?.chain(n),
    })
}

/// The reason to skip Slurm.
pub fn no_slurm(bench: &Bench) -> Option<String> {
    no_server(bench, slurm::missing())
}

/// The reason to skip a peer that has a server.
fn no_server(bench: &Bench, missing: Option<String>) -> Option<String> {
    let exposed = || "`unshare` and `ip` cannot give its server a network namespace here".into();
    missing.or_else(|| (!bench.options.isolated).then(exposed))
}
