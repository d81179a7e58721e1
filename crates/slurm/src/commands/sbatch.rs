//! `sbatch`: submits a script.

use std::{
    fs::File,
    io::{self, Read},
    path::{self, Path},
};

use ganger_api::Job;
use ganger_client::Client;

use super::{Invocation, submitting::submit};
use crate::{
    error::{Error, Result},
    job::{Batch, Origin, Work},
    options::{Request, Script, Submitter},
    print,
    records::{self, State},
    submit::{Draft, Needs, Site, Translation},
    values::{JobName, Status},
};

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    let wrap = Request::read(Submitter::Sbatch, &call.given)?.wrap;
    let path = call.operands.first().map(Path::new);
    let (script, name) = match (wrap, path) {
        (Some(_), Some(_)) => {
            return Err(Error::failed("Script arguments not permitted with --wrap option"));
        }
        (Some(command), None) => (Script::wrapping(&command), "wrap"),
        (None, Some(path)) => {
            let unreadable = |_| Error::failed(format!("Unable to open file {}", path.display()));
            (Script::new(File::open(path).and_then(read).map_err(unreadable)?)?, file_name(path))
        }
        (None, None) => (Script::new(read(io::stdin())?)?, "sbatch"),
    };
    let request = Request::read_with(&script, &call.given)?;
    if request.shape.nodes > request.shape.tasks.or(request.shape.nodes) && !request.is_quiet {
        let (nodes, tasks) = (request.shape.nodes.unwrap_or(1), request.shape.least_nodes());
        call.say(format_args!(
            "Warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"
        ));
    }
    let arguments = call.operands.iter().skip(1).cloned().collect();
    let draft = Draft { has_own_request: true, ..draft(&request, &script, name, path, arguments) };

    let client = call.client()?;
    let Some(jobs) = submit(call, &client, draft).await? else { return Ok(0) };
    let Some(last) = jobs.last() else { return Ok(0) };
    if request.is_parsable {
        print::out(format_args!("{}\n", last.id))?;
    } else if !request.is_quiet {
        print::out(format_args!("Submitted batch job {}\n", last.id))?;
    }
    if request.waits { wait(&client, &JobName::whole(last.id), &jobs).await } else { Ok(0) }
}

/// The jobs for a script that is given to Ganger's own commands. It may be too large for `site`.
/// Without a client, its dependencies are taken on trust.
pub async fn read_script(
    bytes: Vec<u8>,
    path: &Path,
    site: &Site,
    client: Option<&Client>,
) -> Result<Translation> {
    let script = Script::new(bytes)?;
    let request = Request::read_with(&script, &[])?;
    let mut draft = draft(&request, &script, file_name(path), Some(path), Vec::new());
    draft.needs = Needs::look_up(client, &request.dependencies, &draft.name, None).await?;
    draft.translate(site)
}

fn draft<'a>(
    request: &'a Request,
    script: &'a Script,
    default_name: &str,
    path: Option<&Path>,
    arguments: Vec<String>,
) -> Draft<'a> {
    let batch = Batch {
        path: path
            .and_then(|path| path::absolute(path).ok())
            .map(|path| path.display().to_string()),
        arguments,
        files: request.files.clone(),
        export: request.export.clone(),
    };
    Draft {
        request,
        origin: Origin::Sbatch,
        name: request.name.clone().unwrap_or_else(|| default_name.into()),
        work: Work::Script(batch),
        script: Some(script),
        needs: Needs::default(),
        has_own_request: false,
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or("sbatch")
}

/// Reads at most one byte past the limit, so that an endless stream is refused too.
fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(Script::MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Waits for every element, and returns the highest exit code. Only a job that has completed gives 0.
async fn wait(client: &Client, name: &JobName, jobs: &[Job]) -> Result<u8> {
    for job in jobs {
        client.wait(job).await?;
    }
    let codes = records::find_one(client, name).await?.into_iter().map(|record| {
        match (record.state, record.status()) {
            (State::Completed, _) => 0,
            (_, Status::Exited(code)) => code.max(1),
            (_, Status::Killed(_)) => 1,
        }
    });
    Ok(codes.max().unwrap_or(1))
}
