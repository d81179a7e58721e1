//! `ganger run`: submit, show output and progress, and wait.

use std::cell::Cell;

use futures_util::{StreamExt, TryStreamExt, stream};
use ganger_api::{Job, JobDetail, JobState, LogsQuery, Output, Part, Stream};
use ganger_spec::{Input, JobSpec};

use super::{
    MOST_FOLLOWED,
    ephemeral::Ephemeral,
    exec,
    interrupt::{Interrupts, cancel_all},
    junit::Report,
    submit, wait,
};
use crate::{
    client::{Client, Consignment, Logs, RemoteOptions},
    error::{Error, Exit, Result},
    view::{self, Format, Layout, LineWriter, Progress, Tracker, Verbosity, out},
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
    /// Give the command a terminal, once its turn has come
    #[arg(long, conflicts_with_all = ONLY_WITHOUT_INPUT)]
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

pub async fn run(remote: RemoteOptions, args: Args, format: Format) -> Result<Exit> {
    let ephemeral = args.ephemeral.then(Ephemeral::new).transpose()?;
    let client =
        &ephemeral.as_ref().map_or_else(|| Client::new(remote), |it| Ok(it.client.clone()))?;
    let (from_file, report) =
        (!args.job.files.is_empty(), args.junit.map(Report::create).transpose()?);
    let mut request = args.job.into_request(client).await?;
    request.query.attached = Some(true);
    let has_outputs = |job: &JobSpec| job.tasks.values().any(|task| !task.outputs.is_empty());
    if args.ephemeral && request.submit.jobs.iter().any(has_outputs) {
        out::warn("outputs are removed with the ephemeral server, and cannot be fetched");
    }
    let input = args.pty.then_some(Input::Terminal).or(args.stdin.then_some(Input::Pipe));
    request
        .submit
        .jobs
        .iter_mut()
        .flat_map(|job| job.tasks.values_mut())
        .for_each(|task| task.input = input);
    let mut tasks = request.submit.jobs.iter().flat_map(|job| job.tasks.values());
    let kind = match from_file {
        true => Kind::File,
        false if tasks.all(|task| task.replica_count() == 1) => Kind::Single,
        false => Kind::Array,
    };
    let exit = Run::start(client, request, kind, report, format).await;
    exit.or_else(|error| match error.report() {
        Exit::UNAVAILABLE if kind == Kind::Single => Ok(Exit::OWN_FAILURE),
        exit => Ok(exit),
    })
}

struct Run<'a> {
    client: &'a Client,
    jobs: Vec<Job>,
    kind: Kind,
    format: Format,
    progress: Progress,
    output_closed: Cell<bool>,
}

impl<'a> Run<'a> {
    async fn start(
        client: &'a Client,
        request: Consignment,
        kind: Kind,
        report: Option<Report>,
        format: Format,
    ) -> Result<Exit> {
        let progress = Progress::new(match kind {
            Kind::File => Verbosity::Events,
            Kind::Array => Verbosity::Transient,
            Kind::Single => Verbosity::WhyWaiting,
        });
        let interrupts = Interrupts::catch(client, &progress)?;
        let jobs = client.consign(&request).await?;
        interrupts.aim_at(&jobs);
        let input = request
            .submit
            .jobs
            .iter()
            .flat_map(|job| job.tasks.values())
            .find_map(|task| task.input);
        drop(request);

        let run = Self { client, jobs, kind, format, progress, output_closed: Cell::new(false) };
        let followed = stream::iter(&run.jobs).map(|job| run.follow(job)).buffered(MOST_FOLLOWED);
        let feed = async {
            if let Some((job, input)) = run.jobs.first().zip(input) {
                exec::feed(client, job, input).await?;
            }
            Ok(())
        };
        let (endings, ()): (Vec<_>, _) = tokio::try_join!(followed.try_collect(), feed)?;
        if let Some(report) = report {
            report.write(client, &endings).await?;
        }
        let mut exit = Exit::SUCCESS;
        for detail in &endings {
            run.report(detail)?;
            exit = exit.max(run.exit_status(detail).await);
        }
        Ok(exit)
    }

    async fn follow(&self, job: &Job) -> Result<JobDetail> {
        let tracker = self.progress.track();
        let ending = async {
            if self.progress.is_shown() {
                wait::until_ended(self.client, job, &tracker).await
            } else {
                self.client.wait(job).await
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
        Ok(tokio::try_join!(ending, output)?.0)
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
        let query = LogsQuery { all: Some(true), follow: Some(true), ..Default::default() };
        let mut logs = Logs::new(self.client, job.id, query).attached();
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
        let succeeded = detail.job.state == JobState::Succeeded;
        if succeeded || self.kind != Kind::Single {
            return Exit::of_verdict(succeeded);
        }
        let replica = match detail.failures.first() {
            Some(failure) => Some(failure.replica.clone()),
            None => self.client.replica(&detail.job.id.into(), &Part::default()).await.ok(),
        };
        match replica.and_then(|replica| replica.latest.exit_code) {
            // It was stopped and left in good order, which is still no success.
            Some(0) => Exit::JOB_FAILED,
            Some(own) => Exit(own),
            None => Exit::OWN_FAILURE,
        }
    }
}
