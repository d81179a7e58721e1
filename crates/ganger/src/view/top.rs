//! The machine in words: its GPUs, the jobs that run, and those that wait.

use std::collections::BTreeMap;

use ganger_api::{Gpu, GpuProcess, GpuReading, Resource, RunningJob, Top, WaitingJob};
use ganger_spec::Bytes;
use jiff::tz::TimeZone;

use super::words::{self, or_dash};
use crate::output::Table;

/// A blank line, a heading, and a line for what is left out.
const ROWS_AROUND_A_LIST: usize = 3;

/// The whole view. The lists of jobs are cut short to make it fit in `rows`.
pub fn describe(top: &Top, rows: usize) -> String {
    let mut text = headline(top);
    if !top.is_measured {
        text += "Real use is not measured on a cluster.\n";
    }
    if !top.gpus.is_empty() {
        text += &format!("\n{}", gpu_table(&top.gpus));
        if top.gpus.iter().all(|gpu| gpu.reading == GpuReading::default()) {
            text += "No driver reports on these GPUs, so none is ever seen to be idle.\n";
        }
    }

    // Each list gets half of the rows, and what the other leaves.
    let left = rows.saturating_sub(text.lines().count() + 2 * ROWS_AROUND_A_LIST);
    let running = top.running.len().min(left - top.waiting.len().min(left / 2));
    let waiting = top.waiting.len().min(left - running);
    if top.running_count > 0 {
        text += &format!("\n{}", running_table(&top.running[..running]));
        text += &rest(top.running_count, running);
    }
    if top.waiting_count > 0 {
        text += &format!("\n{}", waiting_table(&top.waiting[..waiting]));
        text += &rest(top.waiting_count, waiting);
    }
    text
}

fn headline(top: &Top) -> String {
    let reserved = top.resources.iter().map(|Resource { name, total, used }| {
        (name, format!("{}/{}", words::amount(name, *used), words::amount(name, *total)))
    });
    format!(
        "{}  {} running, {} waiting; reserved: {}\n",
        TimeZone::system().to_datetime(top.at).strftime("%T"),
        top.running_count,
        top.waiting_count,
        or_dash(words::pairs(reserved))
    )
}

fn rest(count: u64, shown: usize) -> String {
    match count - shown as u64 {
        0 => String::new(),
        more => format!("and {more} more\n"),
    }
}

/// A row for each holder of each GPU, and for each process that is no holder's.
fn gpu_table(gpus: &[Gpu]) -> Table {
    let mut table = Table::default();
    table.row(["GPU", "USE", "MEMORY", "JOB", "OWNER", "NOTE"]);
    for gpu in gpus {
        let reading = &gpu.reading;
        let memory = reading.memory_used_bytes.zip(reading.memory_total_bytes);
        let mut device = [
            gpu.id.clone(),
            or_dash(reading.utilization_percent.map(|percent| format!("{percent}%"))),
            or_dash(memory.map(|(used, total)| format!("{}/{}", size(used), size(total)))),
        ];
        for user in users_of(gpu) {
            table.row(std::mem::take(&mut device).into_iter().chain(user));
        }
    }
    table
}

/// The job, the owner and a note for each row of a GPU. There is at least one.
fn users_of(gpu: &Gpu) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    for holder in &gpu.holders {
        let mut notes = Vec::new();
        match gpu.reading.idle_seconds {
            Some(seconds @ 1.0..) => notes.push(format!("idle for {}", words::seconds(seconds))),
            Some(_) => notes.push("idle".into()),
            None => {}
        }
        if holder.share < 1.0 {
            notes.push(format!("reserves {}", holder.share));
        }
        let job = format!("{} ({})", holder.job, holder.name);
        rows.push([job, holder.owner.to_string(), notes.join(", ")]);
    }
    for process in &gpu.reading.processes {
        let (job, note) = match process.job {
            Some(job) if gpu.holders.iter().any(|holder| holder.job == job) => continue,
            Some(job) => (job.to_string(), "has not reserved it"),
            None => ("-".into(), "outside Ganger"),
        };
        rows.push([
            job,
            or_dash(process.user.as_ref()),
            format!("{note}: {}", process_line(process)),
        ]);
    }
    if rows.is_empty() {
        let note = if gpu.is_busy { "not handed out" } else { "free" };
        rows.push(["-", "-", note].map(String::from));
    }
    rows
}

/// `pid 4242 (python), 9Gi`.
fn process_line(process: &GpuProcess) -> String {
    let mut line = format!("pid {}", process.pid);
    if let Some(program) = &process.program {
        line += &format!(" ({program})");
    }
    if let Some(bytes) = process.memory_bytes {
        line += &format!(", {}", size(bytes));
    }
    line
}

fn size(bytes: u64) -> String {
    Bytes(bytes).rough()
}

fn running_table(jobs: &[RunningJob]) -> Table {
    let mut table = Table::default();
    table.row([
        "RUNNING", "OWNER", "CPU", "RESERVED", "MEMORY", "RESERVED", "GPUS", "TIME", "REPLICAS",
    ]);
    let amount = |amounts: &BTreeMap<String, f64>, name| {
        or_dash(amounts.get(name).map(|amount| words::amount(name, *amount)))
    };
    for RunningJob { holder, uses } in jobs {
        let job = &holder.job;
        table.row([
            format!("{} ({})", job.id, job.name),
            job.owner.to_string(),
            or_dash(uses.get("cpu").map(|cpu| format!("{cpu:.1}"))),
            amount(&holder.holds, "cpu"),
            amount(uses, "memory"),
            amount(&holder.holds, "memory"),
            amount(&holder.holds, "gpu"),
            or_dash(words::duration(job.started_at, None)),
            words::tally(&job.replicas),
        ]);
    }
    table
}

fn waiting_table(jobs: &[WaitingJob]) -> Table {
    let mut table = Table::default();
    table.row(["WAITING", "OWNER", "QUEUE", "PLACE", "SUBMITTED", "REASON"]);
    for WaitingJob { job, place_in_line, .. } in jobs {
        table.row([
            format!("{} ({})", job.id, job.name),
            job.owner.to_string(),
            job.queue.to_string(),
            or_dash(*place_in_line),
            words::age(job.submitted_at),
            words::reason(&job.why).into(),
        ]);
    }
    table
}
