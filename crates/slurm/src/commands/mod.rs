//! One file or folder for each of Slurm's commands, and what several of them share.

mod accounts;
mod allocate;
mod filter;
mod invocation;
mod sacct;
mod salloc;
mod sbatch;
mod scancel;
mod scontrol;
mod sinfo;
mod squeue;
mod srun;
mod submitting;

use std::{ffi::OsString, process::ExitCode};

use self::invocation::Invocation;
pub use self::{invocation::Frontend, sbatch::read_script};
use crate::{
    allocation,
    error::{Error, Result},
    names::NAMES,
    options::{Submitter, getopt::Placement},
    print,
    process::end_like,
};

/// The command that is a job's task. Nobody types it.
const SUPERVISE: &str = "supervise";

/// Runs one of Slurm's commands, and returns the status that Slurm's would.
pub fn run(
    name: &str,
    words: impl IntoIterator<Item = OsString>,
    frontend: &dyn Frontend,
) -> ExitCode {
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = outcome.map_err(Error::from).and_then(|runtime| {
        let words: Result<Vec<_>, _> = words.into_iter().map(OsString::into_string).collect();
        let words = words.map_err(|word| Error::usage(format!("{word:?} is not UTF-8")))?;
        let outcome = runtime.block_on(dispatch(name, &words, frontend));
        // A thread may still be reading an input that never ends.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| report(name, &error)).into()
}

async fn dispatch(name: &str, words: &[String], frontend: &dyn Frontend) -> Result<u8> {
    let submitter = match name {
        "sbatch" => Some(Submitter::Sbatch),
        "srun" => Some(Submitter::Srun),
        "salloc" => Some(Submitter::Salloc),
        _ => None,
    };
    let (options, usage) = match (name, submitter) {
        (SUPERVISE, _) => end_like(allocation::supervise().await?),
        (_, Some(Submitter::Sbatch)) => (Submitter::Sbatch.options(), "[SCRIPT [ARGUMENT...]]"),
        (_, Some(submitter)) => (submitter.options(), "COMMAND [ARGUMENT...]"),
        ("sacct", _) => (sacct::OPTIONS, ""),
        ("sacctmgr", _) => (accounts::SACCTMGR_OPTIONS, "list|show ENTITY"),
        ("scancel", _) => (scancel::OPTIONS, "[JOB[_INDEX][.STEP]...]"),
        ("scontrol", _) => (scontrol::OPTIONS, scontrol::USAGE),
        ("sinfo", _) => (sinfo::OPTIONS, ""),
        ("squeue", _) => (squeue::OPTIONS, ""),
        ("sshare", _) => (accounts::SSHARE_OPTIONS, ""),
        _ => return Err(Error::plain(format!("`{name}` is none of {}", NAMES.join(", ")))),
    };
    let placement =
        if submitter.is_some() { Placement::BeforeOperands } else { Placement::Anywhere };
    let (given, operands) = options.parse(words, placement)?;
    let call = Invocation { name, words, given, operands, frontend };
    if call.has("version") {
        return print::out(format_args!("slurm-ganger {}\n", crate::names::VERSION)).map(|()| 0);
    }
    if call.has("help") || call.has("usage") {
        return call.print_help(usage, submitter.map_or(options, Submitter::honoured)).map(|()| 0);
    }
    match name {
        "sacct" => sacct::run(&call).await,
        "sacctmgr" => accounts::sacctmgr(&call),
        "salloc" => salloc::run(&call).await,
        "sbatch" => sbatch::run(&call).await,
        "scancel" => scancel::run(&call).await,
        "scontrol" => scontrol::run(&call).await,
        "sinfo" => sinfo::run(&call).await,
        "squeue" => squeue::run(&call).await,
        "srun" => srun::run(&call).await,
        // Nobody has a share of an account, since there are none.
        _ => Ok(0),
    }
}

/// Prints an error as Slurm's command would, and returns its exit status.
fn report(name: &str, error: &Error) -> u8 {
    let name = if name == SUPERVISE { "slurmstepd" } else { name };
    let bad_usage = if matches!(name, "sbatch" | "srun" | "salloc") { 255 } else { 1 };
    let complain = |message: &str| {
        for line in message.lines() {
            print::note(format_args!("{name}: error: {line}"));
        }
    };
    match error {
        Error::Option(message) => {
            print::note(format_args!("{name}: {message}"));
            print::note(format_args!("Try \"{name} --help\" for more information"));
            return bad_usage;
        }
        Error::Usage(message) => {
            complain(message);
            return bad_usage;
        }
        Error::Directive { line, cause } => {
            print::note(format_args!("{name}: note: on line {line} of the script:"));
            return report(name, cause);
        }
        Error::Refused { verdict, cause } => {
            if !cause.is_empty() {
                print::note(format_args!("{name}: note: {cause}"));
            }
            let failure = match name {
                "sbatch" => "Batch job submission failed: ",
                "srun" => "Unable to allocate resources: ",
                "salloc" => "Job submit/allocate failed: ",
                _ => "",
            };
            complain(&format!("{failure}{verdict}"));
        }
        Error::Plain(message) => message.lines().for_each(print::note),
        other => complain(&other.to_string()),
    }
    1
}
