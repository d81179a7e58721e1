//! The folder that holds each keeper's socket and journal.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use ganger_linux::is_at;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::journal;
use crate::{keeper_id::KeeperId, process::Process};

/// The folder with each keeper's socket and journal. It is held open, so that sockets can be
/// reached however long its path is.
pub struct KeeperDir {
    pub path: PathBuf,
    handle: File,
}

impl KeeperDir {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self { handle: File::open(&path)?, path })
    }

    /// The engine's `run_dir`, in which the folder lies.
    pub fn run_dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The keepers that have a journal here.
    pub fn keepers(&self) -> io::Result<Vec<KeeperId>> {
        let id = |name: &str| name.strip_suffix(".journal")?.parse::<KeeperId>().ok();
        let mut keepers = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            keepers.extend(entry?.file_name().to_str().and_then(id));
        }
        Ok(keepers)
    }

    /// The keepers' own processes, as their journals name them.
    pub fn processes(&self) -> Vec<Process> {
        let header = |id| journal::read(&File::open(self.journal(id)).ok()?).ok()?.header;
        self.keepers()
            .into_iter()
            .flatten()
            .filter_map(header)
            .map(|header| header.keeper)
            .collect()
    }

    pub fn journal(&self, keeper: KeeperId) -> PathBuf {
        self.path.join(format!("{keeper}.journal"))
    }

    pub fn socket_path(&self, keeper: KeeperId) -> PathBuf {
        self.path.join(format!("{keeper}.sock"))
    }

    /// Whether its path still leads to the folder that was opened.
    pub fn is_in_place(&self) -> bool {
        is_at(&self.handle, &self.path)
    }

    pub fn listen(&self, keeper: KeeperId) -> io::Result<UnixListener> {
        UnixListener::bind(self.socket(keeper))
    }

    /// Connects without waiting for the keeper.
    pub fn connect(&self, keeper: KeeperId) -> io::Result<UnixStream> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(self.socket(keeper))?)?;
        Ok(socket.into())
    }

    /// Deletes a keeper's files. The journal goes last, because it is what leads the next server to
    /// the rest.
    pub fn remove(&self, keeper: KeeperId) {
        let _ = fs::remove_file(self.socket(keeper));
        let _ = fs::remove_file(self.journal(keeper));
    }

    /// A socket's path must be short, and the folder's own may not be.
    fn socket(&self, keeper: KeeperId) -> String {
        format!("/proc/self/fd/{}/{keeper}.sock", self.handle.as_raw_fd())
    }
}
