//! Small values in words.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

pub use ganger_api::word;
use ganger_api::{Counts, Reason};
use ganger_spec::{Bytes, Name, Span};
use jiff::{Timestamp, tz::TimeZone};

use crate::output::out::harmless;

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An amount of a resource, as the API counts it.
pub fn amount(resource: &str, amount: f64) -> String {
    if resource == "memory" { Bytes(amount as u64).rough() } else { amount.to_string() }
}

/// `cpu=4, memory=8Gi`, if there is anything.
pub fn amounts(amounts: &BTreeMap<String, f64>) -> Option<String> {
    pairs(amounts.iter().map(|(name, value)| (name, amount(name, *value))))
}

/// `a,b`, if there are any.
pub fn list(items: &[impl ToString]) -> Option<String> {
    (!items.is_empty()).then(|| Vec::from_iter(items.iter().map(ToString::to_string)).join(","))
}

/// `a=1, b=2`, if there are any.
pub fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> Option<String> {
    let pairs: Vec<_> = pairs.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
    (!pairs.is_empty()).then(|| pairs.join(", "))
}

pub fn seconds(seconds: f64) -> Span {
    Span::from(Duration::try_from_secs_f64(seconds).unwrap_or_default()).rough()
}

/// How long something took, or has taken so far.
pub fn duration(start: Option<Timestamp>, end: Option<Timestamp>) -> Option<Span> {
    Some(seconds(end.unwrap_or_else(Timestamp::now).duration_since(start?).as_secs_f64()))
}

/// `5m ago`, or `in 6d23h`.
pub fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs() {
        0 => "just now".into(),
        past @ 1.. => format!("{} ago", Span::secs(past.unsigned_abs()).rough()),
        future => format!("in {}", Span::secs(future.unsigned_abs()).rough()),
    }
}

/// A line of a history: when, what, and who asked for it.
pub fn history(at: Timestamp, zone: &TimeZone, what: impl Display, by: Option<&Name>) -> String {
    let by = by.map(|actor| format!(" (by {actor})")).unwrap_or_default();
    format!("{}  {what}{by}", zone.to_datetime(at).strftime("%F %T"))
}

/// `2 running, 7 succeeded`.
pub fn tally(counts: &Counts) -> String {
    let Counts { total: _, pending, running, succeeded, failed, skipped, cancelled } = *counts;
    let all = [
        (running, "running"),
        (pending, "pending"),
        (succeeded, "succeeded"),
        (failed, "failed"),
        (skipped, "skipped"),
        (cancelled, "cancelled"),
    ];
    let present = all.iter().filter(|(count, _)| *count > 0);
    present.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

/// `7/9`: how many replicas have succeeded.
pub fn score(counts: &Counts) -> String {
    format!("{}/{}", counts.succeeded, counts.total)
}

pub fn reason(why: &Reason) -> &str {
    why.message.as_deref().or(why.reason.as_deref()).unwrap_or_default()
}

/// `what: why` on one line, or `what` alone if there is nothing to explain.
pub fn explained(what: impl Display, why: &Reason) -> String {
    match reason(why) {
        "" => what.to_string(),
        reason => format!("{what}: {}", harmless(reason)),
    }
}

/// `worker[3]`, or `worker` if that is its only replica.
pub fn replica(task: &Name, index: u32, alone: bool) -> String {
    if alone { task.to_string() } else { format!("{task}[{index}]") }
}
