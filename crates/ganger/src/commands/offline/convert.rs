//! `ganger convert`.

use std::path::PathBuf;

use ganger_api::Stream;
use ganger_jobfile::{Contents, Purpose, parse_together, print, print_queue};
use serde_json::json;

use crate::{
    commands::{Context, Execute, runtime},
    error::{Error, Exit, Result},
    output::{Format, out},
    submission::{files, files::Documents, scripts::Translator},
};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests, batch scripts, or folders of manifests; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    manifests: files::ManifestOptions,
    /// Leave out what only the Kubernetes engine reads
    #[arg(long)]
    local: bool,
}

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let purpose = if self.local { Purpose::Convert } else { Purpose::Export };
        let format = context.format;
        let (scripts, others) = files::part_scripts(files::sources(&self.files)?);
        let mut contents = Contents::default();
        if !others.is_empty() {
            contents = parse_together(&others, &self.manifests.read_options(purpose))?;
        }
        if !scripts.is_empty() {
            let client = context.into_client().ok();
            runtime()?.block_on(async {
                let translator = Translator::offline(client.as_ref()).await;
                files::add_scripts(&mut contents, &translator, &scripts, true).await
            })?;
        }
        let mut documents = files::warn_and_sort(contents);
        check_has_native_form(&documents)?;
        if self.local {
            for job in &mut documents.jobs {
                job.kubernetes = None;
                for task in job.tasks.values_mut() {
                    task.kubernetes = None;
                }
            }
        }
        let text = match format {
            Format::Text => as_yaml(&documents),
            Format::Json => as_json_lines(&documents),
        };
        out::write(Stream::Stdout, text.as_bytes())?;
        Ok(Exit::SUCCESS)
    }
}

fn check_has_native_form(Documents { jobs, apply }: &Documents) -> Result<()> {
    if !apply.services.is_empty() || !apply.templates.is_empty() {
        return Err(Error::input("services and templates are in their native form already"));
    }
    if jobs.is_empty()
        && apply.queues.is_empty()
        && let Some(definition) = apply.definitions.first()
    {
        return Err(Error::input(format!(
            "a {} has no native form of its own; convert it together with what refers to it",
            definition.kind
        )));
    }
    Ok(())
}

fn as_yaml(Documents { jobs, apply }: &Documents) -> String {
    let printed: Vec<_> =
        apply.queues.iter().map(print_queue).chain(jobs.iter().map(print)).collect();
    printed.join("---\n")
}

fn as_json_lines(Documents { jobs, apply }: &Documents) -> String {
    let mut lines = String::new();
    for queue in &apply.queues {
        let mut queue = json!(queue);
        queue["kind"] = "queue".into();
        lines += &format!("{queue}\n");
    }
    for job in jobs {
        lines += &serde_json::to_string(job).expect("a job has only text for keys");
        lines.push('\n');
    }
    lines
}
