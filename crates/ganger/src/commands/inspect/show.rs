//! `ganger show`.

use std::io::{IsTerminal, stdout};

use ganger_api::Stream;
use ganger_client::Client;
use ganger_spec::JobRef;

use crate::{
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// A job's id or name
    job: JobRef,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if let Some(parent) = client.find_parent(&self.job).await? {
            return Err(Error::input(format!(
                "show is for jobs, and this is the {}; `ganger ls --name {}` lists its jobs",
                view::parent::title(&parent.job),
                parent.job.name
            )));
        }
        let detail = client.job_detail(&self.job, None, 0).await?;
        let spec = client.job_file(&detail.job.id.into()).await?;
        match format {
            Format::Json => out::json(&spec)?,
            Format::Text if stdout().is_terminal() => out::print(ganger_jobfile::print(&spec))?,
            // A file must have every character as it is.
            Format::Text => out::write(Stream::Stdout, ganger_jobfile::print(&spec).as_bytes())?,
        }
        if detail.has_snapshot {
            out::note(format_args!(
                "ganger: {} has a snapshot, which this file lacks; submit it from the same folder, with --snapshot",
                view::job::title(&detail.job)
            ));
        }
        Ok(Exit::SUCCESS)
    }
}
