//! `ganger slurm`, and this program under the name of one of Slurm's commands.

use std::{env, ffi::OsString, path::Path, process::ExitCode};

use clap::builder::PossibleValuesParser;
use ganger_api::Submit;
use ganger_client::{Client, Options};
use ganger_slurm::{Frontend, NAMES};
use ganger_spec::JobSpec;

use crate::{
    background::{Mode, OnDemand},
    commands::{Context, Execute},
    error::{Error, Exit, Result},
    submission::request,
};

// Only for help and completions: Slurm's options are read by Slurm's rules, in `run_if_asked`.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(NAMES))]
    command: String,
    /// As for Slurm's command; its --help lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Execute for Args {
    fn execute(self, _: Context) -> Result<Exit> {
        Err(Error::input(format!("Ganger's own options do not go with `slurm {}`", self.command)))
    }
}

/// Runs one of Slurm's commands, if the command line is one.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut words = env::args_os();
    let program = words.next()?;
    let called = Path::new(&program).file_name()?.to_str()?;
    if NAMES.contains(&called) {
        return Some(ganger_slurm::run(called, words, &Ganger));
    }
    words.next().filter(|word| word == "slurm")?;
    let name = words.next()?.into_string().ok().filter(|name| !name.starts_with('-'))?;
    Some(ganger_slurm::run(&name, words, &Ganger))
}

struct Ganger;

impl Frontend for Ganger {
    fn client(&self) -> ganger_client::Result<Client> {
        Ok(Client::find(Options::default())?.with_starter(OnDemand(Mode::Detached)))
    }

    fn request(&self, client: &Client, jobs: Vec<JobSpec>) -> ganger_client::Result<Submit> {
        request::prepare_server(client);
        request::for_jobs(client, jobs, None).map_err(ganger_client::Error::failed)
    }
}
