//! `ganger run`: submit, show output and progress, and wait.

use std::cell::Cell;

use futures_util::{StreamExt, TryStreamExt, stream};
use ganger_api::{Job, JobDetail, JobState, LogsQuery, Output, Part, Stream};
use ganger_client::{Client, SubmitRequest};
use ganger_spec::Input;

use super::{
    ephemeral::{self, Ephemeral},
    input,
    interrupt::{Interrupts, cancel_all},
    junit::Report,
    submit,
};
use crate::{
    commands::{Context, Execute, runtime},
    error::{Error, Exit, Result},
    follow,
    follow::{Connection, job::MOST_FOLLOWED},
    output::{Format, out},
    view,
    view::{Layout, LineWriter, Progress, Tracker, Verbosity},
};

/// What is being run, which decides how much Ganger adds to its output.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    File,
    /// A command with several replicas.
    Array,
    /// A command with one replica, whose output and exit status pass for our own.
    Single,
}

#[derive(clap::Args)]
pub struct Args {
    /// Give the command a terminal, once its turn has come. Ctrl-B d leaves it, for `attach`
    #[arg(long, conflicts_with_all = ONLY_WITHOUT_INPUT, conflicts_with = "log")]
    pty: bool,
    /// Pipe our standard input to the command
    #[arg(long, conflicts_with_all = ONLY_WITHOUT_INPUT, conflicts_with = "pty")]
    stdin: bool,
    /// Use a server of its own, and leave nothing behind
    #[arg(long, conflicts_with = "server")]
    ephemeral: bool,
    /// Write a JUnit report, with a test case for each replica
    #[arg(long, value_name = "FILE")]
    junit: Option<std::path::PathBuf>,
    #[command(flatten)]
    job: submit::Args,
}

const ONLY_WITHOUT_INPUT: [&str; 5] = ["file", "replicas", "each_line", "retries", "image"];

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let format = context.format;
        let runtime = runtime()?;
        if self.ephemeral {
            let server = Ephemeral::new()?;
            runtime.block_on(self.run(&server.client, format))
        } else {
            runtime.block_on(self.run(&context.into_client()?, format))
        }
    }
}

impl Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let input = self.input();
        let from_file = !self.job.files.is_empty();
        let report = self.junit.map(Report::create).transpose()?;
        let mut request = self.job.into_request(client).await?;
        request.query.attached = Some(true);
        for task in request.submit.jobs.iter_mut().flat_map(|job| job.tasks.values_mut()) {
            task.input = input;
        }
        let tasks = || request.submit.jobs.iter().flat_map(|job| job.tasks.values());
        if self.ephemeral && tasks().any(|task| !task.outputs.is_empty()) {
            out::warn("outputs are removed with the ephemeral server, and cannot be fetched");
        }
        let kind = if from_file {
            Kind::File
        } else if tasks().all(|task| task.replica_count() == 1) {
            Kind::Single
        } else {
            Kind::Array
        };
        let outcome = async {
            let run = Run::submit(client, request, kind, format).await?;
            run.finish(input, report, self.ephemeral).await
        };
        Ok(outcome.await.unwrap_or_else(|error| match out::report(error) {
            Exit::UNAVAILABLE if kind == Kind::Single => Exit::OWN_FAILURE,
            exit => exit,
        }))
    }

    fn input(&self) -> Option<Input> {
        if self.pty {
            Some(Input::Terminal)
        } else if self.stdin {
            Some(Input::Pipe)
        } else {
            None
        }
    }
}

/// Jobs that this command has submitted, and stays with until they have ended.
struct Run<'a> {
    client: &'a Client,
    jobs: Vec<Job>,
    kind: Kind,
    format: Format,
    progress: Progress,
    output_closed: Cell<bool>,
    _interrupts: Interrupts,
}

impl<'a> Run<'a> {
    async fn submit(
        client: &'a Client,
        request: SubmitRequest,
        kind: Kind,
        format: Format,
    ) -> Result<Self> {
        let progress = Progress::new(match kind {
            Kind::File => Verbosity::Events,
            Kind::Array => Verbosity::Transient,
            Kind::Single => Verbosity::WhyWaiting,
        });
        let interrupts = Interrupts::catch(client, &progress)?;
        let jobs = client.submit(&request).await?;
        interrupts.set_jobs(&jobs);
        Ok(Self {
            client,
            jobs,
            kind,
            format,
            progress,
            output_closed: Cell::new(false),
            _interrupts: interrupts,
        })
    }

    async fn finish(
        self,
        input: Option<Input>,
        report: Option<Report>,
        is_ephemeral: bool,
    ) -> Result<Exit> {
        let followed = stream::iter(&self.jobs).map(|job| self.follow(job)).buffered(MOST_FOLLOWED);
        let feed = async {
            let (Some(job), Some(input)) = (self.jobs.first(), input) else { return Ok(()) };
            let connection = match input {
                Input::Pipe => Connection::Pipe,
                Input::Terminal if is_ephemeral => Connection::Terminal,
                Input::Terminal => Connection::LastingTerminal,
            };
            input::feed(self.client, job, connection).await
        };
        let (endings, ()): (Vec<_>, _) = tokio::try_join!(followed.try_collect(), feed)?;
        if let Some(report) = report {
            report.write(self.client, &endings).await?;
        }
        let mut exit = Exit::SUCCESS;
        for detail in &endings {
            self.report(detail)?;
            exit = exit.max(self.exit_status(detail).await);
            if is_ephemeral {
                ephemeral::report_notification(self.client, &detail.job).await?;
            }
        }
        Ok(exit)
    }

    async fn follow(&self, job: &Job) -> Result<JobDetail> {
        let tracker = self.progress.track();
        let ending = async {
            if self.progress.is_shown() {
                follow::job::until_ended(self.client, job, &tracker).await
            } else {
                Ok(self.client.wait(job).await?)
            }
        };
        let output = async {
            match self.show_output(job, &tracker).await {
                Err(Error::OutputClosed) => self.give_up().await,
                Err(error) => {
                    let title = view::job::title(job);
                    return Err(Error::failed(format!("{error}; no longer following {title}")));
                }
                Ok(()) => {}
            }
            Ok(())
        };
        let (detail, ()) = tokio::try_join!(ending, output)?;
        Ok(detail)
    }

    async fn show_output(&self, job: &Job, tracker: &Tracker<'_>) -> Result<()> {
        let layout = match self.kind {
            Kind::File => Layout::Prefixed { job: (self.jobs.len() > 1).then(|| job.name.clone()) },
            Kind::Array => Layout::WholeLines,
            Kind::Single => Layout::Untouched,
        };
        let mut writer = LineWriter::new(layout, |stream, bytes: &[u8]| match self.format {
            Format::Text => tracker.write(stream, bytes),
            Format::Json => tracker.write(Stream::Stderr, bytes),
        });
        let query = LogsQuery { all: Some(true), follow: Some(true), ..LogsQuery::default() };
        let mut logs = self.client.logs(job.id, query).attached();
        loop {
            match writer.wait_for(logs.next()).await? {
                Output::Begin { .. } => {}
                Output::Chunk(chunk) => writer.write(chunk)?,
                Output::End {} => return writer.finish(),
            }
        }
    }

    /// Ends the jobs, as a closed pipe would have ended a command that was run directly.
    async fn give_up(&self) {
        if !self.output_closed.replace(true) {
            cancel_all(self.client, self.jobs.iter().map(|job| job.id).collect(), false).await;
        }
    }

    fn report(&self, detail: &JobDetail) -> Result<()> {
        let succeeded = detail.job.state == JobState::Succeeded;
        match self.kind {
            _ if self.output_closed.get() => {}
            Kind::Array | Kind::Single if succeeded => {}
            Kind::Single => out::note(format_args!("ganger: {}", view::job::headline(&detail.job))),
            Kind::File | Kind::Array => out::note(view::job::ending(detail)),
        }
        match self.format {
            Format::Text => Ok(()),
            Format::Json => out::even_if_unread(out::json(detail)),
        }
    }

    async fn exit_status(&self, detail: &JobDetail) -> Exit {
        match self.kind {
            Kind::Single => status_of_command(self.client, detail).await,
            Kind::File | Kind::Array => Exit::of_verdict(detail.job.state == JobState::Succeeded),
        }
    }
}

/// The exit status of a job's one command, which passes for our own.
pub(super) async fn status_of_command(client: &Client, detail: &JobDetail) -> Exit {
    if detail.job.state == JobState::Succeeded {
        return Exit::SUCCESS;
    }
    let replica = match detail.failures.first() {
        Some(failure) => Some(failure.replica.clone()),
        None => client.replica(&detail.job.id.into(), &Part::default()).await.ok(),
    };
    match replica.and_then(|replica| replica.latest.exit_code) {
        // The command was stopped and left in good order, which is still no success.
        Some(0) => Exit::JOB_FAILED,
        Some(own) => Exit(own),
        None => Exit::OWN_FAILURE,
    }
}
