//! Processes that may descend from an attempt, and yet are no part of it and must outlive it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{OWN_IMAGE, Stat};

/// The variable that marks a server that a command started on demand, and so its supervisor and
/// keepers. If a task ran that command, they are no part of its attempt.
pub const DETACHED_MARK: (&str, &str) = ("GANGER_DETACHED", "1");

/// The variable that marks a container runtime's client, and so the daemons that it starts.
pub const CLIENT_MARK: (&str, &str) = ("GANGER_RUNTIME_CLIENT", "1");
/// Rootless Podman starts these once for all of a user's containers.
const SHARED_DAEMONS: [&str; 6] =
    ["catatonit", "podman pause", "slirp4netns", "pasta", "pasta.avx2", "aardvark-dns"];

/// Whether a container runtime happened to start the process from one attempt, and needs it for
/// others.
pub fn is_shared_daemon(stat: &Stat) -> bool {
    SHARED_DAEMONS.contains(&stat.name.as_str())
        && stat.process.has_variable(&format!("{}={}", CLIENT_MARK.0, CLIENT_MARK.1))
}

impl Stat {
    /// Whether the process belongs to a server that was started on demand. A task can choose its
    /// name and its variables, so the process must also be this very program, and of our own
    /// account. On a shared server no task is.
    pub(super) fn is_detached_server(&self) -> bool {
        let (name, value) = DETACHED_MARK;
        let folder = PathBuf::from(format!("/proc/{}", self.process.pid));
        // An upgrade may have replaced the file since either started.
        let program = |link: &Path| {
            let path = fs::read_link(link).ok()?.into_os_string().into_string().ok()?;
            Some(path.trim_end_matches(" (deleted)").to_owned())
        };
        self.name.starts_with("ganger")
            && self.process.has_variable(&format!("{name}={value}"))
            && folder
                .metadata()
                .is_ok_and(|found| found.uid() == rustix::process::getuid().as_raw())
            && program(&folder.join("exe"))
                .is_some_and(|theirs| Some(theirs) == program(OWN_IMAGE.as_ref()))
    }
}
