//! The folder of a server that all of a machine's users share.
//!
//! ```text
//! socket      for everybody, who is known by the socket's peer credentials
//! tasks/      the socket for teams
//! users/UID   what each account's tasks keep, which only that account can enter
//! state/      the state folder, which only root can
//! ```

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{self, Path, PathBuf},
};

use anyhow::{Context, ensure};
use rustix::process::Uid;

use super::{Home, peer_uid, ping::ping};

const VARIABLE: &str = "GANGER_SHARED";
const USUAL: &str = "/var/lib/ganger";

#[derive(Debug, Clone)]
pub struct SharedFolder(PathBuf);

impl SharedFolder {
    pub fn locate() -> Self {
        let chosen = env::var_os(VARIABLE).filter(|it| !it.is_empty());
        Self(chosen.and_then(|it| path::absolute(it).ok()).unwrap_or_else(|| USUAL.into()))
    }

    /// The one that commands are for, unless they are told of another server. Its socket stays when
    /// the server stops, or each user would start a server that hands out the same GPUs.
    pub fn in_force() -> Option<Self> {
        let has_own = env::var_os("GANGER_HOME").is_some_and(|it| !it.is_empty());
        let shared = Self::locate();
        // A server that runs makes its socket again when it is pinged.
        let is_in_force = !has_own
            && (shared.socket().exists()
                || (ping(&shared.home(), Uid::ROOT) && shared.socket().exists()));
        is_in_force.then_some(shared)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn home(&self) -> Home {
        Home::at(self.0.join("state"))
    }

    pub fn users(&self) -> PathBuf {
        self.0.join("users")
    }

    pub fn is_usual(&self) -> bool {
        self.0 == Path::new(USUAL)
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    /// A submit carries the caller's environment, which no other user's server may be handed.
    pub fn connect(&self) -> io::Result<UnixStream> {
        let stream = Some(UnixStream::connect(self.socket())?).filter(|it| peer_uid(it) == Some(0));
        stream.ok_or_else(|| io::Error::new(io::ErrorKind::PermissionDenied, "it is not root's"))
    }

    pub fn prepare(&self) -> anyhow::Result<()> {
        ensure!(rustix::process::getuid().is_root(), "a shared server must be run by root");
        let unusable = || format!("cannot use {} for a shared server", self.0.display());
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(self.users())
            .with_context(unusable)?;
        // Whoever can rename a folder on the way could put their own in its place.
        for folder in self.users().canonicalize()?.ancestors() {
            let found = folder.metadata().with_context(unusable)?;
            let is_sticky = found.mode() & 0o1000 != 0 && !folder.starts_with(&self.0);
            let is_roots = found.uid() == 0 && (found.mode() & 0o022 == 0 || is_sticky);
            ensure!(is_roots, "{}: others than root can change {}", unusable(), folder.display());
        }
        let open = |folder: &Path| fs::set_permissions(folder, Permissions::from_mode(0o755));
        open(&self.0).and(open(&self.users())).with_context(unusable)
    }

    /// Only the holder of the server's lock may call this. At no time is there no socket.
    pub fn listen(&self) -> io::Result<UnixListener> {
        let draft = self.0.join("socket.new");
        let _ = fs::remove_file(&draft);
        let listener = UnixListener::bind(&draft)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o666))?;
        fs::rename(draft, self.socket()).map(|()| listener)
    }
}
