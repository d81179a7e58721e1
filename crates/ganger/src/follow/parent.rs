//! Waiting for a service's deploy or bounce, and following the events of any parent.

use ganger_api::{ListQuery, Operation, Outcome, Parent, ParentEvent, ParentWaitQuery};
use ganger_client::Client;
use ganger_spec::JobId;

use crate::{
    error::{Error, Exit, Result},
    output::{Format, out},
    view::{
        parent::{headline, title},
        words,
    },
};

/// Prints the state that a command has left a parent in.
pub fn print_state(parent: &Parent, format: Format) -> Result<Exit> {
    out::even_if_unread(format.print(parent, headline))?;
    Ok(Exit::SUCCESS)
}

/// With `wait`, waits for the service's operation. Otherwise prints its state.
pub async fn wait_or_print(
    client: &Client,
    service: &Parent,
    wait: bool,
    format: Format,
) -> Result<Exit> {
    if wait { wait_for_latest(client, service, format).await } else { print_state(service, format) }
}

/// Waits for the operation that `service` shows.
pub async fn wait_for_latest(client: &Client, service: &Parent, format: Format) -> Result<Exit> {
    let Some(operation) = operation_of(service) else {
        let title = title(&service.job);
        return Err(Error::input(format!("{title} has no deploy or bounce to wait for")));
    };
    wait_for_operation(client, service.job.id, operation.number, format).await
}

/// Shows what happens until the operation has ended, and exits with its outcome.
pub async fn wait_for_operation(
    client: &Client,
    id: JobId,
    number: u32,
    format: Format,
) -> Result<Exit> {
    let earlier = client.parent_events(id, 0, false).await?.unwrap_or_default();
    let start = earlier.iter().rfind(|event| event.kind.ends_with("_started"));
    let began = start.map_or(0, |event| event.seq);
    let show = |event: &ParentEvent| {
        if format == Format::Text && event.seq >= began && !is_outcome(event) {
            out::note(format_args!("[{}] {}", event.name, out::harmless(&event.message)));
        }
        Ok(())
    };
    let query = ParentWaitQuery { operation: Some(number), ..ParentWaitQuery::default() };
    let ended = tokio::select! {
        ended = client.wait_for_parent(id, &query) => ended?,
        Err(error) = show_events(client, id, true, show) => return Err(error),
    };
    let Some(service) = ended else {
        out::note(format_args!("service {id} was removed"));
        return Ok(Exit::JOB_FAILED);
    };
    let operation = operation_of(&service);
    let outcome = operation.and_then(|operation| operation.outcome);
    match (format, operation) {
        (Format::Text, Some(operation)) => {
            out::note(words::explained(title(&service.job), &operation.why));
            if outcome == Some(Outcome::Failed) {
                show_failed_instance(client, &service, operation).await;
            }
        }
        _ => out::even_if_unread(out::json(&service))?,
    }
    Ok(Exit::of_verdict(outcome == Some(Outcome::Succeeded)))
}

/// Shows the parent's events so far. With `follow`, goes on until the parent is removed.
pub async fn show_events(
    client: &Client,
    id: JobId,
    follow: bool,
    show: impl Fn(&ParentEvent) -> Result<()>,
) -> Result<()> {
    let mut after = 0;
    while let Some(events) = client.parent_events(id, after, follow).await? {
        for event in &events {
            show(event)?;
        }
        match events.last() {
            Some(last) if follow => after = last.seq,
            _ => break,
        }
    }
    Ok(())
}

fn operation_of(parent: &Parent) -> Option<&Operation> {
    parent.service.as_ref()?.operation.as_ref()
}

fn is_outcome(event: &ParentEvent) -> bool {
    matches!(
        event.kind.as_str(),
        "deploy_succeeded" | "deploy_failed" | "bounce_succeeded" | "bounce_failed"
    )
}

/// Shows the last lines of the instance that failed a deploy, if the caller may see them.
async fn show_failed_instance(client: &Client, service: &Parent, operation: &Operation) {
    let query = ListQuery {
        name: Some(service.job.name.clone()),
        state: Some("failed".into()),
        limit: Some(1),
        ..ListQuery::default()
    };
    if let Ok(failed) = client.jobs(&query).await
        && let Some(job) = failed.first()
        && job.made_by == Some(service.job.id)
        && job.submitted_at >= operation.started_at
        && let Ok(detail) = client.job_detail(&job.id.into(), None, 0).await
    {
        for line in detail.failures.iter().flat_map(|failure| &failure.last_lines) {
            out::note(format_args!("  | {}", out::harmless(line)));
        }
    }
}
