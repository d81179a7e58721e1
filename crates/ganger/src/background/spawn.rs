//! A server process that keeps nothing of the command that started it.

use std::{
    env,
    fs::{self, File},
    io::{self, PipeReader},
    os::{
        fd::RawFd,
        unix::{fs::OpenOptionsExt, process::CommandExt},
    },
    path,
    process::{Command, Stdio},
};

use ganger_server::Home;

/// Starts the server, and returns the other end of its standard output.
pub fn detached_server(home: &Home) -> io::Result<PipeReader> {
    let log = File::options().create(true).append(true).mode(0o600).open(home.server_log())?;
    let (reader, writer) = io::pipe()?;
    // An upgrade may have unlinked our executable during a long `wait`.
    let program = env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()));
    command.arg(super::COMMAND).current_dir("/").env("GANGER_HOME", path::absolute(home.path())?);
    command.stdin(Stdio::null()).stdout(writer).stderr(log);
    for (name, _) in env::vars_os() {
        // The GPU variables stay: they bound what the server may hand out.
        let is_ours =
            |name: &str| name.starts_with("GANGER_") && ganger_local::is_attempt_variable(name);
        if name.to_str().is_some_and(is_ours) {
            command.env_remove(name);
        }
    }
    detach(&mut command, open_descriptors()?);
    command.spawn()?.wait()?;
    Ok(reader)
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
            Ok(())
        });
    }
}
