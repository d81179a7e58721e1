//! Starting the server as a daemon, where systemd does not start it.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, PipeReader},
    os::{fd::RawFd, unix::process::CommandExt},
    path::{self, PathBuf},
    process::{Command, Stdio},
};

use ganger_client::Home;
use ganger_linux::{
    Account, DEFAULT_PATH,
    systemd::{Manager, OPT_OUT_VARIABLE},
};
use ganger_local::DETACHED_MARK;

use super::protocol::{COMMAND, Mode, Startup};
use crate::server_options::LOG_VARIABLE;

/// With a `manager`, the daemon is put in a scope of that manager's, out of reach of a logout.
pub(super) fn start(home: &Home, mode: Mode, manager: Option<Manager>) -> io::Result<Startup> {
    let mut line = String::new();
    // A server that is killed as it starts says nothing, and the next may well live.
    for manager in [manager, None, None] {
        if BufReader::new(spawn(home, mode, manager)?).read_line(&mut line)? > 0 {
            break;
        }
    }
    Ok(serde_json::from_str(&line).unwrap_or_else(|_| {
        let log = home.server_log();
        Startup::Failed(format!("the server died as it started; see {}", log.display()))
    }))
}

/// While SIGCHLD is ignored, as it is under some parents, no child's status can be learned.
#[expect(unsafe_code, reason = "the standard library cannot set a signal's action")]
pub(super) fn restore_sigchld() {
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// This program's file. An upgrade may have unlinked it during a long `wait`.
pub(super) fn program() -> Option<PathBuf> {
    env::current_exe().ok().filter(|path| path.exists())
}

/// Returns the other end of the server's standard output.
fn spawn(home: &Home, mode: Mode, manager: Option<Manager>) -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    let mut command = match manager.zip(program()) {
        Some((manager, program)) => {
            let mut command = manager.command("systemd-run");
            command
                .args([
                    "--scope",
                    "--quiet",
                    "--collect",
                    "--property=Delegate=yes",
                    "--property=TasksMax=infinity",
                ])
                .arg(program);
            command
        }
        None => {
            let mut command = Command::new(program().unwrap_or_else(|| "/proc/self/exe".into()));
            if mode == Mode::Detached {
                command.env_clear();
            }
            command
        }
    };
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

/// Adds the few variables that a detached server has, to an environment that is all but empty.
fn give_own_environment(command: &mut Command) {
    command.env("PATH", DEFAULT_PATH).env(DETACHED_MARK.0, DETACHED_MARK.1);
    for name in [OPT_OUT_VARIABLE, LOG_VARIABLE] {
        if let Some(value) = env::var_os(name) {
            command.env(name, value);
        }
    }
    // In a container the account may be in no database, and then only we know its home.
    let home = Account::current().map(|account| account.home).ok().or_else(env::home_dir);
    if let Some(home) = home {
        command.env("HOME", home);
    }
}

/// The descriptors beyond the standard three. A server that kept one could hold a pipe or a lock
/// for ever.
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
