//! Routes by which a submitter's snapshots arrive. None gives one back.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    sync::Arc,
};

use axum::{Json, body::Body, extract::State};
use futures_util::StreamExt;
use ganger_api::{Error, Snapshot};
use ganger_archive::{Shelf, publish, snapshot};
use ganger_spec::{Bytes, SnapshotId, limits::SNAPSHOT_BYTES};
use tempfile::NamedTempFile;

use super::http::{DigestPath, Refusals, Reply};
use crate::{
    access::Caller,
    app::{App, blocking},
    driver::Control,
    host::Host,
    quota,
};

pub fn find(shelf: &Shelf, id: &SnapshotId) -> Result<Snapshot, Error> {
    match shelf.snapshot(id).metadata() {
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
    State(app): State<Arc<App>>,
    caller: Caller,
    DigestPath(digest): DigestPath,
) -> Reply<Snapshot> {
    let id = SnapshotId { owner: caller.name, digest };
    Ok(Json(blocking(move || find(&app.host.shelf(), &id)).await?))
}

/// Upload a snapshot: a tar archive, compressed with gzip, under its SHA-256
///
/// It answers once the snapshot is on disk. One that no job uses is deleted after an hour.
#[utoipa::path(put, path = "/v1/snapshots/{digest}", params(DigestPath), request_body(content = Vec<u8>, content_type = "application/gzip"), responses((status = 200, body = Snapshot), Refusals))]
pub async fn upload(
    State(app): State<Arc<App>>,
    caller: Caller,
    DigestPath(digest): DigestPath,
    body: Body,
) -> Reply<Snapshot> {
    let quota_left = quota::check(&app.host, &caller).await?;
    let (shelf, id) = (app.host.shelf(), SnapshotId { owner: caller.name, digest });
    let draft = receive(&app.host, body, quota_left).await?;
    let check = move || snapshot::check(draft.as_file(), digest).map(|()| draft).map_err(refused);
    let (draft, expected) = (blocking(check).await?, id.clone());
    let expect = move |control: &mut Control, now| control.expect_snapshot(now, &expected);
    app.driver.change_then(expect, |_, ()| Ok(())).await?;
    let store = move || {
        let bytes = draft.as_file().metadata().map_err(unstored)?.len();
        publish(draft, &shelf.snapshot(&id)).map_err(unstored)?;
        Ok(Snapshot { digest, bytes })
    };
    Ok(Json(blocking(store).await?))
}

/// No thread waits for the client.
async fn receive(
    host: &Arc<Host>,
    body: Body,
    quota_left: Option<Bytes>,
) -> Result<NamedTempFile, Error> {
    let folder = host.shelf().scraps();
    let begin = move || fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(folder));
    let mut draft = blocking(|| begin().map_err(unstored)).await?;
    let (mut pieces, mut size) = (body.into_data_stream(), 0);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(refused)?;
        size += piece.len();
        if size > SNAPSHOT_BYTES {
            return Err(refused(snapshot::too_large()));
        }
        if let Some(left) = quota_left.filter(|left| size as u64 > left.0) {
            let left = left.rough();
            return Err(refused(format!("it is larger than the {left} left of your disk quota")));
        }
        let host = Arc::clone(host);
        let write = move || {
            quota::check_room(&host, piece.len() as u64)?;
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
