//! `ganger check`.

use std::path::PathBuf;

use ganger_jobfile::{Document, Purpose};
use ganger_spec::{JobSpec, QueueSpec, TaskSpec};
use serde_json::json;

use crate::{
    error::{Error, Exit, Result},
    view::{Format, out, words::counted},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files of jobs and queues; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn check(args: Args, format: Format) -> Result<Exit> {
    let mut all_valid = true;
    for path in &args.files {
        let file = path.display().to_string();
        let outcome = ganger_jobfile::read_for(Purpose::Check, path).map(by_kind);
        all_valid &= outcome.is_ok();
        let printed = match (outcome, format) {
            (Ok((jobs, queues)), Format::Text) => {
                out::print(format_args!("{}: ok ({})", out::harmless(&file), size(&jobs, &queues)))
            }
            (Ok((jobs, queues)), Format::Json) => {
                let jobs: Vec<_> = jobs.iter().map(|job| &job.name).collect();
                let queues: Vec<_> = queues.iter().map(|queue| &queue.name).collect();
                out::json(&json!({
                    "file": file, "valid": true, "jobs": jobs, "queues": queues, "problems": [],
                }))
            }
            (Err(rejection), Format::Text) => {
                Error::from(rejection).report();
                Ok(())
            }
            (Err(rejection), Format::Json) => {
                let problems = &rejection.problems;
                out::json(&json!({
                    "file": file, "valid": false, "jobs": [], "queues": [], "problems": problems,
                }))
            }
        };
        out::even_if_unread(printed)?;
    }
    Ok(if all_valid { Exit::SUCCESS } else { Exit::BAD_INPUT })
}

fn by_kind(documents: Vec<Document>) -> (Vec<JobSpec>, Vec<QueueSpec>) {
    let (mut jobs, mut queues) = (Vec::new(), Vec::new());
    for document in documents {
        match document {
            Document::Job(job) => jobs.push(job),
            Document::Queue(queue) => queues.push(queue),
        }
    }
    (jobs, queues)
}

fn size(jobs: &[JobSpec], queues: &[QueueSpec]) -> String {
    let tasks = || jobs.iter().flat_map(|job| job.tasks.values());
    let counts = [
        (queues.len() as u64, "queue"),
        (jobs.len() as u64, "job"),
        (tasks().count() as u64, "task"),
        (tasks().map(TaskSpec::replica_count).sum(), "replica"),
    ];
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    present.map(|(count, noun)| counted(count, noun)).collect::<Vec<_>>().join(", ")
}
