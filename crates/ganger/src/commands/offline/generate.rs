//! `ganger generate`: files for shells, `man` and editors.

use std::{fs, path::PathBuf};

use ganger_api::Stream;

use crate::{
    commands::{Context, Execute},
    error::{Error, Exit, Result},
    output::out,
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

impl Execute for Command {
    fn execute(self, context: Context) -> Result<Exit> {
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut (context.definition)(), "ganger", &mut script);
                out::write(Stream::Stdout, &script)?;
            }
            Self::Man { folder } => {
                let unwritable =
                    |error| Error::input(format!("cannot write in {}: {error}", folder.display()));
                fs::create_dir_all(&folder).map_err(unwritable)?;
                clap_mangen::generate_to((context.definition)(), &folder).map_err(unwritable)?;
            }
            Self::Schema => out::json(&ganger_jobfile::schema())?,
        }
        Ok(Exit::SUCCESS)
    }
}
