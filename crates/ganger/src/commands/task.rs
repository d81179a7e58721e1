//! `ganger task`: the task crate, for scripts.

use std::{
    io::{self, BufRead, BufReader, Read},
    process::{self, Stdio},
};

use ganger_api::Stream;
use ganger_task::{Error as TeamError, Member};
use serde_json::json;

use crate::{
    commands::{Context, Execute},
    error::{Error, Exit, Result},
    output::{Format, out},
};

pub const AFTER_HELP: &str = "\
Every command counts as a heartbeat, for as long as it waits for others.

Exit status: 0 success; 1 what it waits for can never come; 2 bad usage or input; 3 this attempt \
no longer counts; 4 the epoch is over; 5 a member has ended the job.";

const EPOCH_OVER: Exit = Exit(4);
const ENDING: Exit = Exit(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take an id, and print it. A standby waits here
    Join,
    /// Print the current epoch
    Epoch {
        /// First wait until this one is over
        #[arg(long, value_name = "EPOCH")]
        after: Option<u64>,
    },
    /// Begin the next epoch, if this one is still the current
    Advance { epoch: u64 },
    /// Wait until all members are here, which begins the next epoch
    Barrier { epoch: u64 },
    /// Print the ids that a link leads to
    Neighbours { link: String },
    /// Print where a member is now
    Address { member: u32 },
    /// Store a short value for this member's neighbours on a link
    Flag { epoch: u64, link: String, value: Option<String> },
    /// Wait for the flag of a member from which the link leads here, and print it
    WaitFlag { epoch: u64, link: String, from: u32 },
    /// Offer standard input to other members
    Publish { epoch: u64, name: String },
    /// Wait until a member has published something, and print it
    Pull { epoch: u64, from: u32, name: String },
    /// Store standard input as this member's checkpoint
    Save { epoch: u64 },
    /// Print this member's checkpoint, if it has one
    Load,
    /// Say that this member is alive
    Heartbeat,
    /// End the job. Every member then gets its exit step
    End {
        /// As failed, for this reason
        #[arg(long, value_name = "WHY")]
        failed: Option<String>,
    },
    /// What `join` leaves running, to serve the member's data until the attempt ends.
    #[command(hide = true)]
    Serve,
}

/// A failure of the team's has an exit status of its own, so it is kept apart from ours.
enum Failure {
    Team(TeamError),
    Own(Error),
}

impl From<TeamError> for Failure {
    fn from(error: TeamError) -> Self {
        Self::Team(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

impl Execute for Command {
    fn execute(self, Context { format, .. }: Context) -> Result<Exit> {
        let outcome = match self {
            Self::Serve => serve(),
            Self::Join => join().and_then(|member| self.act(&member, format)),
            _ => {
                Member::attach().map_err(Failure::from).and_then(|member| self.act(&member, format))
            }
        };
        match outcome {
            Ok(()) => Ok(Exit::SUCCESS),
            Err(Failure::Team(TeamError::EpochOver)) => Ok(EPOCH_OVER),
            Err(Failure::Team(TeamError::Ending)) => Ok(ENDING),
            Err(Failure::Team(error @ TeamError::MemberDone(_))) => {
                out::note(format_args!("ganger: {error}"));
                Ok(Exit::JOB_FAILED)
            }
            Err(Failure::Team(TeamError::Invalid(message))) => Err(Error::Input(message)),
            Err(Failure::Team(error)) => Err(Error::failed(error)),
            Err(Failure::Own(error)) => Err(error),
        }
    }
}

impl Command {
    fn act(&self, member: &Member, format: Format) -> Result<(), Failure> {
        let epoch = |number: &u64| member.epoch_numbered(*number);
        let raw = |bytes: &[u8]| out::write(Stream::Stdout, bytes);
        match self {
            Self::Serve | Self::Heartbeat => {}
            Self::Join => {
                let id = member.id();
                let members = member.team_size();
                format.print(&json!({"id": id, "members": members}), |_| id.to_string())?;
            }
            Self::Epoch { after } => {
                let waited = match after {
                    Some(number) => epoch(number).and_then(|epoch| epoch.wait()),
                    None => Ok(()),
                };
                let current = waited.and_then(|()| member.epoch());
                // An exit step needs the number too, in order to save.
                if matches!(current, Ok(_) | Err(TeamError::Ending)) {
                    format.print(&member.last_epoch().number(), u64::to_string)?;
                }
                current?;
            }
            Self::Advance { epoch: number } => epoch(number)?.advance()?,
            Self::Barrier { epoch: number } => epoch(number)?.barrier()?,
            Self::Neighbours { link } => {
                let lines = |ids: &&[u32]| ids.iter().map(|id| format!("{id}\n")).collect();
                format.print(&member.neighbours(link)?, lines)?;
            }
            Self::Address { member: id } => format.print(&member.address(*id)?, String::clone)?,
            Self::Flag { epoch: number, link, value } => {
                epoch(number)?.flag(link, value.as_deref().unwrap_or_default())?;
            }
            Self::WaitFlag { epoch: number, link, from } => {
                format.print(&epoch(number)?.wait_for_flag(link, *from)?, String::clone)?;
            }
            Self::Publish { epoch: number, name } => epoch(number)?.publish(name, input()?)?,
            Self::Pull { epoch: number, from, name } => raw(&epoch(number)?.pull(*from, name)?)?,
            Self::Save { epoch: number } => epoch(number)?.save(input()?)?,
            Self::Load => {
                if let Some(saved) = member.checkpoint()? {
                    raw(&saved.data)?;
                }
            }
            Self::End { failed: Some(why) } => member.fail(why)?,
            Self::End { failed: None } => member.succeed()?,
        }
        Ok(())
    }
}

fn input() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(Error::failed)?;
    Ok(bytes)
}

/// Leaves a subprocess running that is the member, and attaches to it. Joining twice leaves one.
fn join() -> Result<Member, Failure> {
    match Member::attach() {
        Err(TeamError::Invalid(_)) => {}
        attached => return Ok(attached?),
    }
    let subprocess = process::Command::new(std::env::current_exe().map_err(Error::failed)?)
        .args(["task", "serve"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(Error::failed)?;
    let remarks = BufReader::new(subprocess.stderr.expect("standard error is piped"));
    // An empty line says that the subprocess has joined.
    for remark in remarks.lines().map_while(io::Result::ok).take_while(|line| !line.is_empty()) {
        out::note(remark);
    }
    Ok(Member::attach()?)
}

fn serve() -> Result<(), Failure> {
    // If this process cannot join, the command that started it finds out why for itself.
    let Ok(_member) = Member::join() else { return Ok(()) };
    out::write(Stream::Stderr, b"\n")?;
    loop {
        std::thread::park();
    }
}
