//! Parents in words: services, schedules and templates.

use ganger_api::{Job, Parent, Service, Template};
use jiff::{Timestamp, tz::TimeZone};

use super::words::{self, age, explained, or_dash, word};
use crate::output::{Table, out::harmless};

/// `service web`.
pub fn title(job: &Job) -> String {
    format!("{} {}", word(job.kind), job.name)
}

fn readiness(job: &Job) -> String {
    format!("{} of {} ready", job.replicas.running, job.replicas.total)
}

pub fn headline(parent: &Parent) -> String {
    let job = &parent.job;
    let mut what = format!("{} is {}", title(job), word(job.state));
    if let Some(until) = parent.state_until {
        what += &format!(" (undone {})", age(until));
    }
    if parent.service.is_some() && job.replicas.total > 0 {
        what += &format!(", with {}", readiness(job));
    }
    if job.why.reason.as_deref() == Some("suspended") { what } else { explained(what, &job.why) }
}

pub fn describe(parent: &Parent) -> String {
    let job = &parent.job;
    let mut facts = Table::default();
    let kind = word(job.kind);
    facts.row([kind[..1].to_uppercase() + &kind[1..], format!("{} ({})", job.id, job.name)]);
    facts.row(["State", &explained(word(job.state), &job.why)]);
    facts.fact("Undone", parent.state_until.map(age));
    facts.row(["Queue", &format!("{}, at priority {}", job.queue, job.priority)]);
    facts.fact("Labels", words::pairs(&job.labels));
    facts.row(["Created", &format!("{} by {}", age(job.submitted_at), job.owner)]);
    if let Some(template) = &parent.template {
        add_template(&mut facts, template);
    }
    let Some(service) = &parent.service else { return facts.to_string() };
    facts.row(["Revision", &parent.revision.to_string()]);
    facts.row(["Instances", &readiness(job)]);
    facts.fact("Scaled back", service.scaled_until.map(age));
    if let Some(operation) = &service.operation
        && let Some(ended_at) = operation.ended_at
    {
        facts
            .row(["Last change", &format!("{}, {}", age(ended_at), words::reason(&operation.why))]);
    }
    let mut text = format!("{facts}\n{}", instances(service));
    if !service.failures.is_empty() {
        text += "\nRecent failures\n";
    }
    for failure in &service.failures {
        let message = harmless(&failure.message);
        text += &format!("instance {} (job {}) {message}\n", failure.index, failure.job);
    }
    text
}

fn add_template(facts: &mut Table, template: &Template) {
    let zone = template.time_zone.as_deref().unwrap_or("UTC");
    let rule = template.cron.as_ref().zip(template.overlap);
    facts.fact(
        "Due",
        rule.map(|(cron, overlap)| format!("{cron} in {zone}; overlap: {}", word(overlap))),
    );
    let live: Vec<_> = template.live_runs.iter().map(ToString::to_string).collect();
    facts.fact("Live runs", (!live.is_empty()).then(|| live.join(", ")));
    facts.fact("Last run", template.last_run.map(|job| format!("job {job}")));
    let zone = TimeZone::get(zone).unwrap_or(TimeZone::UTC);
    let show = |due: Timestamp| {
        format!("{} ({})", due.to_zoned_datetime(zone.clone()).strftime("%a %F %T %Z"), age(due))
    };
    for (place, due) in template.next_runs.iter().enumerate() {
        facts.row([if place == 0 { "Next runs" } else { "" }, &show(*due)]);
    }
}

fn instances(service: &Service) -> Table {
    let mut table = Table::default();
    table.row(["INDEX", "JOB", "REVISION", "STATE", "NODE", "ADDRESS", "UP"]);
    for instance in &service.instances {
        table.row([
            instance.index.to_string(),
            instance.job.to_string(),
            instance.revision.to_string(),
            word(instance.state),
            or_dash(instance.node.as_ref()),
            or_dash(instance.address.as_ref()),
            or_dash(words::duration(instance.started_at, None)),
        ]);
    }
    table
}

pub fn table(parents: &[Job]) -> Table {
    let mut table = Table::default();
    table.row(["ID", "NAME", "KIND", "STATE", "QUEUE", "LIVE", "REASON"]);
    for job in parents {
        let live = match job.kind {
            ganger_api::Kind::Service => format!("{}/{}", job.replicas.running, job.replicas.total),
            _ => job.replicas.running.to_string(),
        };
        table.row([
            job.id.to_string(),
            job.name.to_string(),
            word(job.kind),
            word(job.state),
            job.queue.to_string(),
            live,
            words::reason(&job.why).into(),
        ]);
    }
    table
}
