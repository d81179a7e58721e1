//! CronJobs, which Volcano and Kubernetes write alike.

use ganger_spec::{JobSpec, Overlap, Reference, Schedule, Span};

use crate::{
    catalog::Catalog,
    draft::Draft,
    identity::{Identity, labels_and_annotations},
    read::Field,
};

/// `translate` reads the kind of job that recurs.
pub fn job<'a>(
    root: &Field<'a>,
    catalog: &'a Catalog<'a>,
    translate: fn(Draft<'a>) -> Option<JobSpec>,
) -> Option<JobSpec> {
    let mut id = Identity::of(root, catalog.context.namespace)?;
    let name = root.get("metadata").get("name");
    name.require(name.text().is_none_or(|it| it.len() <= 52), "has more than 52 characters");
    let spec = root.get("spec").required()?;
    let schedule = schedule(&spec);
    let template = spec.get("jobTemplate").required()?;
    let (labels, annotations) = labels_and_annotations(&template.get("metadata"));
    id.labels.extend(labels);
    id.annotations = annotations;
    id.kind = "Job".into();
    id.stem = format!("{}-{}", id.name, Reference::Job);
    let mut draft = Draft::new(id, template.get("spec").required()?, catalog);
    draft.job.schedule = Some(schedule);
    translate(draft)
}

fn schedule(spec: &Field) -> Schedule {
    let field = spec.get("schedule");
    let cron = field.required_text().map(str::trim);
    if let Some(fault) = cron.and_then(fault) {
        field.error(fault);
    }
    let zone = spec.get("timeZone");
    let is_part = |c: char| c.is_ascii_alphanumeric() || "/_+-".contains(c);
    let is_zone = |name: &str| name.chars().all(is_part) && !name.eq_ignore_ascii_case("local");
    zone.require(zone.text().is_none_or(is_zone), "must be an IANA name, such as `Europe/Oslo`");
    Schedule {
        cron: cron.unwrap_or_default().into(),
        time_zone: zone.text().map(str::to_owned),
        overlap: match spec.get("concurrencyPolicy").one_of(&["Allow", "Forbid", "Replace"]) {
            Some("Forbid") => Overlap::Forbid,
            Some("Replace") => Overlap::Replace,
            _ => Overlap::Allow,
        },
        start_within: spec.get("startingDeadlineSeconds").seconds_from(0),
        paused: spec.get("suspend").is_true(),
        keep_succeeded: Some(spec.get("successfulJobsHistoryLimit").count().unwrap_or(3)),
        keep_failed: Some(spec.get("failedJobsHistoryLimit").count().unwrap_or(1)),
    }
}

const WORDS: [&str; 7] =
    ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/// Each field's name, its least and greatest number, and the names of its numbers.
const FIELDS: [(&str, u32, u32, &str); 5] = [
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("weekday", 0, 6, "sun mon tue wed thu fri sat"),
];

fn fault(cron: &str) -> Option<String> {
    if cron.contains("TZ") {
        return Some("cannot name a time zone: use `timeZone`".into());
    }
    if let Some(period) = cron.strip_prefix("@every ") {
        return period.parse::<Span>().err().map(|fault| fault.0);
    }
    let parts: Vec<_> = cron.split_whitespace().collect();
    if parts.len() != FIELDS.len() {
        let message = "needs five fields, such as `0 3 * * *`, or a word such as `@daily`";
        return (!WORDS.contains(&cron)).then(|| message.into());
    }
    parts.into_iter().zip(FIELDS).find_map(|(part, (what, least, most, names))| {
        let number = |text: &str| {
            let named = names.split_whitespace().position(|it| it.eq_ignore_ascii_case(text));
            let number = named.map(|at| least + at as u32).or_else(|| text.parse().ok());
            number.filter(|number| (least..=most).contains(number))
        };
        let is_valid = |term: &str| {
            let (range, step) = term.split_once('/').unwrap_or((term, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let rises = number(first).zip(number(last)).is_some_and(|(first, last)| first <= last);
            (matches!(range, "*" | "?") || rises) && matches!(step.parse::<u32>(), Ok(1..))
        };
        let term = part.split(',').find(|term| !is_valid(term))?;
        Some(format!("{term:?} is no {what}; those are from {least} to {most}"))
    })
}
