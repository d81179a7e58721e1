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

use super::{home::Home, ping::ping, socket::peer_is};

const VARIABLE: &str = "GANGER_SHARED";
const DEFAULT: &str = "/var/lib/ganger";

/// The folder of the shared server, which root runs. Only root can change it or any folder above
/// it, and a client talks only to a socket that root listens on.
#[derive(Debug, Clone)]
pub struct SharedFolder(PathBuf);

impl SharedFolder {
    /// `$GANGER_SHARED`, or else the default folder, whether or not a server uses it.
    pub fn locate() -> Self {
        let chosen = env::var_os(VARIABLE).filter(|value| !value.is_empty());
        Self(
            chosen.and_then(|folder| path::absolute(folder).ok()).unwrap_or_else(|| DEFAULT.into()),
        )
    }

    /// The folder, if this machine has a shared server and the caller has not named a state folder.
    ///
    /// The socket is the sign. It stays when the server stops, or each user would start a server
    /// that hands out the same GPUs.
    pub fn in_use() -> Option<Self> {
        if env::var_os("GANGER_HOME").is_some_and(|value| !value.is_empty()) {
            return None;
        }
        let shared = Self::locate();
        // A server that runs makes its socket again when it is pinged.
        let has_socket = shared.socket().exists()
            || (ping(&shared.home(), Uid::ROOT) && shared.socket().exists());
        has_socket.then_some(shared)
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

    pub fn is_default(&self) -> bool {
        self.0 == Path::new(DEFAULT)
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    /// Connects to the server, if it is root's. A submit carries the caller's environment, which
    /// no other user's server may be handed.
    pub fn connect(&self) -> io::Result<UnixStream> {
        let stream = UnixStream::connect(self.socket())?;
        if !peer_is(&stream, Uid::ROOT) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is not root's"));
        }
        Ok(stream)
    }

    /// Creates the folder if need be, and checks that only root can change it.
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

    /// Binds the socket in place of the last, with no moment at which there is none. Only the
    /// holder of the server's lock may call this.
    pub fn listen(&self) -> io::Result<UnixListener> {
        let draft = self.0.join("socket.new");
        let _ = fs::remove_file(&draft);
        let listener = UnixListener::bind(&draft)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o666))?;
        fs::rename(draft, self.socket())?;
        Ok(listener)
    }
}
