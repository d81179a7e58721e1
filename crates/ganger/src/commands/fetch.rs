//! `ganger fetch`.

use std::{
    fs,
    io::{BufReader, Seek},
    path::PathBuf,
};

use ganger_api::{OutputsQuery, Part};
use ganger_archive::{Root, unpack};
use serde_json::json;

use crate::{
    client::Client,
    error::{Error, Exit, Result},
    target::Target,
    view::{Format, out, words},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
    /// The folder for the files, in which they replace any of the same name [default: outputs-ID]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Those of this attempt, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
}

pub async fn fetch(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let Target { job, part: Part { task, index } } = args.target;
    let job = client.job(&job, None, 0).await?.job;
    let folder = args.to.unwrap_or_else(|| format!("outputs-{}", job.id).into());
    let shown = folder.display().to_string();
    let unwritable = |error| Error::input(format!("cannot write in {shown}: {error}"));

    // Nothing is unpacked until all has arrived. Outputs may be too large for `/tmp`.
    let nearest = folder.ancestors().find(|it| it.is_dir()).unwrap_or(".".as_ref());
    let mut archive = tempfile::tempfile_in(nearest).map_err(unwritable)?;
    client.outputs(job.id, &OutputsQuery { task, index, attempt: args.attempt }, &archive).await?;
    let root = fs::create_dir_all(&folder).and_then(|()| Root::open(&folder));
    let files = archive.rewind().and(root).and_then(|root| unpack(BufReader::new(archive), &root));
    let files = files.map_err(unwritable)?;
    if !job.state.is_final() {
        out::warn(format_args!("job {} has not ended, so there may be more", job.id));
    }
    format.print(&json!({"folder": shown, "files": files}), |_| {
        format!("fetched {} to {shown}", words::counted(files, "file"))
    })?;
    Ok(Exit::SUCCESS)
}
