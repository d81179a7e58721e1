//! Job files, through the crate's public functions.

mod encodings;
mod forms;
mod limits;
mod literals;
mod pods;
mod problems;
mod properties;
mod scheduling;
mod secrets;
mod sheets;

use ganger_jobfile::{Document, Purpose, Rejection, Source, parse};
use ganger_spec::{JobSpec, TaskSpec};

fn job(text: impl AsRef<[u8]>) -> JobSpec {
    let mut jobs = parse(text.as_ref(), "job.yaml").unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(jobs.len(), 1);
    jobs.remove(0)
}

fn read(path: &std::path::Path) -> Result<Vec<JobSpec>, Rejection> {
    let contents = Source::read(path)?.parse(&Purpose::Submit.into())?;
    Ok(contents.documents.into_iter().filter_map(Document::job).collect())
}

/// A task with these fields, in a job that also has the tasks `a` and `b`.
fn task(fields: &str) -> TaskSpec {
    job(format!("tasks: {{t: {{run: x, {fields}}}, a: x, b: x}}")).tasks[0].clone()
}

fn rejection(text: impl AsRef<[u8]>) -> Rejection {
    parse(text.as_ref(), "job.yaml").map(|jobs| jobs.len()).unwrap_err()
}

fn problems(text: impl AsRef<[u8]>) -> Vec<String> {
    rejection(text).problems.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, expected: &str) {
    let found = problems(text);
    assert!(matches!(&found[..], [only] if only.contains(expected)), "{expected:?}: {found:#?}");
}
