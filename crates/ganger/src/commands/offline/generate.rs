//! `ganger generate`: files for shells, `man`, editors and Slurm's clients.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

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
    /// Make links to this program that are called sbatch, srun, squeue and so on
    Slurm {
        /// A folder to put on your PATH. Tools choose Slurm when they find these there
        folder: PathBuf,
    },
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
            Self::Slurm { folder } => link_slurm_commands(&folder)?,
        }
        Ok(Exit::SUCCESS)
    }
}

/// Replaces links to a Ganger, and nothing else: the folder may hold a real Slurm's commands.
fn link_slurm_commands(folder: &Path) -> Result<()> {
    let unwritable = |error| Error::input(format!("cannot write in {}: {error}", folder.display()));
    let program = env::current_exe().map_err(Error::failed)?;
    let links = ganger_slurm::NAMES.map(|name| folder.join(name));
    for link in &links {
        let is_ours =
            link.read_link().is_ok_and(|target| target.file_name() == program.file_name());
        if !is_ours && link.symlink_metadata().is_ok() {
            return Err(Error::input(format!(
                "{} exists, and is no link to Ganger",
                link.display()
            )));
        }
    }
    fs::create_dir_all(folder).map_err(unwritable)?;
    for link in &links {
        if link.is_symlink() {
            fs::remove_file(link).map_err(unwritable)?;
        }
        symlink(&program, link).map_err(unwritable)?;
    }
    Ok(())
}
