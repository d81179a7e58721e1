//! The state folder.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
            net::{UnixListener, UnixStream},
        },
    },
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use ganger_spec::Name;
use rustix::{
    fs::FlockOperation,
    io::Errno,
    process::{Flock, FlockType, Pid, geteuid},
};

use super::ping::ping;

/// How often to look at the server's lock, while waiting for a server to come or go.
pub const LOCK_CHECK_INTERVAL: Duration = Duration::from_millis(5);

const SOCKET: &str = "socket";
const STATE_IN_HOME: &str = ".local/state";
const SERVING_LOCK: &str = "server.lock";
const STICKY: u32 = 0o1000;

/// A state folder: one server's store, logs, socket and locks.
///
/// At most one server runs in a folder, the holder of its [lock](Self::lock_serving). The folder
/// is closed to other users, and a client connects only to one that it owns. A `Home` is only the
/// path: the folder need not exist until it is [prepared](Self::prepare).
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// `$GANGER_HOME`, or else a folder for this host under the XDG state directory, since
    /// several hosts may share a home directory.
    pub fn locate() -> anyhow::Result<Self> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(chosen) = variable("GANGER_HOME") {
            return Ok(Self(path::absolute(chosen).context("cannot resolve $GANGER_HOME")?));
        }
        let state = variable("XDG_STATE_HOME").filter(|path| path.is_absolute());
        let Some(state) = state.or_else(|| Some(env::home_dir()?.join(STATE_IN_HOME))) else {
            bail!("there is no home directory to keep state in; set GANGER_HOME");
        };
        Ok(Self::for_this_host(&state))
    }

    fn for_this_host(state: &Path) -> Self {
        let host = Name::resembling(&rustix::system::uname().nodename().to_string_lossy());
        Self(state.join("ganger").join(host.as_str()))
    }

    /// Whether an account with this home directory gets this folder when no variable is set.
    pub fn is_default_in(&self, home: &Path) -> bool {
        self.real_path() == Self::for_this_host(&home.join(STATE_IN_HOME)).real_path()
    }

    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A path that is the same however the folder was named, whether or not it exists.
    pub fn real_path(&self) -> PathBuf {
        let resolved = self.0.ancestors().find_map(|ancestor| {
            Some(ancestor.canonicalize().ok()?.join(self.0.strip_prefix(ancestor).ok()?))
        });
        resolved.as_ref().unwrap_or(&self.0).components().collect()
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.yaml")
    }

    pub fn server_log(&self) -> PathBuf {
        self.0.join("server.log")
    }

    pub fn open_server_log(&self) -> io::Result<File> {
        File::options().create(true).append(true).mode(0o600).open(self.server_log())
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// The folder for what matters only while tasks run.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// The file that holds the last server's [`Setup`](super::Setup).
    pub fn setup(&self) -> PathBuf {
        self.0.join("setup.json")
    }

    /// The file that keeps what `serve` was told of this machine's capacity, until it stops
    /// cleanly.
    pub fn overrides(&self) -> PathBuf {
        self.run().join("capacity.json")
    }

    pub fn has_store(&self) -> bool {
        self.0.join("store.db").exists()
    }

    /// Creates the folder if need be, and closes it to other users.
    pub fn prepare(&self) -> anyhow::Result<()> {
        let shown = self.0.display();
        let unusable = || format!("cannot use {shown} as the state folder");
        let create = |path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        create(self.0.clone()).with_context(unusable)?;
        let found = fs::metadata(&self.0).with_context(unusable)?;
        ensure!(found.uid() == geteuid().as_raw(), "{}: it belongs to another user", unusable());
        ensure!(
            found.mode() & STICKY == 0,
            "{}: it is shared; name a folder inside it",
            unusable()
        );
        if found.mode() & 0o077 != 0 {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700)).with_context(unusable)?;
        }
        create(self.logs()).with_context(unusable)?;
        create(self.run()).with_context(unusable)
    }

    /// A socket's path is limited to 107 bytes, so it is reached through the open folder.
    fn at_socket<T>(&self, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
        let folder = File::open(&self.0)?;
        // A submit carries the caller's environment, which no other user's server may be handed.
        if folder.metadata()?.uid() != geteuid().as_raw() {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "it belongs to another user",
            ));
        }
        act(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))
    }

    /// Connects to the server. One whose socket has been deleted is first given the chance to make
    /// it again.
    pub fn connect(&self) -> io::Result<UnixStream> {
        let connect = || self.at_socket(|path| UnixStream::connect(path));
        match connect() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && ping(self, geteuid()) => {
                connect()
            }
            outcome => outcome,
        }
    }

    /// Binds the socket. Only the holder of the server's lock may call this.
    pub fn listen(&self) -> io::Result<UnixListener> {
        self.remove_socket();
        let listener = self.at_socket(|path| UnixListener::bind(path))?;
        fs::set_permissions(self.0.join(SOCKET), Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    /// Binds the socket for tasks, which anybody may open, since it gives no rights by itself.
    /// `socket` is in a folder of its own, which containers mount.
    pub fn listen_for_tasks(socket: &Path) -> io::Result<UnixListener> {
        let folder = Self(socket.with_file_name(""));
        fs::create_dir_all(&folder.0)?;
        fs::set_permissions(&folder.0, Permissions::from_mode(0o755))?;
        let listener = folder.listen()?;
        fs::set_permissions(socket, Permissions::from_mode(0o666))?;
        Ok(listener)
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.socket());
    }

    pub fn serving_lock_path(&self) -> PathBuf {
        self.0.join(SERVING_LOCK)
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        File::options().create(true).append(true).mode(0o600).open(self.0.join(name))
    }

    /// Takes the server's lock, or returns `None` if a server holds it. The lock is a POSIX one,
    /// which no child inherits and which can be tested without being taken.
    pub fn lock_serving(&self) -> io::Result<Option<File>> {
        let file = self.lock_file(SERVING_LOCK)?;
        match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Some(file)),
            Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Like [`Self::lock_serving`], but a server whose lock has been deleted takes it again first.
    pub fn take_over(&self) -> io::Result<Option<File>> {
        ping(self, geteuid());
        self.lock_serving()
    }

    /// Keeps servers out while the store is worked on.
    pub fn lock_stopped(&self) -> anyhow::Result<File> {
        self.prepare()?;
        let lock = self.take_over().context("cannot lock the state folder")?;
        lock.context("a server is running; stop it first with `ganger server stop`")
    }

    /// Whether a server holds the lock. Only clients may ask: in the server's own process, closing
    /// the file would release the lock.
    pub fn is_served(&self) -> bool {
        self.serving_lock().is_some() || (ping(self, geteuid()) && self.serving_lock().is_some())
    }

    /// The holder of the lock, unless it is in another pid namespace. As with [`Self::is_served`],
    /// only clients may ask.
    pub fn server_pid(&self) -> Option<Pid> {
        self.serving_lock()?.pid
    }

    fn serving_lock(&self) -> Option<Flock> {
        let file = File::open(self.serving_lock_path()).ok()?;
        rustix::process::fcntl_getlk(&file, &FlockType::WriteLock.into()).ok()?
    }

    /// Lets one client at a time start the server.
    pub fn lock_starting(&self) -> io::Result<File> {
        let file = self.lock_file("start.lock")?;
        file.lock()?;
        Ok(file)
    }
}
