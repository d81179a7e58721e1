//! `ganger convert`.

use std::path::PathBuf;

use ganger_jobfile::{Purpose, parse_together, print, print_queue};
use serde_json::json;

use super::file::{self, Sorted};
use crate::{
    error::{Error, Exit, Result},
    view::{Format, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of manifests; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    manifests: file::ManifestOptions,
    /// Leave out what only the Kubernetes engine reads
    #[arg(long)]
    local: bool,
}

pub fn convert(args: Args, format: Format) -> Result<Exit> {
    let setting =
        args.manifests.setting(if args.local { Purpose::Convert } else { Purpose::Export });
    let contents = parse_together(&file::sources(&args.files)?, &setting)?;
    let Sorted { mut jobs, lasting } = file::sort(file::show_warnings(contents));
    if lasting.services.len() + lasting.templates.len() > 0 {
        return Err(Error::input("services and templates are in their native form already"));
    }
    if let Some(only) =
        lasting.definitions.first().filter(|_| jobs.len() + lasting.queues.len() == 0)
    {
        return Err(Error::input(format!(
            "a {} has no native form of its own; convert it together with what refers to it",
            only.kind
        )));
    }
    for job in jobs.iter_mut().filter(|_| args.local) {
        job.kubernetes = None;
        job.tasks.values_mut().for_each(|task| task.kubernetes = None);
    }
    let printed = match format {
        Format::Json => {
            let queues = lasting.queues.iter().map(|queue| {
                let mut queue = json!(queue);
                queue["kind"] = "queue".into();
                queue
            });
            let json = queues.map(|it| it.to_string()).chain(jobs.iter().map(to_json));
            json.map(|document| document + "\n").collect::<Vec<_>>()
        }
        Format::Text => {
            lasting.queues.iter().map(print_queue).chain(jobs.iter().map(print)).collect()
        }
    };
    out::write(
        ganger_api::Stream::Stdout,
        printed.join(if format == Format::Text { "---\n" } else { "" }).as_bytes(),
    )?;
    Ok(Exit::SUCCESS)
}

fn to_json(job: &ganger_spec::JobSpec) -> String {
    serde_json::to_string(job).expect("a job has only text for keys")
}
