//! `ganger generate`: files for shells, `man` and editors.

use std::{fs, path::PathBuf};

use clap::CommandFactory;
use ganger_api::Stream;

use crate::{
    cli::Cli,
    error::{Error, Exit, Result},
    view::out,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man {
        /// Such as ~/.local/share/man/man1
        folder: PathBuf,
    },
    /// Print the JSON Schema of job files, for editors
    Schema,
}

impl Command {
    pub fn execute(self) -> Result<Exit> {
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "ganger", &mut script);
                out::write(Stream::Stdout, &script)?;
            }
            Self::Man { folder } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .map_err(|error| {
                    Error::input(format!("cannot write in {}: {error}", folder.display()))
                })?,
            Self::Schema => out::json(&ganger_jobfile::schema())?,
        }
        Ok(Exit::SUCCESS)
    }
}
