//! `ganger check`.

use std::path::PathBuf;

use ganger_jobfile::{Contents, Purpose, Source};
use ganger_spec::TaskSpec;
use serde_json::json;

use super::file::{self, Sorted};
use crate::{
    error::{Error, Exit, Result},
    view::{Format, out, words::counted},
};

#[derive(clap::Args)]
pub struct Args {
    /// Job files or manifests; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn check(args: Args, format: Format) -> Result<Exit> {
    let mut all_valid = true;
    for path in &args.files {
        let file = path.display().to_string();
        let outcome = Source::read(path).and_then(|source| source.parse(&Purpose::Check.into()));
        all_valid &= outcome.is_ok();
        let printed = match (outcome, format) {
            (Ok(contents), Format::Text) => {
                let size = size(&file::sort(file::show_warnings(contents)));
                out::print(format_args!("{}: ok ({size})", out::harmless(&file)))
            }
            (Ok(Contents { documents, warnings }), Format::Json) => {
                let Sorted { jobs, lasting } = file::sort(documents);
                let jobs: Vec<_> = jobs.iter().map(|job| &job.name).collect();
                let queues: Vec<_> = lasting.queues.iter().map(|queue| &queue.name).collect();
                out::json(&json!({
                    "file": file, "valid": true, "jobs": jobs, "queues": queues, "problems": [],
                    "warnings": warnings,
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
                    "warnings": [],
                }))
            }
        };
        out::even_if_unread(printed)?;
    }
    Ok(if all_valid { Exit::SUCCESS } else { Exit::BAD_INPUT })
}

fn size(Sorted { jobs, lasting }: &Sorted) -> String {
    let tasks = || jobs.iter().flat_map(|job| job.tasks.values());
    let counts = [
        (lasting.queues.len() as u64, "queue"),
        (lasting.definitions.len() as u64, "definition"),
        (lasting.services.len() as u64, "service"),
        (lasting.templates.len() as u64, "template"),
        (jobs.len() as u64, "job"),
        (tasks().count() as u64, "task"),
        (tasks().map(TaskSpec::replica_count).sum(), "replica"),
    ];
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    let words: Vec<_> = present.map(|(count, noun)| counted(count, noun)).collect();
    if words.is_empty() { "nothing to run".to_owned() } else { words.join(", ") }
}
