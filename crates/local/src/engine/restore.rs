//! Putting back the files in `run` after somebody has deleted them.
//!
//! The next engine finds keepers by their journals. One that it missed would have its attempt
//! started again beside it. A deleted file lives on while it is open, so it can be copied back.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use ganger_core::NodeInfo;
use rustix::process::Signal;

use super::fleet::Fleet;
use crate::{
    folder::{Folder, make_private},
    journal, node,
    process::{self, Process},
    protocol::KeeperId,
};

/// How long keepers get to listen again. Those of the first release never do.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(5);

/// An engine's work of putting files back, which is under way.
pub struct Restoring(pub(super) Receiver<io::Result<Restored>>);

#[derive(Default)]
pub(super) struct Restored {
    /// The sockets that keepers have been told to make again.
    sockets: Vec<PathBuf>,
    was_needed: bool,
}

impl Restoring {
    /// Blocks until the next engine could adopt the keepers. Says whether anything was missing.
    pub fn wait(self) -> io::Result<bool> {
        let Restored { sockets, was_needed } = self.0.recv().map_err(io::Error::other)??;
        let deadline = Instant::now() + KEEPER_TIMEOUT;
        while !sockets.iter().all(|socket| socket.exists()) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        Ok(was_needed)
    }
}

/// For an engine that runs. Each live keeper then replaces the copy with a journal of its own.
pub(super) fn restore(fleet: &mut Fleet, node: &NodeInfo) -> io::Result<Restored> {
    let mut restored =
        Restored { was_needed: !fleet.site.folder.is_in_place(), ..Restored::default() };
    if restored.was_needed {
        fleet.site.folder = Folder::open(make_private(&fleet.site.folder.path)?)?;
    }
    let folder = &fleet.site.folder;
    restored.was_needed |= node::restore_incarnation(folder.run_dir(), node.incarnation)?;
    // A keeper that is leaving deletes its own files.
    for (id, link) in fleet.links.iter().filter(|(_, link)| link.needs_files()) {
        let (journal, socket) = (folder.journal(*id), folder.socket_path(*id));
        let has_lost_journal = !journal.exists();
        if has_lost_journal {
            journal::copy(&link.journal, &journal)?;
            restored.was_needed = true;
        }
        if link.channel.is_some()
            && (has_lost_journal || (!link.adopted && !socket.exists()))
            && let Some(header) = journal::read(&link.journal)?.header
        {
            header.keeper.signal(Signal::HUP);
            restored.sockets.push(socket);
        }
    }
    Ok(restored)
}

/// For an engine that starts: finds the keepers whose journals were deleted while none ran. Their
/// jobs may have gone with the store, so they are not adopted. Each is killed and its journal put
/// back, and the engine then deals with it as with any keeper that has died.
pub(super) fn recover_orphans(folder: &Folder) -> io::Result<()> {
    for stat in process::all()? {
        if stat.name == "ganger-keeper"
            && let Some((id, file)) = deleted_journal(stat.process, &folder.path)
            && !folder.journal(id).exists()
            && journal::read(&file)?.header.is_some_and(|header| header.keeper == stat.process)
        {
            log::warn!(
                "the files of keeper {id} were deleted, so its attempt is stopped, and is lost"
            );
            stat.process.signal(Signal::KILL);
            journal::copy(&file, &folder.journal(id))?;
        }
    }
    Ok(())
}

/// The journal that `keeper` has open, if it was in `folder` and has been deleted.
fn deleted_journal(keeper: Process, folder: &Path) -> Option<(KeeperId, File)> {
    let proc = PathBuf::from(format!("/proc/{}", keeper.pid().as_raw_pid()));
    // In another mount namespace, the same path may be another server's.
    if fs::read_link(proc.join("ns/mnt")).ok()? != fs::read_link("/proc/self/ns/mnt").ok()? {
        return None;
    }
    fs::read_dir(proc.join("fd")).ok()?.flatten().find_map(|descriptor| {
        let target = fs::read_link(descriptor.path()).ok()?;
        let name = target.strip_prefix(folder).ok()?.to_str()?;
        let id = name.strip_suffix(".journal (deleted)")?.parse().ok()?;
        Some((id, File::open(descriptor.path()).ok()?))
    })
}
