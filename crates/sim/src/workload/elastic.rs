//! Jobs that can be resized or that do with fewer than all their replicas, and random resizes.

use fastrand::Rng;
use ganger_spec::{Condition, Gang, JobSpec, Name, Restart, Role, SuccessRule, validate};

use crate::random::{chance, maybe};

/// Gives a valid job precedences and minimums, may make it resizable, and leaves it valid.
pub fn make_elastic(rng: &mut Rng, job: &mut JobSpec) {
    let mut changed = job.clone();
    for task in changed.tasks.values_mut() {
        let replicas = task.replica_count() as u32;
        task.precedence = maybe(rng, 30, |rng| rng.i32(-1..2)).unwrap_or(0);
        task.min_ready = maybe(rng, 30, |rng| rng.u32(1..=replicas));
    }
    if chance(rng, 20) {
        let main = job.tasks.iter().filter(|(_, task)| task.role() == Role::Main);
        let at_least = main.map(|(name, _)| (name.clone(), rng.u32(..2))).collect();
        let count = Some(rng.u32(..3));
        changed.succeed_when.push(SuccessRule {
            count,
            at_end: true,
            at_least,
            ..Default::default()
        });
    }
    keep_if_valid(job, changed);

    if chance(rng, 70) {
        let mut changed = job.clone();
        changed.kubernetes.get_or_insert_default().resizable = true;
        for task in changed.tasks.values_mut() {
            task.replicas = Some(task.replica_count() as u32);
            task.each = None;
            task.sidecar = false;
            task.finally = false;
        }
        keep_if_valid(job, changed);
    }
}

/// The job at another size, if that is valid. As in a manifest, gangs and the conditions between
/// tasks may come and go with it.
pub fn resized(rng: &mut Rng, job: &JobSpec) -> Option<JobSpec> {
    let mut job = job.clone();
    let is_to_zero = chance(rng, 15);
    let first = job.tasks.keys().next()?.clone();
    for (name, task) in &mut job.tasks {
        if !is_to_zero && chance(rng, 30) {
            continue;
        }
        let replicas = if is_to_zero { 0 } else { rng.u32(..6) };
        task.replicas = Some(replicas);
        task.min_ready = task.min_ready.filter(|least| *least <= replicas);
        if chance(rng, 10) {
            let name = Some(Name::resembling("gang"));
            task.gang = Some(Gang { name, min: None, restart: Restart::Member, tolerant: true });
        }
        task.gang.take_if(|_| replicas == 0);
        if let Some(gang) = &mut task.gang {
            gang.min = maybe(rng, 40, |rng| rng.u32(1..=replicas));
        }
        if *name != first && chance(rng, 15) && task.after.remove(&first).is_none() {
            task.after.insert(first.clone(), Condition::Ready);
        }
    }
    validate(&job).is_empty().then_some(job)
}

fn keep_if_valid(job: &mut JobSpec, changed: JobSpec) {
    if validate(&changed).is_empty() {
        *job = changed;
    }
}
