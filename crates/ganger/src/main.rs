//! The `ganger` command: a client of the HTTP API, and the way in to the server and supervisor.

mod background;
mod cli;
mod client;
mod commands;
mod error;
mod lingering;
mod target;
mod ui;
mod unit;
mod view;

use std::process::ExitCode;

use crate::{cli::Cli, error::Exit};

fn main() -> ExitCode {
    ganger_local::become_helper_if_asked();
    let exit = match Cli::read() {
        Ok(cli) => cli.execute().unwrap_or_else(|error| error.report()),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(misuse) => {
            // The message quotes what was typed, so it is made harmless like any other.
            view::out::note(misuse.to_string().trim_end());
            Exit::BAD_INPUT
        }
    };
    exit.into()
}
