//! The `ganger` command: a client of the HTTP API, and the way in to the server and to keepers.
//!
//! The parts, from the bottom up:
//!
//! - [`error`]: what can go wrong, and the exit status that says so.
//! - [`output`]: standard output and error, as text, tables or JSON.
//! - [`view`]: jobs, services and their output, in words and as live progress.
//! - [`args`]: the values and options that several commands take.
//! - [`server_options`]: what a server is started with, from the command line or a file.
//! - [`systemd`]: the unit that starts a server with the machine, and lingering.
//! - [`background`]: starting a server on demand.
//! - [`submission`]: from files and this process's surroundings to a request.
//! - [`follow`]: waiting for a job or a deploy while showing it, and interactive sessions.
//! - [`dashboard`]: the web pages, and the proxy behind them.
//! - [`commands`]: one file for each command, in folders by subject.
//! - [`cli`]: the list of commands.

mod args;
mod background;
mod cli;
mod commands;
mod dashboard;
mod error;
mod follow;
mod output;
mod server_options;
mod submission;
mod systemd;
mod view;

use std::process::ExitCode;

use clap::Parser;

use crate::{cli::Cli, error::Exit, output::out};

fn main() -> ExitCode {
    if let Some(status) = commands::slurm::run_if_asked() {
        return status;
    }
    ganger_local::run_subprocess_if_asked();
    let exit = match Cli::try_parse() {
        Ok(cli) => cli.execute().unwrap_or_else(out::report),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(misuse) => {
            // The message quotes what was typed, so it is made harmless like any other.
            out::note(misuse.to_string().trim_end());
            Exit::BAD_INPUT
        }
    };
    exit.into()
}
