//! Jobs, tasks and replicas in words.

use ganger_api::{Event, Failure, Job, JobDetail, JobState, Replica, Task, TaskState};
use ganger_spec::{Bytes, Role};

use super::words::{self, explained, or_dash, word};
use crate::output::{Table, out::harmless};

/// `job 17 (train)`.
pub fn title(job: &Job) -> String {
    format!("job {} ({})", job.id, job.name)
}

/// The job's state and the reason for it, on one line.
pub fn headline(job: &Job) -> String {
    let title = title(job);
    let state = word(job.state);
    let what = match words::duration(job.started_at, job.ended_at) {
        _ if !job.state.is_final() => format!("{title} is {state}"),
        Some(took) if job.state == JobState::Succeeded => {
            return format!("{title} {state} in {took}");
        }
        Some(took) => format!("{title} {state} after {took}"),
        None => format!("{title} {state}"),
    };
    explained(what, &job.why)
}

pub fn event_line(event: &Event) -> String {
    format!("[{} {}] {}", event.job, event.job_name, harmless(&event.message))
}

pub fn task_line(task: &Task) -> String {
    explained(format_args!("{} {}", task.name, word(task.state)), &task.why)
}

pub fn replica_line(replica: &Replica, alone: bool) -> String {
    let mut what = words::replica(&replica.task, replica.index, alone);
    if let Some(item) = &replica.item {
        what += &format!(" ({})", harmless(item));
    }
    what += &format!(" {}", word(replica.state));
    if replica.attempts > 1 {
        what += &format!(" on attempt {}", replica.attempts);
    }
    explained(what, &replica.latest.why)
}

/// How a job ended; unless it succeeded, also what was skipped and what failed.
pub fn ending(detail: &JobDetail) -> String {
    let mut lines = vec![headline(&detail.job)];
    if detail.job.state != JobState::Succeeded {
        let skipped = detail.tasks.iter().filter(|task| task.state == TaskState::Skipped);
        lines.extend(skipped.map(|task| format!("  {}", task_line(task))));
        let shown: u64 = detail.tasks.iter().map(|task| task.replicas.skipped).sum();
        if let more @ 1.. = detail.job.replicas.skipped.saturating_sub(shown) {
            lines.push(format!("  and {more} more skipped; see `ganger why {}`", detail.job.id));
        }
        lines.extend(failures(detail));
    }
    lines.join("\n")
}

/// The replicas that failed, each with the last lines of its output.
pub fn failures(detail: &JobDetail) -> Vec<String> {
    let mut lines = Vec::new();
    for Failure { replica, tolerated, last_lines } in &detail.failures {
        let task = detail.tasks.iter().find(|task| task.name == replica.task);
        let alone = task.is_some_and(|task| task.replicas.total == 1);
        let remark = if *tolerated { " (allowed to fail)" } else { "" };
        lines.push(format!("  {}{remark}", replica_line(replica, alone)));
        lines.extend(last_lines.iter().map(|line| format!("    | {}", as_last_drawn(line))));
    }
    let failed = detail.job.replicas.failed;
    if let more @ 1.. = failed.saturating_sub(detail.failures.len() as u64) {
        let id = detail.job.id;
        lines.push(format!("  and {more} more failed; see `ganger tasks {id} --state failed`"));
    }
    lines
}

/// A line of output without its colours, or the earlier frames of a progress bar.
fn as_last_drawn(line: &str) -> String {
    let frame = line.trim_end().rsplit('\r').next().unwrap_or_default();
    harmless(&console::strip_ansi_codes(frame).replace('\t', "    "))
}

pub fn task_table(tasks: &[Task]) -> Table {
    let mut table = Table::default();
    table.row(["TASK", "STATE", "OK", "TIME", "REASON"]);
    for task in tasks {
        let name = match task.role {
            Role::Main => task.name.to_string(),
            role => format!("{} ({})", task.name, word(role)),
        };
        table.row([
            name,
            word(task.state),
            words::score(&task.replicas),
            or_dash(words::duration(task.started_at, task.ended_at)),
            words::reason(&task.why).into(),
        ]);
    }
    table
}

pub fn replica_table(replicas: &[Replica]) -> Table {
    let has_items = replicas.iter().any(|replica| replica.item.is_some());
    let mut table = Table::default();
    let rest = ["STATE", "ATTEMPTS", "EXIT", "TIME", "CPU", "MEMORY", "NODE", "GPUS", "REASON"];
    table.row(["TASK", "INDEX"].into_iter().chain(has_items.then_some("ITEM")).chain(rest));
    for Replica { task, index, item, state, attempts, latest } in replicas {
        let so_far = match state {
            TaskState::Running => words::duration(latest.started_at, None),
            _ => None,
        };
        let rest = [
            word(state),
            attempts.to_string(),
            or_dash(latest.exit_code),
            or_dash(latest.duration_seconds.map(words::seconds).or(so_far)),
            or_dash(latest.cpu_seconds.map(words::seconds)),
            or_dash(latest.peak_memory_bytes.map(|bytes| Bytes(bytes).rough())),
            or_dash(latest.node.as_ref()),
            or_dash(words::list(&latest.gpus)),
            words::reason(&latest.why).into(),
        ];
        let item = has_items.then(|| or_dash(item.as_ref()));
        table.row([task.to_string(), index.to_string()].into_iter().chain(item).chain(rest));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_output_loses_colours_and_overdrawn_frames() {
        assert_eq!(as_last_drawn("10%\r\u{1b}[31m20%\u{1b}[0m\t\u{7}\r"), r"20%    \u{7}");
    }
}
