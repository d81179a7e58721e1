//! Choosing one's own jobs by label and state, for the commands that act on several.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ganger_api::{ErrorKind, Job, JobState, ListQuery, ReplicasQuery};
use ganger_client::Client;
use ganger_spec::JobRef;

use super::tally::Tally;
use crate::{
    args::Selection,
    error::{Error, Result},
    output::{Format, out},
    view::{self, words},
};

/// The ids of the options that choose jobs. A command's own list of jobs has the id `jobs`.
pub const CHOOSERS: [&str; 3] = ["label", "state", "all"];

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Choosing among your own jobs, in place of naming them")]
pub struct Filter {
    /// Those with this label; if repeated, with all of them
    #[arg(long, value_name = "NAME[=VALUE]", conflicts_with = "jobs")]
    label: Vec<String>,
    /// Those in these states, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = states(), conflicts_with = "jobs")]
    state: Vec<JobState>,
    /// All that the command applies to
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
    /// List the jobs, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn states() -> impl TypedValueParser<Value = JobState> {
    let states =
        ["pending", "running", "suspended", "finishing", "succeeded", "failed", "cancelled"];
    PossibleValuesParser::new(states).try_map(|word| serde_json::from_value(word.into()))
}

/// What a command does to the jobs that it is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Cancel,
    Suspend,
    Resume,
    Requeue,
    Retry,
    Remove,
    RemoveByForce,
}

impl Action {
    fn verb(self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Suspend => "suspend",
            Self::Resume => "resume",
            Self::Requeue => "requeue",
            Self::Retry => "retry",
            Self::Remove | Self::RemoveByForce => "remove",
        }
    }

    /// The states in which it may apply to a job.
    fn states(self) -> &'static [JobState] {
        use JobState::{Cancelled, Failed, Finishing, Pending, Running, Succeeded, Suspended};
        match self {
            Self::Cancel => &[Pending, Running, Suspended, Finishing],
            Self::Suspend => &[Pending, Running],
            Self::Resume => &[Running, Suspended],
            Self::Requeue => &[Running],
            Self::Retry | Self::Remove => &[Succeeded, Failed, Cancelled],
            Self::RemoveByForce => {
                &[Pending, Running, Suspended, Finishing, Succeeded, Failed, Cancelled]
            }
        }
    }

    fn applies_to(self, job: &Job) -> bool {
        match (self, job.state) {
            (Self::Resume, JobState::Running) => job.why.reason.as_deref() == Some("suspending"),
            (Self::Retry, JobState::Succeeded) => job.replicas.failed > 0,
            (_, state) => self.states().contains(&state),
        }
    }
}

impl Filter {
    fn is_used(&self) -> bool {
        self.all || !self.label.is_empty() || !self.state.is_empty()
    }

    /// The jobs to act on: those that are `named`, or else those that the options choose. A dry run
    /// prints them, and gives none.
    pub async fn resolve(
        &self,
        client: &Client,
        action: Action,
        named: Vec<Selection>,
        format: Format,
    ) -> Result<Vec<Selection>> {
        if !self.is_used() {
            if !self.dry_run {
                return Ok(named);
            }
            for selection in &named {
                preview_named(client, action, selection, format).await?;
            }
            return Ok(Vec::new());
        }
        let jobs = self.choose(client, action).await?;
        if jobs.is_empty() {
            out::note(format_args!("You have no such job to {}.", action.verb()));
        }
        if !self.dry_run {
            return Ok(jobs.into_iter().map(|job| JobRef::from(job.id).into()).collect());
        }
        for job in &jobs {
            format.print(job, |job| preview(action, job))?;
        }
        Ok(Vec::new())
    }

    /// A job that was chosen may expire, or move on, before the command reaches it. That is no
    /// mistake of the user's.
    pub fn tally(&self, action: Action) -> Tally {
        match action {
            _ if !self.is_used() => Tally::default(),
            Action::Suspend | Action::Resume | Action::Requeue => {
                Tally::passing_over(&[ErrorKind::NotFound, ErrorKind::Conflict])
            }
            _ => Tally::passing_over(&[ErrorKind::NotFound]),
        }
    }

    async fn choose(&self, client: &Client, action: Action) -> Result<Vec<Job>> {
        let mut states = action.states().to_vec();
        if !self.state.is_empty() {
            states.retain(|state| self.state.contains(state));
        } else if action == Action::Retry {
            states.retain(|state| *state != JobState::Succeeded);
        }
        let list = |states: &[JobState], comma| {
            Vec::from_iter(states.iter().copied().map(words::word)).join(comma)
        };
        if states.is_empty() {
            let hint = if action == Action::Remove { ", unless with --force" } else { "" };
            let asked = list(&self.state, " or ");
            return Err(Error::input(format!(
                "cannot {} a job that is {asked}{hint}",
                action.verb()
            )));
        }
        let owner = Some(client.identity().await?.name);
        let with_label =
            |label: Option<&String>| ListQuery { label: label.cloned(), ..ListQuery::default() };
        let query =
            ListQuery { state: Some(list(&states, ",")), owner, ..with_label(self.label.first()) };
        let mut jobs = client.newest_jobs(query, usize::MAX).await?;
        jobs.retain(|job| {
            action.applies_to(job)
                && self.label.iter().all(|label| with_label(Some(label)).admits(job))
        });
        // The newest are stopped first, or they would start in the room that older ones leave. The
        // oldest go on first, as newer ones may wait for them.
        if matches!(action, Action::Resume | Action::Retry) {
            jobs.reverse();
        }
        Ok(jobs)
    }
}

async fn preview_named(
    client: &Client,
    action: Action,
    selection: &Selection,
    format: Format,
) -> Result<()> {
    let target = &selection.target;
    let verb = action.verb();
    if let Some(parent) = target.parent(client).await? {
        let title = view::parent::title(&parent.job);
        return format.print(&parent, |_| format!("would {verb} {title}"));
    }
    let job = client.job(&target.job).await?;
    if !action.applies_to(&job) {
        let state = words::word(job.state);
        out::note(format_args!("would not {verb} {}, which is {state}", view::job::title(&job)));
        return Ok(());
    }
    if target.part.task.is_none() {
        return format.print(&job, |job| preview(action, job));
    }
    // The server refuses a task or an index that the job lacks.
    let query = ReplicasQuery { limit: Some(1), ..selection.replicas() };
    client.replicas(&job.id.into(), &query).await?;
    format.print(&job, |job| format!("would {verb} {selection} of {}", view::job::title(job)))
}

fn preview(action: Action, job: &Job) -> String {
    format!("would {} {}: {}", action.verb(), view::job::title(job), words::word(job.state))
}
