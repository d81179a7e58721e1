//! `scontrol show job`.

use ganger_api::ListQuery;
use ganger_client::Client;
use jiff::Timestamp;

use crate::{
    commands::squeue::{Listed, MIN_JOB_AGE},
    error::{Error, Result, verdict},
    job::Label,
    records,
    values::{Elapsed, JobName, format_date, hosts},
};

/// The lines about each job that the name means, or about every recent job.
pub async fn describe(client: &Client, name: Option<&str>) -> Result<Vec<Vec<String>>> {
    let records = match name.map(JobName::parse) {
        Some(Some(name)) => records::find_one(client, &name).await?,
        Some(None) => Vec::new(),
        None => {
            let query =
                ListQuery { since: Some(Timestamp::now() - MIN_JOB_AGE), ..ListQuery::default() };
            records::list(client, query).await?
        }
    };
    match name {
        Some(_) if records.is_empty() => {
            return Err(Error::plain(format!("slurm_load_jobs error: {}", verdict::NO_SUCH_JOB)));
        }
        None if records.is_empty() => return Ok(vec![vec!["No jobs in the system".into()]]),
        _ => {}
    }
    let mut blocks = Vec::new();
    for row in records::rows(records, false) {
        blocks.push(lines(&Listed::with_settings(client, row).await));
    }
    Ok(blocks)
}

/// The keys are on the lines where Slurm has them. Those about what Ganger lacks are left out.
fn lines(listed: &Listed) -> Vec<String> {
    let (row, record) = (&listed.row, &listed.row.record);
    let or_null = |text: Option<&str>| text.unwrap_or("(null)").to_owned();
    let date = |time: Option<Timestamp>| time.map_or("Unknown".into(), format_date);

    let mut first = format!("JobId={}", record.id());
    if let Some(indexes) = row.index_text() {
        first += &format!(" ArrayJobId={} ArrayTaskId={indexes}", record.array());
    }
    if let Some(throttle) = record.throttle() {
        first += &format!(" ArrayTaskThrottle={throttle}");
    }
    let [uid, group, gid] =
        [record.uid(), record.group(), record.gid()].map(Option::unwrap_or_default);
    let priority = record.job.priority;
    let memory = match record.memory_per_cpu() {
        Some(size) => format!("MinMemoryCPU={size}"),
        None => format!("MinMemoryNode={}", record.memory()),
    };
    let mut lines = vec![
        format!("{first} JobName={}", record.name()),
        format!("UserId={}({uid}) GroupId={group}({gid})", record.user()),
        format!(
            "Priority={priority} Nice={} Account={} QOS=normal",
            priority.saturating_neg(),
            or_null(record.label(Label::Account))
        ),
        format!(
            "JobState={} Reason={} Dependency={}",
            record.state.long(),
            record.reason(),
            or_null(record.dependency().as_deref())
        ),
        format!(
            "Requeue={} Restarts={} BatchFlag={} ExitCode={}",
            u8::from(record.label(Label::NoRequeue).is_none()),
            record.restarts(),
            u8::from(record.is_batch()),
            record.status(),
        ),
        format!(
            "RunTime={} TimeLimit={}",
            record.elapsed().padded(),
            record.time_limit().format(Elapsed::padded)
        ),
        format!("SubmitTime={}", format_date(record.job.submitted_at)),
        format!(
            "StartTime={} EndTime={}",
            date(record.start_or_begin()),
            date(record.end_or_limit())
        ),
        format!("Partition={}", record.partition()),
        format!("NodeList={}", record.node_list().unwrap_or_default()),
    ];
    lines.extend(record.started().map(|_| format!("BatchHost={}", hosts::this_host())));
    lines.extend([
        format!(
            "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={}",
            record.nodes(),
            record.cpus(),
            record.tasks(),
            record.cpus_per_task()
        ),
        format!("TRES={}", record.tres()),
        format!("MinCPUsNode={} {memory}", record.cpus_per_task()),
        format!("Command={}", listed.command()),
        format!("WorkDir={}", or_null(record.folder())),
    ]);
    lines.extend(record.label(Label::Comment).map(|comment| format!("Comment={comment}")));
    if record.is_batch() {
        lines.extend([
            format!("StdErr={}", listed.stderr()),
            format!("StdIn={}", listed.stdin()),
            format!("StdOut={}", listed.stdout()),
        ]);
    }
    lines
}
