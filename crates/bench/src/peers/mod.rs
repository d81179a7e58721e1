//! The other schedulers, and which work each takes part in.

mod serverless;
mod spooler;

use self::spooler::Spooler;
use crate::{Bench, command::missing, race::Race};

pub const XARGS: &str = "xargs";
pub const SPOOLER: &str = "task-spooler";
pub const HYPERQUEUE: &str = "HyperQueue";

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
    if work == Work::Array {
        race = race.enter_unless(missing("xargs"), XARGS, count, serverless::xargs).enter_unless(
            serverless::no_parallel(),
            "GNU parallel",
            count.min(1000),
            |n| serverless::parallel(n, bench.scratch),
        );
    }
    race.enter_unless(no_server(bench, "tsp"), SPOOLER, count, move |n| match work {
        Work::Array => Spooler::start()?.array(n),
        Work::Jobs => Spooler::start()?.jobs(n),
        Work::Chain => Spooler::start()?.chain(n),
    })
}

/// The reason to skip a peer that has a server.
fn no_server(bench: &Bench, program: &str) -> Option<String> {
    let exposed = || "its server cannot have a network namespace here".into();
    missing(program).or_else(|| (!bench.options.isolated).then(exposed))
}
