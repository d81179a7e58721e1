//! The route by which a job's outputs leave.

use std::{
    io::{self, BufWriter},
    path::PathBuf,
    sync::Arc,
};

use axum::{extract::State, response::Response};
use ganger_api::{Error, OutputsQuery};
use ganger_archive::{ArchiveStore, Source, outputs::Bundle};
use ganger_controller::find_subset;
use ganger_core::Plan;
use ganger_linux::Account;
use ganger_spec::JobId;

use super::http::{JobPath, Params, Refusals, Refused, stream_of};
use crate::{access::Caller, os::blocking, server_state::ServerState, term::Term};

const PIECE_BYTES: usize = 256 << 10;

/// Stream the files that a job's attempts have left, as a tar archive
///
/// They are in a folder `TASK` if several tasks have outputs and none is named, and then in a
/// folder `INDEX` if the task has several replicas and none is named.
#[utoipa::path(get, path = "/v1/jobs/{job}/outputs", params(JobPath, OutputsQuery), responses((status = 200, body = Vec<u8>, content_type = "application/x-tar"), Refusals))]
pub async fn outputs(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<OutputsQuery>,
) -> Result<Response, Refused> {
    let id = term.id_of(&caller, job).await?;
    let plan = term.plan(id).await?;
    let find = move || {
        let location = OutputLocation::of(&term.server, id, &plan)?;
        Ok((location.with(|archives| choose(archives, id, &plan, &query))?, location))
    };
    let (chosen, location) = blocking(find).await?;
    Ok(stream_of("application/x-tar", async move |pieces| {
        let send = move || -> io::Result<()> {
            let mut bundle = Bundle::new(BufWriter::with_capacity(PIECE_BYTES, pieces));
            for (source, folder) in chosen {
                bundle
                    .add(&folder, location.with(|archives| archives.open_outputs(id, source))?)?;
            }
            bundle.finish()
        };
        let sent = blocking(|| send().map_err(Error::unavailable)).await;
        sent.inspect_err(|error| tracing::warn!("cannot send job {id}'s outputs: {error}"))
    }))
}

/// Where a job's outputs are, with the account whose rights it takes to look there.
struct OutputLocation {
    archives: ArchiveStore,
    account: Option<Account>,
}

impl OutputLocation {
    fn of(server: &ServerState, id: JobId, plan: &Plan) -> Result<Self, Error> {
        let Some(run_as) = &plan.submission.run_as else {
            return Ok(Self { archives: server.archives(), account: None });
        };
        Ok(Self {
            archives: server
                .engine
                .archives_of_account(run_as, id)
                .unwrap_or_else(|| server.archives()),
            account: Some(Account::for_job(run_as).map_err(Error::not_found)?),
        })
    }

    fn with<T>(&self, look: impl FnOnce(&ArchiveStore) -> T) -> T {
        match &self.account {
            Some(account) => account.act(|| look(&self.archives)),
            None => look(&self.archives),
        }
    }
}

/// One attempt of each replica, with the folder for its files.
fn choose(
    archives: &ArchiveStore,
    id: JobId,
    plan: &Plan,
    query: &OutputsQuery,
) -> Result<Vec<(Source, PathBuf)>, Error> {
    let part = find_subset(plan, query.task.as_ref(), query.index, query.indexes.as_ref())?;
    let tasks = plan.tasks().filter(|task| part.as_ref().is_none_or(|part| part.task == *task));
    let tasks: Vec<_> = tasks.filter(|task| !plan.task(*task).outputs.is_empty()).collect();
    let what = query.task.as_ref().map_or(format!("job {id}"), |task| format!("{id}/{task}"));
    if tasks.is_empty() {
        return Err(Error::not_found(format!("{what} declares no `outputs`")));
    }
    let mut sources = archives.sources(id).map_err(Error::unavailable)?;
    sources.retain(|source| {
        tasks.binary_search(&source.task).is_ok()
            && part.as_ref().is_none_or(|part| part.covers(source.task, source.index))
            && query.attempt.is_none_or(|attempt| attempt == source.attempt)
    });
    if sources.is_empty() {
        return Err(Error::not_found(format!("no such attempt of {what} has left outputs yet")));
    }
    let mut chosen = Vec::new();
    for attempts in sources.chunk_by(|one, next| one.task == next.task && one.index == next.index) {
        let Some(&latest) = attempts.last() else { continue };
        let mut folder = PathBuf::new();
        if tasks.len() > 1 {
            folder.push(plan.task_name(latest.task).as_str());
        }
        if query.index.is_none() && plan.task(latest.task).replica_count() > 1 {
            folder.push(latest.index.to_string());
        }
        chosen.push((latest, folder));
    }
    Ok(chosen)
}
