//! A peer's daemon in a process namespace of its own, so that nothing it starts outlives it.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::command::{bare, wait_until};

/// The namespace's first process. It kills the daemon when its input ends, as that does even if the
/// benchmark dies. It exits with the daemon, and the kernel then ends the rest of the namespace.
const INIT_SCRIPT: &str = r#"
    "$@" & server=$!
    exec 3<&0
    { read -r _ <&3; kill -KILL $server; } &
    wait $server
"#;

/// A running daemon of a peer's, which ends when this is dropped.
pub struct Daemon {
    unshare: RefCell<Child>,
    log: PathBuf,
}

impl Daemon {
    /// Starts a daemon in `folder`, which is also its home.
    pub fn start(folder: &Path, args: &[&str], env: &[(&str, PathBuf)]) -> Result<Self> {
        let (output, log) = tempfile::NamedTempFile::new_in(folder)?.keep()?;
        let unshare = bare("unshare")
            .args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", INIT_SCRIPT, "sh"])
            .args(args)
            .env("HOME", folder)
            .envs(env.iter().cloned())
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .context("cannot run unshare")?;
        Ok(Self { unshare: unshare.into(), log })
    }

    /// Waits for a condition while the daemon lives. A failure shows what the daemon printed.
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        let while_alive = || {
            ensure!(
                self.unshare.borrow_mut().try_wait()?.is_none(),
                "the server ended during the wait for {what}"
            );
            holds()
        };
        wait_until(what, while_alive).with_context(|| {
            format!("its server printed:\n{}", fs::read_to_string(&self.log).unwrap_or_default())
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.unshare.get_mut().wait();
    }
}

/// Runs a client in `folder` with a deadline, since it would wait for ever if its daemon hung.
pub fn with_deadline(program: &str, folder: &Path) -> Command {
    let mut command = bare("timeout");
    command.args(["--foreground", "--verbose", "--signal=KILL", "120", program]);
    command.env("HOME", folder).current_dir(folder);
    command
}
