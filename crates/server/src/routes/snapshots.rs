//! Routes by which a submitter's snapshots arrive. None gives one back.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    sync::Arc,
};

use axum::{Json, body::Body, extract::State};
use futures_util::StreamExt;
use ganger_api::{Error, Snapshot};
use ganger_archive::{ArchiveStore, publish, snapshot};
use ganger_spec::{Bytes, SnapshotId, limits::SNAPSHOT_BYTES};
use tempfile::NamedTempFile;

use super::http::{DigestPath, Refusals, Reply};
use crate::{
    access::Caller, admission::quota, controller::Controller, os::blocking,
    server_state::ServerState, term::Term,
};

pub fn find(archives: &ArchiveStore, id: &SnapshotId) -> Result<Snapshot, Error> {
    match archives.snapshot(id).metadata() {
        Ok(found) => Ok(Snapshot { digest: id.digest, bytes: found.len() }),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Error::not_found(format!("{} has uploaded no snapshot {}", id.owner, id.digest)))
        }
        Err(error) => Err(Error::unavailable(format!("cannot look for the snapshot: {error}"))),
    }
}

/// Say whether the caller has uploaded a snapshot that is still kept
#[utoipa::path(get, path = "/v1/snapshots/{digest}", params(DigestPath), responses((status = 200, body = Snapshot), Refusals))]
pub async fn snapshot(
    State(term): State<Arc<Term>>,
    caller: Caller,
    DigestPath(digest): DigestPath,
) -> Reply<Snapshot> {
    let id = SnapshotId { owner: caller.name, digest };
    Ok(Json(blocking(move || find(&term.server.archives(), &id)).await?))
}

/// Upload a snapshot: a tar archive, compressed with gzip, under its SHA-256
///
/// It answers once the snapshot is on disk. One that no job uses is deleted after an hour.
#[utoipa::path(put, path = "/v1/snapshots/{digest}", params(DigestPath), request_body(content = Vec<u8>, content_type = "application/gzip"), responses((status = 200, body = Snapshot), Refusals))]
pub async fn upload(
    State(term): State<Arc<Term>>,
    caller: Caller,
    DigestPath(digest): DigestPath,
    body: Body,
) -> Reply<Snapshot> {
    let quota_left = quota::check(&term.server, &caller).await?;
    let archives = term.server.archives();
    let id = SnapshotId { owner: caller.name, digest };
    let draft = receive(&term.server, body, quota_left).await?;
    let check = move || snapshot::check(draft.as_file(), digest).map(|()| draft).map_err(refused);
    let draft = blocking(check).await?;
    let expected = id.clone();
    let expect = move |controller: &mut Controller, now| controller.expect_snapshot(now, &expected);
    term.controller.commit(expect).await?;
    let store = move || {
        let bytes = draft.as_file().metadata().map_err(unstored)?.len();
        publish(draft, &archives.snapshot(&id)).map_err(unstored)?;
        Ok(Snapshot { digest, bytes })
    };
    Ok(Json(blocking(store).await?))
}

/// Writes the body to a temporary file, piece by piece, so that no thread waits for the client.
async fn receive(
    server: &Arc<ServerState>,
    body: Body,
    quota_left: Option<Bytes>,
) -> Result<NamedTempFile, Error> {
    let folder = server.archives().temporary_folder();
    let begin = move || fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(folder));
    let mut draft = blocking(|| begin().map_err(unstored)).await?;
    let mut pieces = body.into_data_stream();
    let mut size = 0;
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(refused)?;
        size += piece.len();
        if size > SNAPSHOT_BYTES {
            return Err(refused(snapshot::too_large()));
        }
        if let Some(left) = quota_left
            && size as u64 > left.0
        {
            let left = left.rough();
            return Err(refused(format!("it is larger than the {left} left of your disk quota")));
        }
        let server = Arc::clone(server);
        let write = move || {
            quota::check_room(&server, piece.len() as u64)?;
            draft.write_all(&piece).map(|()| draft).map_err(unstored)
        };
        draft = blocking(write).await?;
    }
    Ok(draft)
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the snapshot is refused: {cause}"))
}

fn unstored(error: io::Error) -> Error {
    Error::unavailable(format!("cannot store the snapshot: {error}"))
}
