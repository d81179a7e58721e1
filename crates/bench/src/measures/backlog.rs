//! A server with many separate jobs waiting.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::memory;
use crate::{
    Bench, CONCURRENCY, TASK,
    command::{timed, wait_until},
    ganger::{DEFAULT_QUEUE, Ganger},
    race::Race,
    target::{Finding, Target},
};

const ONE_SIZE: &str = "Of one size";
const MANY_SIZES: &str = "All of different sizes";
/// `sizes` lets these percentages of `--jobs` wait.
const BACKLOG_PERCENTS: [u32; 3] = [1, 10, 50];
/// How long a paused queue is let run at a time.
const BURST: Duration = Duration::from_millis(250);
/// About as many jobs as can run in a burst. They are added, so that a backlog keeps its length.
const JOBS_PER_BURST: u32 = 300;

const WHY_RUNNING: &str = "During `why` on a running job";
const WHY_LAST: &str = "During `why` on the last job";
const JOBS_DURING_WHY: u32 = 20;

pub fn sizes(bench: &Bench) -> Result<Vec<Finding>> {
    let mut one_size = Backlog::new(bench, 0)?;
    let mut many_sizes = Backlog::new(bench, 4)?;
    let mut findings = Vec::new();
    for waiting in BACKLOG_PERCENTS.map(|percent| bench.jobs() / 100 * percent) {
        let race = Race::new(format!("Each job, while {waiting} wait"))
            .enter(ONE_SIZE, 1, |_| one_size.time_for_each_job(waiting))
            .enter(MANY_SIZES, 1, |_| many_sizes.time_for_each_job(waiting));
        let ratio = race.run(bench.rounds())?.ratio(MANY_SIZES, ONE_SIZE);
        let what = format!("Each job, with {waiting} sizes waiting, as a ratio to one size");
        findings.push(Target::AtMost(2.0).judge(what, ratio));
    }
    Ok(findings)
}

pub fn memory(bench: &Bench) -> Result<Vec<Finding>> {
    let blocked = Blocked::new(bench)?;
    let what = format!("{} separate jobs queued", bench.jobs());
    memory::print_heading("Memory of all of Ganger's processes");
    let megabytes = memory::print_row(&what, &blocked.ganger)?;
    Ok(vec![Target::AtMost(200.0).judge(format!("Memory with {what}, in MB"), megabytes)])
}

/// The baseline has a client that asks without pause too, since that alone takes much of a CPU.
pub fn why(bench: &Bench) -> Result<Vec<Finding>> {
    let blocked = Blocked::new(bench)?;
    let what = format!("One job, with {} queued", bench.jobs());
    let race = Race::new(&what)
        .enter(WHY_RUNNING, JOBS_DURING_WHY, |jobs| blocked.run_during_why(&blocked.sleeper, jobs))
        .enter(WHY_LAST, JOBS_DURING_WHY, |jobs| blocked.run_during_why(&blocked.last, jobs))
        .enter("With no `why`", JOBS_DURING_WHY, |jobs| blocked.run_urgent(jobs));
    let ratio = race.run(bench.rounds() * 3)?.ratio(WHY_LAST, WHY_RUNNING);
    let what = format!("{what}, during `why` on the last, as a ratio to `why` on a running job");
    Ok(vec![Target::AtMost(1.2).judge(what, ratio)])
}

/// A server whose queue is paused except while it is timed.
struct Backlog {
    ganger: Ganger,
    /// How many KiB of memory each job asks for beyond what the last did.
    step: u32,
    submitted: u32,
}

impl Backlog {
    fn new(bench: &Bench, step: u32) -> Result<Self> {
        let ganger = bench.ganger()?;
        ganger.run(&["queue", "pause", DEFAULT_QUEUE])?;
        Ok(Self { ganger, step, submitted: 0 })
    }

    /// Lets the queue run for a moment, and divides that by the jobs that it has started. This
    /// holds in whichever order they start.
    fn time_for_each_job(&mut self, waiting: u32) -> Result<Duration> {
        let ganger = &self.ganger;
        let missing = (waiting + JOBS_PER_BURST).saturating_sub(ganger.waiting_jobs()?);
        ganger.submit_many((self.submitted..self.submitted + missing).map(|number| {
            let memory = format!("{}Ki", (64 << 10) + number * self.step);
            job(json!({ "run": [TASK], "resources": { "memory": memory } }))
        }))?;
        self.submitted += missing;

        let before = ganger.waiting_jobs()?;
        ganger.run(&["queue", "resume", DEFAULT_QUEUE])?;
        let began = Instant::now();
        thread::sleep(BURST);
        ganger.run(&["queue", "pause", DEFAULT_QUEUE])?;
        let time = began.elapsed();
        let after = ganger.waiting_jobs()?;
        ensure!(0 < after && after < before, "{before} waiting jobs became {after}");
        let failed = ganger.run(&["ls", "--state", "failed", "--json"])?;
        ensure!(failed.trim() == "[]", "jobs have failed: {failed}");
        Ok(time / (before - after))
    }
}

/// A server on which one job sleeps, while `--jobs` others wait for all of the CPUs.
struct Blocked {
    ganger: Ganger,
    sleeper: String,
    last: String,
}

impl Blocked {
    fn new(bench: &Bench) -> Result<Self> {
        let ganger = bench.ganger()?;
        // The timeouts let `why` estimate a start, which is the most work that it can have.
        let sleeper = ganger.submit(&["--timeout", "1h", "--", "sleep", "3600"])?;
        wait_until("the sleeper to start", || Ok(ganger.count(&sleeper, "running")? == 1))?;
        let jobs = bench.jobs();
        eprintln!("Submitting {jobs} jobs");
        // No two jobs are equal, so that the server cannot keep one in place of all.
        let last = ganger.submit_many((0..jobs).map(|number| {
            let run = [TASK, &number.to_string()];
            job(json!({ "run": run, "resources": { "cpu": CONCURRENCY }, "timeout": "1m" }))
        }))?;
        let waiting = ganger.waiting_jobs()?;
        ensure!(waiting == jobs, "{waiting} of {jobs} jobs wait");
        Ok(Self { ganger, sleeper, last })
    }

    /// Runs jobs one after another on the free CPU, ahead of all that wait.
    fn run_urgent(&self, jobs: u32) -> Result<Duration> {
        timed(|| {
            for _ in 0..jobs {
                let job = self.ganger.submit(&["--priority", "1", "--", TASK])?;
                self.ganger.run(&["wait", &job])?;
            }
            Ok(())
        })
    }

    /// Runs urgent jobs while another client asks `why` of one job, over and over.
    fn run_during_why(&self, asked: &str, jobs: u32) -> Result<Duration> {
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let asker = thread::Builder::new().spawn_scoped(scope, || {
                while !is_done.load(Relaxed) {
                    self.ganger.run(&["why", asked])?;
                }
                anyhow::Ok(())
            })?;
            let time = self.run_urgent(jobs);
            is_done.store(true, Relaxed);
            asker.join().expect("the asker does not panic").and(time)
        })
    }
}

fn job(task: Value) -> Value {
    json!({ "tasks": { "main": task } })
}
