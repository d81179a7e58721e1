//! `ganger status`.

use ganger_api::{ErrorKind, Job, JobDetail, Part, Team};
use ganger_client::Client;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table},
    view,
    view::words,
};

const MOST_TASKS_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(value_name = "JOB")]
    selection: Selection,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if self.selection.range.is_some() {
            return super::tasks::Args::for_all_of(self.selection).run(client, format).await;
        }
        if let Some(parent) = self.selection.target.parent(client).await? {
            format.print(&parent, view::parent::describe)?;
            return Ok(Exit::SUCCESS);
        }
        let Target { job, part } = self.selection.target;
        if part.index.is_some() {
            let replica = client.replica(&job, &part).await?;
            let table = |replica: &_| view::job::replica_table(std::slice::from_ref(replica));
            format.print(&replica, |replica| table(replica).to_string())?;
        } else {
            let most = match format {
                Format::Text => MOST_TASKS_SHOWN,
                Format::Json => ganger_spec::limits::TASKS,
            };
            let detail = client.job_detail(&job, part.task.clone(), most).await?;
            let notification = notification_line(client, &detail.job).await?;
            format.print(&detail, |detail| {
                describe(detail, &part).trim_end().to_owned() + &notification
            })?;
        }
        Ok(Exit::SUCCESS)
    }
}

fn describe(detail: &JobDetail, part: &Part) -> String {
    let mut text = format!("{}\n{}", facts(detail), view::job::task_table(&detail.tasks));
    let unlisted = (detail.task_count as usize).saturating_sub(detail.tasks.len());
    if part.task.is_none() && unlisted > 0 {
        text += &format!("and {unlisted} more; see `ganger tasks {}`\n", detail.job.id);
    }
    if detail.tasks.len() > 1 {
        text += &format!("\n{}", view::task::command_table(&detail.tasks));
    }
    if let Some(table) = view::task::use_table(&detail.tasks) {
        text += &format!("\n{table}");
    }
    if !detail.failures.is_empty() {
        text += &format!("\nFailures\n{}", view::job::failures(detail).join("\n"));
    }
    text
}

fn facts(detail @ JobDetail { job, team, .. }: &JobDetail) -> Table {
    let mut facts = Table::default();
    facts.row(["Job", &format!("{} ({})", job.id, job.name)]);
    facts.row(["State", &words::explained(words::word(job.state), &job.why)]);
    if !job.state.is_final() {
        facts.fact("Verdict", job.verdict.map(words::word));
    }
    if job.run > 1 {
        facts.row(["Run", &job.run.to_string()]);
    }
    facts.row(["Queue", &format!("{}, at priority {}", job.queue, job.priority)]);
    view::task::add_facts(&mut facts, detail);
    facts.row(["Replicas", &words::tally(&job.replicas)]);
    facts.fact("Team", team.map(team_line));
    facts.fact("Labels", words::pairs(&job.labels));
    facts.row(["Submitted", &format!("{} by {}", words::age(job.submitted_at), job.owner)]);
    facts.fact("Started", job.started_at.map(words::age));
    facts.fact("Ended", job.ended_at.map(words::age));
    facts.fact("Time", words::duration(job.started_at, job.ended_at).map(|span| span.to_string()));
    facts.fact("Expires", job.expires_at.map(words::age));
    facts
}

fn team_line(Team { epoch, members, present, done, .. }: Team) -> String {
    format!("epoch {epoch}; of {members} members, {present} present and {done} done")
}

/// How the job's `notify` stands, as the last paragraph of its status.
async fn notification_line(client: &Client, job: &Job) -> Result<String> {
    let Some(id) = job.notification else { return Ok(String::new()) };
    match client.job(&id.into()).await {
        Ok(notification) => Ok(format!("\n\nNotify: {}", view::job::headline(&notification))),
        Err(error) if error.is(ErrorKind::NotFound) => Ok(String::new()),
        Err(error) => Err(error.into()),
    }
}
