//! The list of commands. Each one's options are beside its code.

use std::{env, ffi::OsString, mem};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ganger_client::Home;

use crate::{
    background,
    client::{self, Client, RemoteOptions},
    commands::{
        act, admin, apply, check, convert, definition, doctor, ephemeral, events, exec, fetch,
        generate, install, logs, ls, node, queue, run, serve, server, simulate,
        standing::{operate, trigger},
        status, submit, task, tasks, token, usage, wait, webhook, why,
    },
    error::{Error, Exit, Result},
    ui,
    view::Format,
};

/// Runs jobs on this machine, and sees them through to their end.
#[derive(Parser)]
#[command(name = "ganger", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

const AFTER_HELP: &str = "\
A JOB is an id or a name. State is kept in $GANGER_HOME, and the server starts when it is needed.

Exit status: 0 success; 1 the job did not succeed; 2 bad usage or input; 3 the server could not \
do it.";

#[derive(Subcommand)]
// Only the options of the command that was typed are built.
#[command(defer = true)]
enum Command {
    /// Submit files or a command, show its output, and wait for it
    #[command(
        override_usage = "ganger run [OPTIONS] FILE...\n       ganger run [OPTIONS] -- CMD..."
    )]
    Run(Box<run::Args>),
    /// Submit files or a command, and print the job's id
    #[command(
        override_usage = "ganger submit [OPTIONS] FILE...\n       ganger submit [OPTIONS] -- CMD..."
    )]
    Submit(Box<submit::Args>),
    /// Wait until jobs have ended
    Wait(wait::Args),
    /// List jobs, newest first
    Ls(ls::Args),
    /// Describe a job and its tasks
    Status(status::Args),
    /// List a job's replicas
    Tasks(tasks::Args),
    /// Print a job's output
    Logs(logs::Args),
    /// Copy the files that a job's tasks declared as `outputs`
    Fetch(fetch::Args),
    /// Print what has happened, to one job or to all
    Events(events::Args),
    /// Explain why a job waits, or why it ended as it did
    Why(why::Args),
    /// Stop jobs, tasks or replicas, or a service's deploy or bounce
    Cancel(act::CancelArgs),
    /// Run again what did not succeed, or clear a service's crash loop
    Retry(act::RetryArgs),
    /// Stop a job, a service or a schedule, and hold it until `resume`
    Suspend(act::JobArg),
    /// Let what is suspended go on
    Resume(act::JobArg),
    /// Run a command inside a running attempt
    Exec(exec::Args),
    /// Say what each user holds, and has used
    Usage(usage::Args),
    /// Change the priority, timeout, parallelism or queue of a job that has not ended
    Update(act::UpdateArgs),
    /// Remove jobs and their logs, or services, schedules and templates
    Rm(act::RmArgs),
    /// Create or change services, schedules, templates and queues
    Apply(apply::Args),
    /// Replace a service's instances
    Bounce(operate::BounceArgs),
    /// Set a service's number of instances
    Scale(operate::ScaleArgs),
    /// Deploy an earlier revision of a service again
    Rollback(operate::RollbackArgs),
    /// Let a service's deploy go on past its canaries
    Promote(operate::OperationArgs),
    /// List a service's revisions
    Revisions(operate::ServiceArg),
    /// Run a template or a schedule now, and print the job's id
    Trigger(trigger::Args),
    /// Act as a member of a team, from within one of its tasks
    #[command(subcommand, after_help = task::AFTER_HELP)]
    Task(task::Command),
    /// Add, list or remove webhooks
    #[command(subcommand)]
    Webhook(webhook::Command),
    /// Freeze launches, or disable an action
    #[command(subcommand)]
    Admin(admin::Command),
    /// List, pause, close or remove queues
    #[command(subcommand)]
    Queue(queue::Command),
    /// List, cordon or drain nodes
    #[command(subcommand)]
    Node(node::Command),
    /// List or remove stored JobTemplates and PriorityClasses
    #[command(subcommand)]
    Definition(definition::Command),
    /// Open the dashboard in a browser, and serve it until interrupted
    Ui(ui::Args),
    /// Say what this machine offers, and what is lost without each thing
    Doctor,
    /// Make shell completions, man pages, or the schema of job files
    #[command(subcommand)]
    Generate(generate::Command),
    /// Validate job files and manifests, without a server
    Check(check::Args),
    /// Print the native form of manifests, without a server
    Convert(convert::Args),
    /// Replay a workload trace through the scheduler, without a server
    Simulate(simulate::Args),
    /// Run the server in the foreground
    Serve(Box<serve::Args>),
    /// Print the manifests that run Ganger in a Kubernetes cluster
    Install(install::Args),
    /// Make, list or revoke the tokens of remote users
    #[command(subcommand)]
    Token(token::Command),
    /// Inspect, stop, back up or repair the server, or have it start with the machine
    #[command(subcommand)]
    Server(server::Command),
    #[command(name = background::COMMAND, hide = true)]
    ServeInBackground {
        #[arg(value_enum, default_value_t)]
        mode: background::Mode,
    },
    #[command(name = ephemeral::COMMAND, hide = true)]
    TakeDownEphemeral { folder: std::path::PathBuf },
}

impl Cli {
    /// As `try_parse`, but quicker for a line that begins with its command and has no mistake.
    pub fn read() -> Result<Self, clap::Error> {
        Self::parse_alone(env::args_os().collect()).map_or_else(Self::try_parse, Ok)
    }

    /// Leaves the other commands out, since clap would copy the global options into each.
    fn parse_alone(line: Vec<OsString>) -> Option<Self> {
        let mut whole = Self::command();
        let chosen = mem::take(whole.find_subcommand_mut(line.get(1)?)?);
        let alone = clap::Command::new("ganger").args(whole.get_arguments()).subcommand(chosen);
        Self::from_arg_matches_mut(&mut alone.try_get_matches_from(line).ok()?).ok()
    }

    pub fn execute(self) -> Result<Exit> {
        let format = if self.json { Format::Json } else { Format::Text };
        let remote = self.remote;
        // A server's configuration has a say in this.
        if !matches!(self.command, Command::Serve(_) | Command::ServeInBackground { .. }) {
            ganger_server::start_logging(self.json);
        }
        match self.command {
            Command::Run(args) => client::runtime()?.block_on(run::run(remote, *args, format)),
            Command::Submit(args) => {
                connected(remote, async |c| submit::submit(c, *args, format).await)
            }
            Command::Wait(args) => connected(remote, async |c| wait::wait(c, args, format).await),
            Command::Ls(args) => connected(remote, async |c| ls::ls(c, args, format).await),
            Command::Status(args) => {
                connected(remote, async |c| status::status(c, args, format).await)
            }
            Command::Tasks(args) => {
                connected(remote, async |c| tasks::tasks(c, args, format).await)
            }
            Command::Logs(args) => connected(remote, async |c| logs::logs(c, args, format).await),
            Command::Fetch(args) => {
                connected(remote, async |c| fetch::fetch(c, args, format).await)
            }
            Command::Events(args) => {
                connected(remote, async |c| events::events(c, args, format).await)
            }
            Command::Why(args) => connected(remote, async |c| why::why(c, args, format).await),
            Command::Cancel(args) => {
                connected(remote, async |c| act::cancel(c, args, format).await)
            }
            Command::Retry(args) => connected(remote, async |c| act::retry(c, args, format).await),
            Command::Suspend(args) => {
                connected(remote, async |c| act::suspend(c, args, format).await)
            }
            Command::Resume(args) => {
                connected(remote, async |c| act::resume(c, args, format).await)
            }
            Command::Rm(args) => connected(remote, async |c| act::rm(c, args, format).await),
            Command::Update(args) => {
                connected(remote, async |c| act::update(c, args, format).await)
            }
            Command::Apply(args) => {
                connected(remote, async |c| apply::apply(c, args, format).await)
            }
            Command::Queue(command) => {
                connected(remote, async |c| command.execute(c, format).await)
            }
            Command::Node(command) => connected(remote, async |c| command.execute(c, format).await),
            Command::Server(command) => {
                connected(remote, async |c| command.execute(c, format).await)
            }
            Command::Token(command) => {
                connected(remote, async |c| command.execute(c, format).await)
            }
            Command::Bounce(args) => {
                connected(remote, async |c| operate::bounce(c, args, format).await)
            }
            Command::Scale(args) => {
                connected(remote, async |c| operate::scale(c, args, format).await)
            }
            Command::Rollback(args) => {
                connected(remote, async |c| operate::rollback(c, args, format).await)
            }
            Command::Promote(args) => {
                connected(remote, async |c| operate::promote(c, args, format).await)
            }
            Command::Revisions(args) => {
                connected(remote, async |c| operate::revisions(c, args, format).await)
            }
            Command::Trigger(args) => {
                connected(remote, async |c| trigger::trigger(c, args, format).await)
            }
            Command::Webhook(command) => {
                connected(remote, async |c| command.execute(c, format).await)
            }
            Command::Admin(command) => {
                connected(remote, async |c| command.execute(c, format).await)
            }

            Command::Task(command) => command.execute(format),
            Command::Ui(args) => connected(remote, async |c| ui::serve(c, args, format).await),
            Command::Doctor => doctor::doctor(remote, format),
            Command::Generate(command) => command.execute(),
            Command::Check(args) => check::check(remote, args, format),
            Command::Convert(args) => convert::convert(args, format),
            Command::Definition(command) => {
                connected(remote, async |c| command.execute(c, format).await)
            }
            Command::Simulate(args) => simulate::simulate(args, format),
            Command::Install(args) => install::install(args, format),
            Command::Serve(args) => serve::serve(*args, remote.insecure_no_tls, format),
            Command::Exec(args) => connected(remote, async |c| exec::exec(c, args).await),
            Command::Usage(args) => {
                connected(remote, async |c| usage::usage(c, args, format).await)
            }
            Command::TakeDownEphemeral { folder } => {
                client::runtime()?.block_on(ephemeral::take_down(folder))
            }
            Command::ServeInBackground { mode } => background::serve(&home()?, mode),
        }
    }
}

fn home() -> Result<Home> {
    Home::locate().map_err(Error::failed)
}

/// Not inlined, or the frame of `execute` would have room for every command at once.
#[inline(never)]
fn connected(
    remote: RemoteOptions,
    command: impl AsyncFnOnce(&Client) -> Result<Exit>,
) -> Result<Exit> {
    client::runtime()?.block_on(command(&Client::new(remote)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(line: &str) -> bool {
        let is_accepted = Cli::try_parse_from(line.split(' ')).is_ok();
        assert_eq!(
            Cli::parse_alone(line.split(' ').map(Into::into).collect()).is_some(),
            is_accepted
        );
        is_accepted
    }

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn no_group_of_options_replaces_the_description_of_its_command() {
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(listed.get_about(), built.get_about());
        }
    }

    #[test]
    fn a_file_takes_job_options_and_no_task_options() {
        assert!(accepts("ganger run --name a --timeout 1h job.yaml"));
        assert!(accepts("ganger run --replicas 2 -- ls --json"));
        assert!(accepts("ganger run --queue q --priority -1 job.yaml"));
        assert!(accepts("ganger submit secret.yaml --namespace ml jobs/ -"));
        assert!(!accepts("ganger run --gang job.yaml"));
        assert!(!accepts("ganger run --replicas 2 job.yaml"));
        assert!(!accepts("ganger run job.yaml -- ls"));
        assert!(!accepts("ganger run --name a"));
        assert!(!accepts("ganger run --ephemeral --server URL job.yaml"));
    }
}
