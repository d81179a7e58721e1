//! Putting back the files in `run`, and the logs of running attempts, after somebody has deleted
//! them.
//!
//! The next engine finds keepers by their journals. A keeper that it missed would have its attempt
//! started again beside it. A deleted file lives on while it is open, so it can be copied back.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use ganger_engine::NodeInfo;
use ganger_linux::make_private;
use rustix::process::Signal;

use super::{mailbox::Restored, pool::KeeperPool};
use crate::{
    keeper_id::KeeperId,
    node,
    process::{self, Process},
    protocol::{
        KeeperDir,
        journal::{self, Contents},
    },
};

/// How long keepers get to listen again. Keepers of the first release never do.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(5);

/// Blocks until the next engine could adopt the keepers. Says whether anything was missing.
pub(super) fn wait(reply: &Receiver<io::Result<Restored>>) -> io::Result<bool> {
    let Restored { sockets, was_needed } = reply.recv().map_err(io::Error::other)??;
    await_sockets(&sockets);
    Ok(was_needed)
}

/// Puts back what was deleted while this engine ran. Each live keeper then replaces the copy of its
/// journal with one of its own.
pub(super) fn restore(pool: &mut KeeperPool, node: &NodeInfo) -> io::Result<Restored> {
    let mut restored =
        Restored { was_needed: !pool.machine.keeper_dir.is_in_place(), ..Restored::default() };
    if restored.was_needed {
        pool.machine.keeper_dir = KeeperDir::open(make_private(&pool.machine.keeper_dir.path)?)?;
    }
    let has_lost_logs = pool.machine.reopen_log_dir()?;
    let keeper_dir = &pool.machine.keeper_dir;
    restored.was_needed |= node::restore_incarnation(keeper_dir.run_dir(), node.incarnation)?;
    // A keeper that is leaving deletes its own files.
    for (id, link) in pool.links.iter_mut().filter(|(_, link)| link.needs_files()) {
        let journal = keeper_dir.journal(*id);
        let socket = keeper_dir.socket_path(*id);
        let has_lost_journal = !journal.exists();
        if has_lost_journal {
            journal::copy(&link.journal, &journal)?;
        }
        let has_lost_socket = link.channel.is_some() && !socket.exists();
        let has_lost_files = has_lost_journal || (has_lost_socket && !link.owes_socket);
        restored.was_needed |= has_lost_files;
        if (has_lost_files || has_lost_logs)
            && link.channel.is_some()
            && ask_to_restore(&link.journal)
        {
            restored.sockets.push(socket);
        }
        link.owes_socket = has_lost_socket;
    }
    Ok(restored)
}

/// Makes up for what was deleted while no engine ran. This comes before keepers are adopted.
///
/// A keeper that has lost only its socket makes it again. One that has lost its journal may have
/// lost its job too, with the store. It is killed and its journal is put back, and the engine then
/// deals with it as with any keeper that has died.
pub(super) fn recover_orphans(keeper_dir: &KeeperDir) -> io::Result<()> {
    let mut sockets = Vec::new();
    for stat in process::all()?.iter().filter(|stat| stat.name == "ganger-keeper") {
        let Some((id, file)) = open_journal(stat.process, keeper_dir) else { continue };
        if !keeper_dir.journal(id).exists() {
            tracing::warn!(
                "the files of keeper {id} were deleted, so its attempt is stopped, and is lost"
            );
            stat.process.signal(Signal::KILL);
            journal::copy(&file, &keeper_dir.journal(id))?;
        } else if !keeper_dir.socket_path(id).exists() && ask_to_restore(&file) {
            sockets.push(keeper_dir.socket_path(id));
        }
    }
    await_sockets(&sockets);
    Ok(())
}

/// The journal that `keeper` has open, if that is, or was, in the state folder that `keeper_dir` is
/// in. The file may have been deleted, or renamed: NFS renames an open file that is deleted.
fn open_journal(keeper: Process, keeper_dir: &KeeperDir) -> Option<(KeeperId, File)> {
    let proc = PathBuf::from(format!("/proc/{}", keeper.pid().as_raw_pid()));
    // In another mount namespace, the same path may be another server's.
    if fs::read_link(proc.join("ns/mnt")).ok()? != fs::read_link("/proc/self/ns/mnt").ok()? {
        return None;
    }
    let state_folder = keeper_dir.run_dir().parent()?;
    fs::read_dir(proc.join("fd")).ok()?.flatten().find_map(|descriptor| {
        let target = fs::read_link(descriptor.path()).ok()?;
        let [_run, keepers, _journal] =
            target.strip_prefix(state_folder).ok()?.iter().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        if Some(keepers) != keeper_dir.path.file_name() || !descriptor.path().is_file() {
            return None;
        }
        let file = File::open(descriptor.path()).ok()?;
        let header = journal::read(&file).ok()?.header?;
        (header.keeper == keeper).then_some((header.marker, file))
    })
}

/// Signals the journal's keeper to make its files again, and says whether the journal names one.
fn ask_to_restore(journal: &File) -> bool {
    let Ok(Contents { header: Some(header), .. }) = journal::read(journal) else { return false };
    header.keeper.signal(Signal::HUP);
    true
}

fn await_sockets(sockets: &[PathBuf]) {
    let deadline = Instant::now() + KEEPER_TIMEOUT;
    while !sockets.iter().all(|socket| socket.exists()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}
