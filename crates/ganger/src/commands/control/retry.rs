//! `ganger retry`.

use std::{path::PathBuf, slice};

use ganger_api::{Job, Part, Retry, UpdatedJob};
use ganger_client::Client;
use ganger_jobfile::Purpose;
use ganger_spec::{JobId, JobSpec, Span};

use super::{
    filter::{Action, CHOOSERS, Filter},
    new_resources::{self, NewResources},
};
use crate::{
    args::{Selection, only_for_jobs, pair},
    commands::ClientCommand,
    error::{Error, Exit, Result},
    follow,
    output::{Format, out},
    submission::{files, request},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(id = "jobs", value_name = "JOB", required_unless_present_any = CHOOSERS)]
    targets: Vec<Selection>,
    /// Wait for the new run, and exit as `wait` does
    #[arg(long, short)]
    wait: bool,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(
    next_help_heading = "Changes (resources go to the task that is named, or else to those that failed)"
)]
struct Changes {
    #[command(flatten)]
    resources: NewResources,
    /// For the whole job; or for each attempt of JOB/TASK
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// For each attempt of every main task, or of JOB/TASK
    #[arg(long, value_name = "DURATION")]
    task_timeout: Option<Span>,
    /// Set an environment variable for every task
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String, String>)]
    env: Vec<(String, String)>,
    /// Go on with this edited job; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = CHOOSERS)]
    file: Option<PathBuf>,
}

impl Changes {
    async fn into_request(self, client: &Client) -> Result<Retry> {
        let Self { resources, timeout, task_timeout, env, file } = self;
        let job = match file {
            Some(path) => Some(Box::new(read_edited(client, path).await?)),
            None => None,
        };
        let env = env.into_iter().collect();
        Ok(Retry {
            resources: resources.into(),
            timeout,
            task_timeout,
            env,
            job,
            ..Retry::default()
        })
    }
}

async fn read_edited(client: &Client, path: PathBuf) -> Result<JobSpec> {
    let mut documents = files::read(client, Purpose::Submit.into(), slice::from_ref(&path)).await?;
    if documents.jobs.len() != 1 || !documents.apply.is_empty() {
        let path = path.display();
        return Err(Error::input(format!(
            "--file takes one job and nothing else, which {path} is not"
        )));
    }
    request::expand_home(client, documents.jobs.iter_mut());
    Ok(documents.jobs.remove(0))
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Self { targets, wait, changes, filter } = self;
        if changes.file.is_some() && targets.len() > 1 {
            return Err(Error::input("--file is for one job at a time"));
        }
        let changes = changes.into_request(client).await?;
        let mut tally = filter.tally(Action::Retry);
        let mut reopened = Vec::new();
        for selection in filter.resolve(client, Action::Retry, targets, format).await? {
            if let Some(service) = selection.target.service(client).await? {
                tally.record_exit(
                    clear_crash_loop(client, service.job.id, &changes, wait, format).await,
                );
            } else {
                reopened
                    .extend(tally.record(reopen(client, selection, &changes, wait, format).await));
            }
        }
        if wait {
            for job in &reopened {
                tally.record_exit(follow::job::wait_and_report(client, job, format).await);
            }
        }
        Ok(tally.exit())
    }
}

async fn clear_crash_loop(
    client: &Client,
    service: JobId,
    changes: &Retry,
    wait: bool,
    format: Format,
) -> Result<Exit> {
    if wait {
        return Err(only_for_jobs("--wait"));
    }
    if changes.changes_anything() {
        return Err(only_for_jobs("a retry with changes"));
    }
    follow::parent::print_state(&client.clear_crash_loop(service).await?, format)
}

/// Opens a new run, and says so. Before a wait that is only a note, since the run's end is the result.
async fn reopen(
    client: &Client,
    Selection { target, range }: Selection,
    changes: &Retry,
    wait: bool,
    format: Format,
) -> Result<Job> {
    let Part { task, index } = target.part;
    let request = Retry { task, index, indexes: range, ..changes.clone() };
    let mut dropped = Vec::new();
    if let Some(edited) = &request.job {
        dropped = left_out(&client.spec(&target.job).await?, edited, &request);
    }
    let updated = match client.retry(&target.job, &request).await {
        Err(error @ ganger_client::Error::Disconnected(_)) => {
            let advice =
                format!("`ganger status {}` shows whether a new run was opened", target.job);
            return Err(Error::failed(format!("{error}; {advice}")));
        }
        outcome => outcome?,
    };
    if !dropped.is_empty() {
        out::warn(format_args!("the job had {}, and the file does not", dropped.join(", ")));
    }
    if !wait {
        out::even_if_unread(format.print(&updated, |updated| describe(updated, &request)))?;
    } else if request.changes_anything() {
        out::note(describe(&updated, &request));
    }
    Ok(updated.job)
}

/// What the job had and is about to lose. These are often options of the submit, which no file has.
fn left_out(old: &JobSpec, edited: &JobSpec, request: &Retry) -> Vec<String> {
    let is_kept = |name: &String| edited.env.contains_key(name) || request.env.contains_key(name);
    let variables = old.env.keys().filter(|name| !is_kept(name));
    let mut dropped = Vec::from_iter(variables.map(|name| format!("the variable {name}")));
    if old.timeout.is_some() && edited.timeout.or(request.timeout).is_none() {
        dropped.push("a timeout".into());
    }
    if old.notify.is_some() && edited.notify.is_none() {
        dropped.push("a `notify`".into());
    }
    dropped
}

fn describe(updated: &UpdatedJob, request: &Retry) -> String {
    let mut text = format!("{} is in run {}", view::job::title(&updated.job), updated.job.run);
    if let Some(resources) = new_resources::describe(&request.resources, updated) {
        text += &format!(", with {resources}");
    }
    for limit in &updated.binding_limits {
        text += &format!("\n  {}", limit.message);
    }
    text
}
