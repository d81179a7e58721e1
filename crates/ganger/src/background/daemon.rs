//! Starting the server as a daemon, where systemd does not start it.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, PipeReader},
    os::{fd::RawFd, unix::process::CommandExt},
    path::{self, PathBuf},
    process::{Command, Stdio},
};

use ganger_local::{
    Account, DEFAULT_PATH, DETACHED_MARK, settings::Peer, systemd::OPT_OUT_VARIABLE,
};
use ganger_server::Home;

use super::{COMMAND, Mode, Startup};

pub(super) fn start(home: &Home, mode: Mode) -> io::Result<Startup> {
    let mut line = String::new();
    // One that is killed as it starts says nothing, and the next may well live.
    for _ in 0..3 {
        if BufReader::new(spawn(home, mode)?).read_line(&mut line)? > 0 {
            break;
        }
    }
    Ok(serde_json::from_str(&line).unwrap_or_else(|_| {
        let log = home.server_log();
        Startup::Failed(format!("the server died as it started; see {}", log.display()))
    }))
}

/// Whether the server is a daemon that this process would give higher hard limits. A daemon cannot
/// shed those of its starter, unless it is root's, and no task can have more than its server.
pub fn has_lower_limits(home: &Home) -> bool {
    let Some(pid) = home.server_pid() else { return false };
    let server = Peer { pid: pid.as_raw_pid(), uid: rustix::process::geteuid().as_raw() };
    let is_daemon = || {
        let environment = fs::read(format!("/proc/{}/environ", server.pid)).unwrap_or_default();
        let mark = format!("{}={}", DETACHED_MARK.0, DETACHED_MARK.1);
        environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes())
    };
    server.has_lower_limits() && is_daemon()
}

/// This program's file. An upgrade may have unlinked it during a long `wait`.
pub(super) fn program() -> Option<PathBuf> {
    env::current_exe().ok().filter(|path| path.exists())
}

/// Returns the other end of the server's standard output.
fn spawn(home: &Home, mode: Mode) -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(program().unwrap_or_else(|| "/proc/self/exe".into()));
    command.arg(COMMAND).current_dir("/");
    command.stdin(Stdio::null()).stdout(writer).stderr(home.open_server_log()?);
    match mode {
        Mode::Detached => give_own_environment(&mut command),
        Mode::Ephemeral => {
            command.arg("ephemeral");
            // The GPU variables stay: they bound what the server may hand out.
            for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
                if name.starts_with("GANGER_") && ganger_local::is_attempt_variable(&name) {
                    command.env_remove(name);
                }
            }
        }
    }
    command.env("GANGER_HOME", path::absolute(home.path())?);
    detach(&mut command, open_descriptors()?);
    command.spawn()?.wait()?;
    Ok(reader)
}

fn give_own_environment(command: &mut Command) {
    command.env_clear().env("PATH", DEFAULT_PATH).env(DETACHED_MARK.0, DETACHED_MARK.1);
    command.envs(env::var_os(OPT_OUT_VARIABLE).map(|value| (OPT_OUT_VARIABLE, value)));
    // In a container the account may be in no database, and then only we know its home.
    let home = Account::current().map(|account| account.home).ok().or_else(env::home_dir);
    command.envs(home.map(|home| ("HOME", home)));
}

/// Those beyond the standard three. A server that kept one could hold a pipe or a lock for ever.
fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let entries = fs::read_dir("/proc/self/fd")?.flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(numbers.filter(|fd| *fd > libc::STDERR_FILENO).collect())
}

/// Forks once more, so that the server is nobody's child to reap, and gives it its own session.
#[expect(unsafe_code, reason = "the standard library cannot start a daemon")]
fn detach(command: &mut Command, withheld: Vec<RawFd>) {
    // SAFETY: the closure allocates nothing, and makes only async-signal-safe calls in a process
    // with one thread. Marking a descriptor that has since been closed fails harmlessly.
    unsafe {
        command.pre_exec(move || {
            match libc::fork() {
                -1 => return Err(io::Error::last_os_error()),
                0 => rustix::process::setsid()?,
                _ => libc::_exit(0),
            };
            for fd in &withheld {
                libc::fcntl(*fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            // A server that could not be told to stop would have to be killed.
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
            Ok(())
        });
    }
}
