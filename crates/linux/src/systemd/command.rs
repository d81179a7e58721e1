//! Running systemd's programs.

use std::{
    io,
    process::{Command, Stdio},
};

use crate::DEFAULT_PATH;

/// One of systemd's programs, with none of this process's variables, which would change what it
/// does.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", DEFAULT_PATH).current_dir("/").stdin(Stdio::null());
    command
}

/// Runs the command, and returns what it printed. An error has its standard error.
pub fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let stderr = String::from_utf8_lossy(&output.stderr).trim().replace('\n', " ");
    Err(io::Error::other(format!("{}: {stderr}", command.get_program().display())))
}
