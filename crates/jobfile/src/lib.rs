//! Reads and prints job files.
//!
//! Bytes become text (`source`), text becomes a tree that remembers positions (`yaml`, `tree`),
//! and the tree becomes jobs (`job`, `task`). What is wrong on the way ends up in a [`Rejection`].

mod fields;
mod job;
pub mod limits;
mod reader;
mod rejection;
mod source;
mod task;
mod tree;
mod yaml;

use std::path::Path;

use ganger_spec::{JobSpec, Name};

use crate::rejection::Faults;
pub use crate::rejection::{Located, Rejection};

/// The valid jobs in a file, at least one. The path `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<JobSpec>, Rejection> {
    parse(&source::read(path)?, &source::label(path))
}

/// Like [`read`]. `file` appears in problems, and its stem names a job that has no `name`.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<JobSpec>, Rejection> {
    let text = source::decode(bytes, file)?;
    let stem = Path::new(file).file_stem().unwrap_or_default();
    let mut faults = Faults::default();
    let jobs = jobs_in(&text, &Name::resembling(&stem.to_string_lossy()), &mut faults);
    if !faults.is_empty() {
        Err(faults.into_rejection(file, &text))
    } else if jobs.is_empty() {
        Err(Rejection::of_file(file, "there is no job in the file"))
    } else {
        Ok(jobs)
    }
}

/// The lines of a file that are not blank, at least one. The path `-` is standard input.
pub fn lines(path: &Path) -> Result<Vec<String>, Rejection> {
    let file = source::label(path);
    let text = source::decode(&source::read(path)?, &file)?;
    // Files that were joined keep a byte-order mark at each seam.
    let unmarked = text.lines().map(|line| line.trim_start_matches(source::BYTE_ORDER_MARK));
    let lines: Vec<_> =
        unmarked.filter(|line| !line.trim().is_empty()).map(str::to_owned).collect();
    if lines.is_empty() {
        return Err(Rejection::of_file(&file, "the file is empty, or has only blank lines"));
    }
    Ok(lines)
}

/// YAML that [`parse`] reads as the same job.
pub fn print(job: &JobSpec) -> String {
    serde_saphyr::to_string(job).expect("a job is made of text, numbers, lists and maps")
}

fn jobs_in(text: &str, default_name: &Name, faults: &mut Faults) -> Vec<JobSpec> {
    let mut documents = yaml::Documents::new(text);
    let mut jobs = Vec::new();
    let mut tasks = 0;
    while !faults.is_full()
        && let Some(document) = documents.next(faults)
    {
        let Some(job) = job::read(&document, default_name, faults) else { continue };
        tasks += job.tasks.len();
        jobs.push(job);
        if jobs.len() > limits::JOBS || tasks > limits::TASKS {
            let (jobs, tasks) = (limits::JOBS, limits::TASKS);
            let message = format!("a file is over the limit of {jobs} jobs or {tasks} tasks");
            faults.add(document.at, &[], message);
            break;
        }
    }
    jobs
}
