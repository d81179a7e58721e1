//! `ganger check`.

use std::path::PathBuf;

use ganger_spec::{JobSpec, TaskSpec};
use serde_json::json;

use crate::{
    error::{Error, Exit, Result},
    view::{Format, out, words::counted},
};

#[derive(clap::Args)]
pub struct Args {
    /// Job files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn check(args: Args, format: Format) -> Result<Exit> {
    let mut all_valid = true;
    for path in &args.files {
        let file = path.display().to_string();
        let outcome = ganger_jobfile::read(path);
        all_valid &= outcome.is_ok();
        let printed = match (outcome, format) {
            (Ok(jobs), Format::Text) => {
                out::print(format_args!("{}: ok ({})", out::harmless(&file), size(&jobs)))
            }
            (Ok(jobs), Format::Json) => {
                let names: Vec<_> = jobs.iter().map(|job| &job.name).collect();
                out::json(&json!({"file": file, "valid": true, "jobs": names, "problems": []}))
            }
            (Err(rejection), Format::Text) => {
                Error::from(rejection).report();
                Ok(())
            }
            (Err(rejection), Format::Json) => {
                let problems = &rejection.problems;
                out::json(&json!({"file": file, "valid": false, "jobs": [], "problems": problems}))
            }
        };
        out::even_if_unread(printed)?;
    }
    Ok(if all_valid { Exit::SUCCESS } else { Exit::BAD_INPUT })
}

fn size(jobs: &[JobSpec]) -> String {
    let tasks = || jobs.iter().flat_map(|job| job.tasks.values());
    let counts = [
        counted(jobs.len() as u64, "job"),
        counted(tasks().count() as u64, "task"),
        counted(tasks().map(TaskSpec::replica_count).sum(), "replica"),
    ];
    counts.join(", ")
}
