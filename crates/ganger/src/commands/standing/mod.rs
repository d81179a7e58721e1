//! What the commands that jobs have do to a service, a schedule or a template, and the commands
//! that only those have.

pub mod logs;
pub mod operate;
pub mod trigger;

use ganger_api::{Job, Lapse, ListQuery, Operation, Outcome, Parent, ParentEvent, ParentWaitQuery};
use ganger_spec::{JobId, Span};
use jiff::tz::TimeZone;

use crate::{
    client::Client,
    error::{Error, Exit, Result},
    target::Target,
    view::{
        Format, out,
        standing::{headline, title},
        words,
    },
};

/// `None` if the target is a job, or a part of one.
pub async fn of(client: &Client, target: &Target) -> Result<Option<Parent>> {
    if target.part.task.is_some() { Ok(None) } else { client.standing_if_any(&target.job).await }
}

pub fn print(standing: &Parent, format: Format) -> Result<Exit> {
    out::even_if_unread(format.print(standing, headline)).map(|()| Exit::SUCCESS)
}

/// Returns once a suspended service's instances are gone.
pub async fn suspend(
    client: &Client,
    id: JobId,
    span: Option<Span>,
    format: Format,
) -> Result<Exit> {
    let asked = client.order(id, "/suspend", &Lapse { span }).await?;
    print(&stopped(client, id).await?.unwrap_or(asked), format)
}

pub async fn remove(client: &Client, standing: Parent, format: Format) -> Result<()> {
    client.remove_standing(standing.job.id).await?;
    stopped(client, standing.job.id).await?;
    out::even_if_unread(format.print(&standing, |it| format!("removed {}", title(&it.job))))
}

async fn stopped(client: &Client, id: JobId) -> Result<Option<Parent>> {
    client.await_standing(id, &ParentWaitQuery { stopped: Some(true), ..<_>::default() }).await
}

/// Waits for the operation that it shows.
pub async fn wait(client: &Client, standing: &Parent, format: Format) -> Result<Exit> {
    let Some(operation) = standing.service.as_ref().and_then(|it| it.operation.as_ref()) else {
        return Err(Error::input(format!(
            "{} has no deploy or bounce to wait for",
            title(&standing.job)
        )));
    };
    wait_for(client, standing.job.id, operation.number, format).await
}

/// Shows what happens until the operation has ended, and exits with its outcome.
pub async fn wait_for(client: &Client, id: JobId, operation: u32, format: Format) -> Result<Exit> {
    let query = ParentWaitQuery { operation: Some(operation), ..<_>::default() };
    let earlier = client.parent_events(id, 0, false).await?.unwrap_or_default();
    let began = earlier.iter().rfind(|it| it.kind.ends_with("_started")).map_or(0, |it| it.seq);
    let is_news = |it: &ParentEvent| it.seq >= began && !is_outcome(it);
    let show = |event: &ParentEvent| {
        if format == Format::Text && is_news(event) {
            out::note(format_args!("[{}] {}", event.name, out::harmless(&event.message)));
        }
        Ok(())
    };
    let ended = tokio::select! {
        ended = client.await_standing(id, &query) => ended?,
        Err(error) = follow(client, id, true, show) => return Err(error),
    };
    let Some(ended) = ended else {
        out::note(format_args!("service {id} was removed"));
        return Ok(Exit::JOB_FAILED);
    };
    let operation = ended.service.as_ref().and_then(|it| it.operation.as_ref());
    match (format, operation) {
        (Format::Text, Some(operation)) => {
            out::note(words::explained(title(&ended.job), &operation.why));
            show_culprit(client, &ended, operation).await
        }
        _ => out::even_if_unread(out::json(&ended))?,
    }
    Ok(Exit::of_verdict(operation.is_some_and(|it| it.outcome == Some(Outcome::Succeeded))))
}

/// The last lines of the instance that failed a deploy, if the caller may see them.
async fn show_culprit(client: &Client, service: &Parent, operation: &Operation) {
    if operation.outcome != Some(Outcome::Failed) {
        return;
    }
    let (name, state) = (Some(service.job.name.clone()), Some("failed".into()));
    let failed = client.jobs(&ListQuery { name, state, limit: Some(1), ..<_>::default() }).await;
    let is_its = |job: &&Job| {
        job.made_by == Some(service.job.id) && job.submitted_at >= operation.started_at
    };
    if let Some(job) = failed.iter().flatten().find(is_its)
        && let Ok(detail) = client.job(&job.id.into(), None, 0).await
    {
        let lines = detail.failures.iter().flat_map(|failure| &failure.last_lines);
        lines.for_each(|line| out::note(format_args!("  | {}", out::harmless(line))));
    }
}

fn is_outcome(event: &ParentEvent) -> bool {
    matches!(
        event.kind.as_str(),
        "deploy_succeeded" | "deploy_failed" | "bounce_succeeded" | "bounce_failed"
    )
}

pub async fn events(client: &Client, id: JobId, follows: bool, format: Format) -> Result<Exit> {
    let zone = TimeZone::system();
    let line = |event: &ParentEvent| {
        let what = format!("[{} {}] {}", event.id, event.name, out::harmless(&event.message));
        words::history(event.at, &zone, what, event.by.as_ref())
    };
    follow(client, id, follows, |event| format.print(event, line)).await.map(|()| Exit::SUCCESS)
}

async fn follow(
    client: &Client,
    id: JobId,
    follows: bool,
    show: impl Fn(&ParentEvent) -> Result<()>,
) -> Result<()> {
    let mut after = 0;
    while let Some(events) = client.parent_events(id, after, follows).await? {
        events.iter().try_for_each(&show)?;
        match events.last() {
            Some(last) if follows => after = last.seq,
            _ => break,
        }
    }
    Ok(())
}

/// For what a command that serves both can do only to a job.
pub fn refuse(is_asked_for: bool, what: &str) -> Result<()> {
    if is_asked_for {
        Err(Error::input(format!("{what} is for jobs, and this is a service")))
    } else {
        Ok(())
    }
}
