//! Random pipelines, and the items that their tasks find.

use fastrand::Rng;
use ganger_core::Start;
use ganger_spec::{Command, Condition, Each, JobSpec, Name, TaskSpec, validate};

use crate::random::{chance, maybe, span};

/// A line that no variable can hold.
pub const SPOILT: &str = "\0";

/// A valid job. A task may come before the ones that it needs, as in a file.
pub fn job(rng: &mut Rng) -> JobSpec {
    loop {
        let mut tasks: Vec<(Name, TaskSpec)> = Vec::new();
        for number in 0..rng.usize(2..=6) {
            let prefix = if chance(rng, 30) { "quick" } else { "t" };
            let task = task(rng, &tasks);
            tasks.push((Name::resembling(&format!("{prefix}{number}")), task));
        }
        rng.shuffle(&mut tasks);
        let mut job = JobSpec::new(Name::resembling("job"), tasks.into_iter().collect());
        if job.inherit_replicas().is_ok() && validate(&job).is_empty() {
            return job;
        }
    }
}

fn task(rng: &mut Rng, earlier: &[(Name, TaskSpec)]) -> TaskSpec {
    let mut task = TaskSpec {
        run: Command::Shell("true".into()),
        parallelism: maybe(rng, 20, |rng| rng.u32(1..3)),
        retries: rng.u32(..2),
        backoff: Some(span(rng, 3000)),
        allow_failure: chance(rng, 10),
        ..TaskSpec::default()
    };
    let pick = |rng: &mut Rng| rng.choice(earlier).map(|(name, _)| name.clone());
    match (pick(rng), rng.u32(..10)) {
        (Some(upstream), 0..5) => {
            task.after.insert(upstream, Condition::Each);
            if chance(rng, 30) {
                task.after.extend(pick(rng).map(|upstream| (upstream, Condition::Each)));
            }
        }
        (Some(from), 5..8) => {
            task.each = Some(Each::From { from, found: None });
            task.matrix.extend(maybe(rng, 20, |_| ("K".into(), vec!["a".into(), "b".into()])));
        }
        _ => task.replicas = Some([1, 1, 2, 5, 12][rng.usize(..5)]),
    }
    if let Some(needed) = pick(rng).filter(|_| chance(rng, 30)) {
        let condition = if chance(rng, 70) { Condition::Succeeded } else { Condition::Ended };
        task.after.entry(needed).or_insert(condition);
    }
    task
}

/// What an attempt writes to `$GANGER_ITEMS`. No two attempts write the same line.
pub fn items(rng: &mut Rng, start: &Start, is_spoilt: bool) -> Vec<String> {
    if !start.writes_items() {
        return Vec::new();
    }
    if is_spoilt {
        return vec![SPOILT.into()];
    }
    // A source that is itself large finds little, so that no job grows far.
    let most = if start.replicas > 4 { 1 } else { 3 };
    (0..rng.u32(..=most)).map(|line| format!("{}.{line}", start.attempt.0)).collect()
}
