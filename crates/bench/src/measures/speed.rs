//! Ganger and its peers on the same small work.

use anyhow::Result;

use crate::{
    Bench,
    peers::{self, Work},
    race::Race,
    target::{Finding, Target},
};

const GANGER: &str = "Ganger";
const CHAIN_LENGTH: u32 = 200;
const JOBS_PER_ROUND: u32 = 300;

pub fn array(bench: &Bench) -> Result<Vec<Finding>> {
    let replicas = bench.options.replicas.get();
    let race =
        Race::new("A replica of an array").enter(GANGER, replicas, |n| bench.ganger()?.array(n));
    let results = peers::enter(race, bench, Work::Array, replicas).run(bench.rounds())?;
    let rate = |peer, least| {
        let what = format!("An array's rate, as a ratio to {peer}");
        Target::AtLeast(least).judge(what, results.ratio(peer, GANGER))
    };
    Ok(vec![rate(peers::XARGS, 1.0), rate(peers::HYPERQUEUE, 2.0)])
}

pub fn job(bench: &Bench) -> Result<Vec<Finding>> {
    let race = Race::new("One job, from submit to the return of wait").enter(
        GANGER,
        JOBS_PER_ROUND,
        |n| bench.ganger()?.jobs(n),
    );
    let results = peers::enter(race, bench, Work::Jobs, JOBS_PER_ROUND).run(bench.rounds())?;
    let ratio = results.ratio(GANGER, peers::SPOOLER);
    Ok(vec![Target::AtMost(2.0).judge("One job's time, as a ratio to task-spooler", ratio)])
}

pub fn chain(bench: &Bench) -> Result<Vec<Finding>> {
    let race = Race::new("A link in a chain of dependent tasks")
        .enter(GANGER, CHAIN_LENGTH, |n| bench.ganger()?.chain(n));
    let results = peers::enter(race, bench, Work::Chain, CHAIN_LENGTH).run(bench.rounds())?;
    let ratio = results.ratio(GANGER, peers::SPOOLER);
    Ok(vec![Target::AtMost(2.0).judge("A chain's time, as a ratio to task-spooler", ratio)])
}
