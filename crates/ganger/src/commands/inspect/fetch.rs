//! `ganger fetch`.

use std::{
    fs,
    io::{BufReader, Seek},
    path::PathBuf,
};

use ganger_api::{OutputsQuery, Part};
use ganger_archive::{Root, unpack};
use ganger_client::Client;
use serde_json::json;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, out},
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(value_name = "JOB")]
    target: Selection,
    /// The folder for the files, in which they replace any of the same name [default: outputs-ID]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Those of this attempt, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Selection { target, range: indexes } = self.target;
        let Target { job, part: Part { task, index } } = target;
        let job = client.job(&job).await?;
        let folder = self.to.unwrap_or_else(|| format!("outputs-{}", job.id).into());
        let shown = folder.display().to_string();
        let unwritable = |error| Error::input(format!("cannot write in {shown}: {error}"));

        // Nothing is unpacked until all has arrived. Outputs may be too large for `/tmp`.
        let nearest = folder.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(".".as_ref());
        let mut archive = tempfile::tempfile_in(nearest).map_err(unwritable)?;
        client
            .outputs(
                job.id,
                &OutputsQuery { task, index, indexes, attempt: self.attempt },
                &archive,
            )
            .await?;
        archive.rewind().map_err(unwritable)?;
        fs::create_dir_all(&folder).map_err(unwritable)?;
        let root = Root::open(&folder).map_err(unwritable)?;
        let files = unpack(BufReader::new(archive), &root).map_err(unwritable)?;
        if !job.state.is_final() {
            out::warn(format_args!("job {} has not ended, so there may be more", job.id));
        }
        format.print(&json!({"folder": shown, "files": files}), |_| {
            format!("fetched {} to {shown}", words::counted(files, "file"))
        })?;
        Ok(Exit::SUCCESS)
    }
}
