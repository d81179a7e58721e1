//! Refusing what would add to a disk quota that is used up, or eat into the server's reserve.

use std::sync::Arc;

use ganger_api::Error;
use ganger_linux::disk::Space;
use ganger_spec::Bytes;

use crate::{access::Caller, os::blocking, server_state::ServerState};

/// Fails if the caller keeps more on the server than their quota allows. Otherwise returns how
/// much more they may keep, if they have a quota.
pub async fn check(server: &Arc<ServerState>, caller: &Caller) -> Result<Option<Bytes>, Error> {
    let (Some(sharing), Some(account)) = (&server.sharing, &caller.account) else {
        return Ok(None);
    };
    let Some(quota) = sharing.quotas.of(&account.name) else { return Ok(None) };
    let owner = account.run_as(&sharing.folder.users());
    let server = Arc::clone(server);
    let used = blocking(move || {
        let used = server.engine.disk_used_by(&owner, &server.home.run(), &server.log_dir);
        used.map_err(|error| Error::unavailable(format!("cannot measure the disk quota: {error}")))
    });
    let used = used.await?;
    match quota.0.checked_sub(used.0) {
        Some(left) => Ok(Some(Bytes(left))),
        None => Err(Error::conflict(format!(
            "{} keeps {} on the server, and has a disk quota of {quota}; remove finished jobs \
             with `ganger rm`",
            account.name,
            used.rough()
        ))),
    }
}

/// An upload may eat into the reserve if it takes no more than this fraction of what is free.
const HARMLESS_PART: u64 = 8;

/// Fails if `bytes` more among the logs would take much of the server's reserve.
pub fn check_room(server: &ServerState, bytes: u64) -> Result<(), Error> {
    match Space::of(&server.log_dir).ok().and_then(|space| space.bytes) {
        Some(disk) if bytes > disk.room().max(disk.free / HARMLESS_PART) => {
            Err(Error::conflict(format!(
                "the server's disk has no room for the snapshot: it keeps {} free for other jobs",
                Bytes(disk.reserve).rough()
            )))
        }
        _ => Ok(()),
    }
}
