//! Running other programs, all of which must succeed.

use std::{
    env,
    ffi::OsStr,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// A command with the small environment that every contender gets. Cargo's `LD_LIBRARY_PATH` alone
/// would make each task search more folders as it starts.
pub fn bare(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).stdin(Stdio::null());
    command.env("GANGER_NO_SYSTEMD", "1");
    command
}

/// The reason to skip a program, if it is not in `PATH`.
pub fn missing(program: &str) -> Option<String> {
    find(program).err().map(|error| error.to_string())
}

/// Finds a program in `PATH`. With a whole path, [`bare`] starts a program by `posix_spawn`, which
/// is quicker than `fork`.
pub fn find(program: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found =
        env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file());
    found.with_context(|| format!("{program} is not installed"))
}

pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds()? {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Runs a command, which must succeed.
pub trait Run {
    /// Runs the command, and returns its standard output.
    fn text(&mut self) -> Result<String>;
    /// Runs the command without a pipe, which a child that stays in the background would hold open.
    fn quietly(&mut self) -> Result<()>;
}

impl Run for Command {
    fn text(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot run {self:?}"))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{self:?} failed, with {}: {errors}", output.status);
        Ok(String::from_utf8(output.stdout)?)
    }

    fn quietly(&mut self) -> Result<()> {
        self.stdout(Stdio::null()).stderr(Stdio::null());
        let status = self.status().with_context(|| format!("cannot run {self:?}"))?;
        ensure!(status.success(), "{self:?} failed, with {status}");
        Ok(())
    }
}
