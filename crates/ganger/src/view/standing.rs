//! Services, schedules and templates in words.

use ganger_api::{Job, Parent, Service, Template};
use jiff::{Timestamp, tz::TimeZone};

use super::{
    Table,
    out::harmless,
    words::{self, age, explained, or_dash, word},
};

/// `service web`.
pub fn title(job: &Job) -> String {
    format!("{} {}", word(job.kind), job.name)
}

fn readiness(job: &Job) -> String {
    format!("{} of {} ready", job.replicas.running, job.replicas.total)
}

pub fn headline(standing: &Parent) -> String {
    let job = &standing.job;
    let ready = standing
        .service
        .as_ref()
        .filter(|_| job.replicas.total > 0)
        .map(|_| format!(", with {}", readiness(job)));
    let until = standing.state_until.map(|until| format!(" (undone {})", age(until)));
    let what = format!(
        "{} is {}{}{}",
        title(job),
        word(job.state),
        until.unwrap_or_default(),
        ready.unwrap_or_default()
    );
    if job.why.reason.as_deref() == Some("suspended") { what } else { explained(what, &job.why) }
}

pub fn describe(standing: &Parent) -> String {
    let (job, mut facts) = (&standing.job, Table::default());
    let kind = word(job.kind);
    facts.row([kind[..1].to_uppercase() + &kind[1..], format!("{} ({})", job.id, job.name)]);
    facts.row(["State", &explained(word(job.state), &job.why)]);
    facts.fact("Undone", standing.state_until.map(age));
    facts.row(["Queue", &format!("{}, at priority {}", job.queue, job.priority)]);
    facts.fact("Labels", words::pairs(&job.labels));
    facts.row(["Created", &format!("{} by {}", age(job.submitted_at), job.owner)]);
    standing.template.iter().for_each(|template| add_template(&mut facts, template));
    let Some(service) = &standing.service else { return facts.to_string() };
    facts.row(["Revision", &standing.revision.to_string()]);
    facts.row(["Instances", &readiness(job)]);
    facts.fact("Scaled back", service.scaled_until.map(age));
    let ended =
        service.operation.as_ref().and_then(|it| Some((it.ended_at?, words::reason(&it.why))));
    facts.fact("Last change", ended.map(|(at, what)| format!("{}, {what}", age(at))));
    let failures = service
        .failures
        .iter()
        .map(|it| format!("instance {} (job {}) {}\n", it.index, it.job, harmless(&it.message)));
    let failures: String = failures.collect();
    let heading = if failures.is_empty() { "" } else { "\nRecent failures\n" };
    format!("{facts}\n{}{heading}{failures}", instances(service))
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
    for it in &service.instances {
        let (node, address, up) = (
            or_dash(it.node.as_ref()),
            or_dash(it.address.as_ref()),
            or_dash(words::duration(it.started_at, None)),
        );
        table.row([
            it.index.to_string(),
            it.job.to_string(),
            it.revision.to_string(),
            word(it.state),
            node,
            address,
            up,
        ]);
    }
    table
}

pub fn table<'a>(all: impl Iterator<Item = &'a Job>) -> Table {
    let mut table = Table::default();
    table.row(["ID", "NAME", "KIND", "STATE", "QUEUE", "LIVE", "REASON"]);
    for job in all {
        let (live, total) = (job.replicas.running, job.replicas.total);
        let live = if job.kind == ganger_api::Kind::Service {
            format!("{live}/{total}")
        } else {
            live.to_string()
        };
        let why = words::reason(&job.why).into();
        table.row([
            job.id.to_string(),
            job.name.to_string(),
            word(job.kind),
            word(job.state),
            job.queue.to_string(),
            live,
            why,
        ]);
    }
    table
}
