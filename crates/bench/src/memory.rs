//! The memory of the server, the supervisor and the keepers together.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{SLOTS, TASK, ganger::Ganger};

const QUEUED: u64 = 1_000_000;
const START_LIMIT: Duration = Duration::from_secs(30);

/// Prints a Markdown table.
pub fn report(ganger: &Ganger) -> Result<()> {
    println!("\nMemory of all of Ganger's processes:\n");
    println!("| | Processes | PSS, MB | RSS, MB |\n|---|---|---|---|");
    print_row("Idle", &own_processes(ganger.pid())?)?;

    let blocker = ganger.submit(&["--replicas", SLOTS, "--", "sleep", "600"])?;
    let deadline = Instant::now() + START_LIMIT;
    let slots: u64 = SLOTS.parse()?;
    // The server, the supervisor, and a keeper for each slot.
    while own_processes(ganger.pid())?.len() as u64 != 2 + slots
        || ganger.count(&blocker, "running")? != slots
    {
        ensure!(Instant::now() < deadline, "the tasks that fill the machine did not start");
        thread::sleep(Duration::from_millis(10));
    }
    print_row("Both slots busy", &own_processes(ganger.pid())?)?;

    let array = ganger.submit(&["--replicas", &QUEUED.to_string(), "--", TASK])?;
    let pending = ganger.count(&array, "pending")?;
    ensure!(pending == QUEUED, "{pending} of {QUEUED} replicas are queued");
    print_row("And a million replicas queued", &own_processes(ganger.pid())?)
}

/// The process and those of its descendants that run the same program, which leaves out tasks.
fn own_processes(pid: u32) -> Result<Vec<u32>> {
    let program = |pid| fs::read_link(format!("/proc/{pid}/exe")).ok();
    let mut found = vec![pid];
    for child in children(pid)?.into_iter().filter(|child| program(*child) == program(pid)) {
        found.extend(own_processes(child)?);
    }
    Ok(found)
}

fn children(parent: u32) -> Result<Vec<u32>> {
    let pids = fs::read_dir("/proc")?.flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(|pid| field(*pid, "status", "PPid:").is_ok_and(|it| it == parent)).collect())
}

fn print_row(label: &str, pids: &[u32]) -> Result<()> {
    let megabytes = |name| -> Result<f64> {
        let kibibytes = pids.iter().map(|pid| field(*pid, "smaps_rollup", name));
        Ok(f64::from(kibibytes.sum::<Result<u32>>()?) * 1024.0 / 1e6)
    };
    println!(
        "| {label} | {} | {:.1} | {:.1} |",
        pids.len(),
        megabytes("Pss:")?,
        megabytes("Rss:")?
    );
    Ok(())
}

fn field(pid: u32, file: &str, name: &str) -> Result<u32> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value.with_context(|| format!("{path} has no {name}"))?.parse()?)
}
