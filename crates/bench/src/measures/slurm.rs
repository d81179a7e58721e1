//! Slurm's own commands, given to Ganger and to Slurm.

use std::{fs, process::Command, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    Bench, CONCURRENCY, TASK,
    command::{Run, timed, wait_until},
    ganger::Ganger,
    peers::{self, Delays, Slurm},
    race::Race,
    target::{Finding, Target},
};

const GANGER: &str = "Ganger";
const SLURM: &str = "Slurm";
const SLURM_WITHOUT_DELAYS: &str = "Slurm, with its scheduler's delays off";
const SUBMITTED_JOBS: u32 = 200;
const PENDING_JOBS: u32 = 10_000;
const LISTINGS_PER_ROUND: u32 = 20;

pub fn sbatch(bench: &Bench) -> Result<Vec<Finding>> {
    let script = &write_script(bench)?;
    let on_ganger = |count| {
        let ganger = with_slurm_commands(bench)?;
        timed(|| {
            let ids = submit(|name| ganger.slurm_command(name), script, count)?;
            let wait = ["wait"].into_iter().chain(ids.iter().map(String::as_str));
            ganger.run(&Vec::from_iter(wait)).map(drop)
        })
    };
    let on_slurm = |delays, count| {
        let slurm = Slurm::start(bench.scratch, delays)?;
        timed(|| {
            submit(|name| slurm.command(name), script, count)?;
            slurm.wait_for(count)
        })
    };
    let skip = peers::no_slurm(bench);
    let results = Race::new("A job from `sbatch`, until all have ended")
        .enter(GANGER, SUBMITTED_JOBS, on_ganger)
        .enter_unless(skip.clone(), SLURM, SUBMITTED_JOBS, |n| on_slurm(Delays::Default, n))
        .enter_unless(skip, SLURM_WITHOUT_DELAYS, SUBMITTED_JOBS, |n| on_slurm(Delays::Off, n))
        .run(bench.rounds())?;
    let what = format!("Slurm's time for {SUBMITTED_JOBS} batch jobs, as a ratio to Ganger");
    Ok(vec![Target::AtLeast(20.0).judge(what, results.ratio(SLURM, GANGER))])
}

pub fn squeue(bench: &Bench) -> Result<Vec<Finding>> {
    let script = &write_script(bench)?;
    let ganger = with_slurm_commands(bench)?;
    fill_queue(|name| ganger.slurm_command(name), script)?;
    let skip = peers::no_slurm(bench);
    let mut slurm = None;
    if skip.is_none() {
        let slurm = slurm.insert(Slurm::start(bench.scratch, Delays::Default)?);
        fill_queue(|name| slurm.command(name), script)?;
    }
    let on_ganger = |count| list(ganger.slurm_command("squeue"), count);
    let on_slurm =
        |count| list(slurm.as_ref().expect("it is not skipped").command("squeue"), count);
    let what = format!("`squeue` over {PENDING_JOBS} pending jobs");
    let results = Race::new(&what)
        .enter(GANGER, LISTINGS_PER_ROUND, on_ganger)
        .enter_unless(skip, SLURM, LISTINGS_PER_ROUND, on_slurm)
        .run(bench.rounds())?;
    let ratio = results.ratio(GANGER, SLURM);
    Ok(vec![Target::AtMost(1.0).judge(format!("{what}, as a ratio to Slurm"), ratio)])
}

fn with_slurm_commands(bench: &Bench) -> Result<Ganger> {
    let ganger = bench.ganger()?;
    ganger.link_slurm_commands()?;
    Ok(ganger)
}

/// Writes the batch script that every contender gets, and returns its path.
fn write_script(bench: &Bench) -> Result<String> {
    let path = bench.scratch.canonicalize()?.join("batch.sh");
    fs::write(&path, format!("#!/bin/sh\n{TASK}\n"))?;
    Ok(path.display().to_string())
}

/// Calls `sbatch` once for each job, and returns their ids.
fn submit(command: impl Fn(&str) -> Command, script: &str, count: u32) -> Result<Vec<String>> {
    let mut sbatch = command("sbatch");
    sbatch.args(["--parsable", script]);
    (0..count).map(|_| Ok(sbatch.text()?.trim().into())).collect()
}

/// Has one job hold every CPU, and the others wait behind it.
fn fill_queue(command: impl Fn(&str) -> Command, script: &str) -> Result<()> {
    command("sbatch").args(["--cpus-per-task", CONCURRENCY, "--wrap", "exec sleep 1d"]).text()?;
    wait_until("the first job to start", || {
        Ok(command("squeue").args(["--noheader", "--format=%T"]).text()?.trim() == "RUNNING")
    })?;
    submit(command, script, PENDING_JOBS).map(drop)
}

fn list(mut squeue: Command, count: u32) -> Result<Duration> {
    let mut listing = String::new();
    let time = timed(|| {
        for _ in 0..count {
            listing = squeue.text()?;
        }
        Ok(())
    })?;
    let pending = listing.matches(" PD ").count();
    ensure!(pending == PENDING_JOBS as usize, "squeue listed {pending} pending jobs");
    Ok(time)
}
