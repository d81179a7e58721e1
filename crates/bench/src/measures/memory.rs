//! The memory of the server, the supervisor and the keepers together.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    Bench, CONCURRENCY, TASK,
    command::wait_until,
    ganger::Ganger,
    processes,
    target::{Finding, Target},
};

const READINGS: u64 = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub fn at_rest(bench: &Bench) -> Result<Vec<Finding>> {
    let ganger = &bench.ganger()?;
    let many = bench.many();
    print_heading("Memory of all of Ganger's processes");
    print_row("Just started", ganger)?;
    ganger.array(1000)?;
    let idle = print_row("Idle, after 1000 tasks", ganger)?;

    let blocker = ganger.submit(&["--replicas", CONCURRENCY, "--", "sleep", "600"])?;
    let at_once: u64 = CONCURRENCY.parse()?;
    wait_until("both slots to be busy", || Ok(ganger.count(&blocker, "running")? == at_once))?;
    let array = ganger.submit(&["--replicas", &many.to_string(), "--", TASK])?;
    let pending = ganger.count(&array, "pending")?;
    ensure!(pending == u64::from(many), "{pending} of {many} replicas are queued");
    let queued = print_row(&format!("Both slots busy, and {many} replicas queued"), ganger)?;
    Ok(vec![
        Target::AtMost(25.0).judge("Memory when idle, in MB", idle),
        Target::AtMost(40.0).judge(format!("Memory with {many} replicas queued, in MB"), queued),
    ])
}

pub fn over_time(bench: &Bench) -> Result<Vec<Finding>> {
    let ganger = &bench.ganger()?;
    let many = u64::from(bench.many());
    print_heading(&format!("Memory while {many} replicas run"));
    let array = ganger.submit(&["--replicas", &many.to_string(), "--", TASK])?;
    let mut readings = Vec::new();
    for done in (1..=READINGS).map(|reading| many * reading / READINGS) {
        while ganger.count(&array, "succeeded")? < done {
            ensure!(ganger.count(&array, "failed")? == 0, "a replica failed");
            thread::sleep(POLL_INTERVAL);
        }
        readings.push(print_row(&format!("After {done}"), ganger)?);
    }
    let growth = readings.iter().copied().fold(0.0, f64::max) / readings[0];
    let what = format!("Most memory over {many} tasks, as a ratio to that after a tenth");
    Ok(vec![Target::AtMost(1.1).judge(what, growth)])
}

pub(super) fn print_heading(title: &str) {
    println!("\n{title}, in MB:\n");
    println!("| | Processes | PSS | Of that, heap and stacks | RSS |\n|---|---|---|---|---|");
}

/// Prints a reading, and returns its PSS.
pub(super) fn print_row(label: &str, ganger: &Ganger) -> Result<f64> {
    let pids = processes::family(ganger.pid())?;
    let sum = |name| processes::megabytes(&pids, name);
    let pss = sum("Pss:")?;
    let own = sum("Pss_Anon:")?;
    let rss = sum("Rss:")?;
    println!("| {label} | {} | {pss:.1} | {own:.1} | {rss:.1} |", pids.len());
    Ok(pss)
}
