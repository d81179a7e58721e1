//! The list of commands. Each one's options are beside its code.

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    args::RemoteOptions,
    background,
    commands::{
        Context, Execute, admin, control, inspect, offline, server, services, slurm, start, task,
        ui,
    },
    error::{Exit, Result},
    output::Format,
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

/// Makes the enum that clap parses into, and the `match` that executes it, from one list.
macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident($args:ty),)*) => {
        #[derive(Subcommand)]
        // Only the options of the command that was typed are built.
        #[command(defer = true)]
        enum Command {
            $($(#[$attribute])* $name($args),)*
        }

        impl Execute for Command {
            fn execute(self, context: Context) -> Result<Exit> {
                match self {
                    $(Self::$name(args) => args.execute(context),)*
                }
            }
        }
    };
}

commands! {
    /// Submit files or a command, show its output, and wait for it
    #[command(
        override_usage = "ganger run [OPTIONS] FILE...\n       ganger run [OPTIONS] -- CMD..."
    )]
    Run(Box<start::run::Args>),
    /// Submit files or a command, and print the job's id
    #[command(
        override_usage = "ganger submit [OPTIONS] FILE...\n       ganger submit [OPTIONS] -- CMD..."
    )]
    Submit(Box<start::submit::Args>),
    /// Wait until jobs have ended
    Wait(inspect::wait::Args),
    /// List jobs, newest first
    Ls(inspect::ls::Args),
    /// Describe a job and its tasks
    Status(inspect::status::Args),
    /// Print a job as a file that can be submitted again
    Show(inspect::show::Args),
    /// Watch the machine: its GPUs, what running jobs really use, and who waits
    Top(inspect::top::Args),
    /// List a job's replicas
    Tasks(inspect::tasks::Args),
    /// Print a job's output
    Logs(inspect::logs::Args),
    /// Copy the files that a job's tasks declared as `outputs`
    Fetch(inspect::fetch::Args),
    /// Print what has happened, to one job or to all
    Events(inspect::events::Args),
    /// Explain why a job waits, or why it ended as it did
    Why(inspect::why::Args),
    /// Stop jobs, tasks or replicas, or a service's deploy or bounce
    Cancel(control::cancel::Args),
    /// Run again what did not succeed, with changes if need be, or clear a service's crash loop
    Retry(control::retry::Args),
    /// Stop a job, a service or a schedule, and hold it until `resume`
    Suspend(control::suspend::SuspendArgs),
    /// Let what is suspended go on
    Resume(control::suspend::ResumeArgs),
    /// Stop a job's attempts, and run them again at no cost in retries
    Requeue(control::requeue::Args),
    /// Run a command inside a running attempt
    Exec(control::exec::Args),
    /// Take up the terminal of a `run --pty` that you have left
    Attach(start::attach::Args),
    /// Say what each user holds, and has used
    Usage(inspect::usage::Args),
    /// Change a job's priority, timeout, parallelism, queue, resources or ttl
    Update(control::update::Args),
    /// Remove jobs and their logs, or services, schedules and templates
    Rm(control::rm::Args),
    /// Create or change services, schedules, templates and queues
    Apply(start::apply::Args),
    /// Replace a service's instances
    Bounce(services::bounce::Args),
    /// Set a service's number of instances
    Scale(services::scale::Args),
    /// Deploy an earlier revision of a service again
    Rollback(services::rollback::Args),
    /// Let a service's deploy go on past its canaries
    Promote(services::promote::Args),
    /// List a service's revisions
    Revisions(services::revisions::Args),
    /// Run a template or a schedule now, and print the job's id
    Trigger(start::trigger::Args),
    /// Act as a member of a team, from within one of its tasks
    #[command(subcommand, after_help = task::AFTER_HELP)]
    Task(task::Command),
    /// Run one of Slurm's commands, such as sbatch, srun or squeue
    Slurm(slurm::Args),
    /// Add, list or remove webhooks
    #[command(subcommand)]
    Webhook(admin::webhook::Command),
    /// Freeze launches, or disable an action
    #[command(subcommand)]
    Admin(admin::restrictions::Command),
    /// List, pause, close or remove queues
    #[command(subcommand)]
    Queue(admin::queue::Command),
    /// List, cordon or drain nodes
    #[command(subcommand)]
    Node(admin::node::Command),
    /// List or remove stored JobTemplates and PriorityClasses
    #[command(subcommand)]
    Definition(admin::definition::Command),
    /// Open the dashboard in a browser, and serve it until interrupted
    Ui(ui::Args),
    /// Say what this machine offers, and what is lost without each thing
    Doctor(server::doctor::Args),
    /// Make shell completions, man pages, the schema of job files, or Slurm's commands
    #[command(subcommand)]
    Generate(offline::generate::Command),
    /// Validate job files and manifests, without a server
    Check(offline::check::Args),
    /// Print the native form of manifests, without a server
    Convert(offline::convert::Args),
    /// Replay a workload trace through the scheduler, without a server
    Simulate(offline::simulate::Args),
    /// Run the server in the foreground
    Serve(Box<server::serve::Args>),
    /// Print the manifests that run Ganger in a Kubernetes cluster
    Install(server::install::Args),
    /// Remove Ganger from a Kubernetes cluster, and leave running pods to end
    Uninstall(server::uninstall::Args),
    /// Make, list or revoke the tokens of remote users
    #[command(subcommand)]
    Token(admin::token::Command),
    /// Inspect, stop, back up or repair the server, or have it start with the machine
    #[command(subcommand)]
    Server(server::manage::Command),
    #[command(name = background::COMMAND, hide = true)]
    ServeInBackground(server::serve_in_background::Args),
    #[command(name = start::ephemeral::COMMAND, hide = true)]
    TakeDownEphemeral(start::ephemeral::TakeDownArgs),
}

impl Cli {
    pub fn execute(self) -> Result<Exit> {
        // A server starts its log itself, since its configuration file has a say in the form.
        if !matches!(self.command, Command::Serve(_) | Command::ServeInBackground(_)) {
            ganger_server::start_logging(self.json);
        }
        let format = if self.json { Format::Json } else { Format::Text };
        self.command.execute(Context { format, remote: self.remote, definition: Self::command })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(line: &str) -> bool {
        Cli::try_parse_from(line.split(' ')).is_ok()
    }

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn no_group_of_options_replaces_the_description_of_its_command() {
        let listed = Cli::command();
        let mut built = Cli::command();
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(listed.get_about(), built.get_about());
        }
    }

    #[test]
    fn global_options_go_before_or_after_the_command() {
        for line in ["ganger --json queue ls", "ganger queue --json ls", "ganger queue ls --json"] {
            assert!(Cli::try_parse_from(line.split(' ')).unwrap().json, "{line}");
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
