//! What every command is given.

use std::fmt::Display;

use ganger_api::Submit;
use ganger_client::Client;
use ganger_spec::JobSpec;

use crate::{
    error::{Error, Result},
    options::getopt::{Given, Options},
    print,
    values::items,
};

/// How many jobs a command acts on at a time. The server commits those requests in one write.
pub const AT_ONCE: usize = 32;

/// What the program that has these commands does for them, as it would for its own.
pub trait Frontend {
    /// A client of the server that the user means, which starts that server if need be.
    fn client(&self) -> ganger_client::Result<Client>;

    /// The request for jobs that run in this process's folder, with its variables.
    fn request(&self, client: &Client, jobs: Vec<JobSpec>) -> ganger_client::Result<Submit>;
}

/// One command line.
pub struct Invocation<'a> {
    pub name: &'a str,
    /// Everything after the name.
    pub words: &'a [String],
    pub given: Vec<Given>,
    pub operands: Vec<String>,
    pub frontend: &'a dyn Frontend,
}

impl Invocation<'_> {
    pub fn client(&self) -> Result<Client> {
        Ok(self.frontend.client()?)
    }

    pub fn has(&self, option: &str) -> bool {
        self.value(option).is_some()
    }

    /// The last value that the option was given.
    pub fn value(&self, option: &str) -> Option<&str> {
        self.given.iter().rev().find(|given| given.name == option).map(|given| given.value.as_str())
    }

    /// All the values that the option was given.
    pub fn values(&self, option: &'static str) -> impl Iterator<Item = &str> {
        self.given
            .iter()
            .filter(move |given| given.name == option)
            .map(|given| given.value.as_str())
    }

    /// The items of all those values, each of which is a list.
    pub fn list(&self, option: &'static str) -> Vec<String> {
        self.values(option).flat_map(items).map(Into::into).collect()
    }

    /// Fails if any of these options was given, without which the answer would be another.
    pub fn refuse(&self, options: &[&str]) -> Result<()> {
        match options.iter().find(|option| self.has(option)) {
            Some(option) => Err(Error::failed(format!("--{option} is not supported"))),
            None => Ok(()),
        }
    }

    pub fn refuse_operands(&self) -> Result<()> {
        match self.operands.first() {
            Some(word) => Err(Error::usage(format!("Unrecognized option: {word}"))),
            None => Ok(()),
        }
    }

    /// Prints a line on standard error, after the command's name.
    pub fn say(&self, message: impl Display) {
        print::note(format_args!("{}: {message}", self.name));
    }

    pub fn print_help(&self, usage: &str, options: Options) -> Result<()> {
        let options: String =
            options.spellings().map(|spelling| format!("  {spelling}\n")).collect();
        let name = self.name;
        print::out(format_args!(
            "Usage: {name} [OPTION...] {usage}\n\nThis is Ganger's {name}. These options mean what \
             they do in Slurm's manual:\n\n{options}\nGanger's guide \"From Slurm\" says what differs.\n"
        ))
    }
}
