//! `ganger run`: submit, show output and progress, and wait.

use std::cell::Cell;

use futures_util::{StreamExt, TryStreamExt, stream};
use ganger_api::{Job, JobDetail, JobState, LogsQuery, Output, Part, Stream};

use super::{
    MOST_FOLLOWED,
    interrupt::{Interrupts, cancel_all},
    submit, wait,
};
use crate::{
    client::{Client, Consignment, Logs},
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

pub async fn run(client: &Client, args: submit::Args, format: Format) -> Result<Exit> {
    let from_file = args.file.is_some();
    let request = args.into_request(client).await?;
    let mut tasks = request.submit.jobs.iter().flat_map(|job| job.tasks.values());
    let kind = match from_file {
        true => Kind::File,
        false if tasks.all(|task| task.replica_count() == 1) => Kind::Single,
        false => Kind::Array,
    };
    let exit = Run::start(client, request, kind, format).await;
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
        drop(request);

        let run = Self { client, jobs, kind, format, progress, output_closed: Cell::new(false) };
        let followed = stream::iter(&run.jobs).map(|job| run.follow(job)).buffered(MOST_FOLLOWED);
        let endings: Vec<_> = followed.try_collect().await?;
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
        let mut logs = Logs::new(self.client, job.id, query);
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
