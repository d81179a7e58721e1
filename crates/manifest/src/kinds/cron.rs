//! CronJobs, which Volcano and Kubernetes write alike.

use ganger_spec::{JobSpec, Overlap, Reference, Schedule, Span};

use crate::{
    builder::JobBuilder,
    catalog::Catalog,
    identity::{Identity, labels_and_annotations},
    read::Field,
};

/// Reads a CronJob. `translate` reads the kind of job that recurs.
pub fn job<'a>(
    root: &Field<'a>,
    catalog: &'a Catalog<'a>,
    translate: fn(JobBuilder<'a>) -> Option<JobSpec>,
) -> Option<JobSpec> {
    let mut id = Identity::of(root, catalog.context.namespace)?;
    let name = root.get("metadata").get("name");
    name.require(name.text().is_none_or(|text| text.len() <= 52), "has more than 52 characters");
    let spec = root.get("spec").required()?;
    let schedule = schedule(&spec);
    let template = spec.get("jobTemplate").required()?;
    let (labels, annotations) = labels_and_annotations(&template.get("metadata"));
    id.labels.extend(labels);
    id.annotations = annotations;
    id.kind = "Job".into();
    id.base_name = format!("{}-{}", id.name, Reference::Job);
    let mut builder = JobBuilder::new(id, template.get("spec").required()?, catalog);
    builder.job.schedule = Some(schedule);
    translate(builder)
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

/// One of the five fields of a cron expression.
struct CronField {
    name: &'static str,
    least: u32,
    most: u32,
    /// The words that stand for its numbers, from the least.
    words: &'static str,
}

const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
const WEEKDAYS: &str = "sun mon tue wed thu fri sat";
const FIELDS: [CronField; 5] = [
    CronField { name: "minute", least: 0, most: 59, words: "" },
    CronField { name: "hour", least: 0, most: 23, words: "" },
    CronField { name: "day of the month", least: 1, most: 31, words: "" },
    CronField { name: "month", least: 1, most: 12, words: MONTHS },
    CronField { name: "weekday", least: 0, most: 6, words: WEEKDAYS },
];

/// What is wrong with a schedule, if upstream would refuse it.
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
        return if WORDS.contains(&cron) { None } else { Some(message.into()) };
    }
    parts.into_iter().zip(FIELDS).find_map(|(part, CronField { name, least, most, words })| {
        let number = |text: &str| {
            let named = words.split_whitespace().position(|word| word.eq_ignore_ascii_case(text));
            let number = named.map(|at| least + at as u32).or_else(|| text.parse().ok());
            number.filter(|number| (least..=most).contains(number))
        };
        let is_valid = |range_text: &str| {
            let (range, increment) = range_text.split_once('/').unwrap_or((range_text, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let rises = number(first).zip(number(last)).is_some_and(|(first, last)| first <= last);
            (matches!(range, "*" | "?") || rises) && matches!(increment.parse::<u32>(), Ok(1..))
        };
        let range_text = part.split(',').find(|range_text| !is_valid(range_text))?;
        Some(format!("{range_text:?} is no {name}; those are from {least} to {most}"))
    })
}
