//! Spelling any [`Need`] as a job's `after` and `after_any`.
//!
//! Those are one list of which all must hold, and one of which any must. What does not fit them
//! goes to a *gate*: a job that reserves nothing, waits for a part of the need, and then succeeds.
//! If its part can never hold, the gate fails, and so does whatever waits for it.

use std::collections::BTreeMap;

use ganger_spec::{
    Command, JobCondition, JobId, JobRef, JobSpec, Milli, Name, Resources, Span, TaskSpec, limits,
};

use super::needs::{Need, Needs};
use crate::{
    job::{Labels, Origin, task_name},
    values::Join,
};

/// Beyond this many entries in all, the elements of an array wait for one gate, and not each for
/// every job.
const MOST_ENTRIES: usize = 10_000;

type List = BTreeMap<JobRef, JobCondition>;

/// What one job waits for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conditions {
    pub all: List,
    pub any: List,
}

/// The gates of one request, each after those that it waits for.
pub struct Gates {
    pub jobs: Vec<JobSpec>,
    /// Makes the gates' names unlike any other job's.
    tag: u64,
    queue: Option<Name>,
}

impl Gates {
    pub fn new(queue: Option<Name>) -> Self {
        Self { jobs: Vec::new(), tag: ganger_linux::random(), queue }
    }

    /// The conditions for each of the jobs that have these indexes.
    pub fn conditions(&mut self, needs: &Needs, indexes: &[Option<u32>]) -> Vec<Conditions> {
        let joined =
            |parts| if needs.join == Join::All { Need::All(parts) } else { Need::Any(parts) };
        let mut shared = None;
        if !needs.shared.is_empty() {
            let conditions = self.spell(&joined(needs.shared.clone()));
            let is_large =
                (conditions.all.len() + conditions.any.len()) * indexes.len() > MOST_ENTRIES;
            shared = Some(if is_large { self.behind_gate(conditions, None) } else { conditions });
        }
        let mut whole_arrays = BTreeMap::new();
        let mut all = Vec::new();
        for index in indexes {
            let mut parts = Vec::from_iter(shared.clone());
            for (position, elements) in needs.corresponding.iter().enumerate() {
                parts.push(match index.and_then(|index| elements.get(&index)) {
                    Some(element) => one((*element).into(), JobCondition::Succeeded),
                    // With no element to correspond to, a job waits for all of them.
                    None => (whole_arrays.entry(position))
                        .or_insert_with(|| self.after_all(elements.values()))
                        .clone(),
                });
            }
            all.push(if needs.join == Join::All { self.all_of(parts) } else { self.any_of(parts) });
        }
        all
    }

    fn after_all<'a>(&mut self, jobs: impl Iterator<Item = &'a JobId>) -> Conditions {
        let parts = jobs.map(|job| one((*job).into(), JobCondition::Succeeded)).collect();
        let conditions = self.all_of(parts);
        self.behind_gate(conditions, None)
    }

    fn spell(&mut self, need: &Need) -> Conditions {
        let mut each = |needs: &[Need]| needs.iter().map(|need| self.spell(need)).collect();
        match need {
            Need::Job(job, condition) => one((*job).into(), *condition),
            Need::All(needs) => {
                let parts = each(needs);
                self.all_of(parts)
            }
            Need::Any(needs) => {
                let parts = each(needs);
                self.any_of(parts)
            }
            Need::Later(need, delay) => {
                let conditions = self.spell(need);
                self.behind_gate(conditions, Some(*delay))
            }
        }
    }

    fn all_of(&mut self, parts: Vec<Conditions>) -> Conditions {
        let mut joined = Conditions::default();
        for Conditions { all, any } in parts {
            for (job, condition) in all {
                self.add(&mut joined.all, job, condition, Join::All);
            }
            if joined.any.is_empty() {
                joined.any = any;
            } else if !any.is_empty() {
                let gate = self.gate(Conditions { any, ..Conditions::default() }, None);
                self.add(&mut joined.all, gate, JobCondition::Succeeded, Join::All);
            }
        }
        joined
    }

    fn any_of(&mut self, mut parts: Vec<Conditions>) -> Conditions {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut joined = Conditions::default();
        if parts.contains(&joined) {
            // One of the parts holds already.
            return joined;
        }
        for part in parts {
            let entries = match (part.all.len(), part.any.len()) {
                (1, 0) => part.all,
                (0, _) => part.any,
                _ => self.behind_gate(part, None).all,
            };
            for (job, condition) in entries {
                self.add(&mut joined.any, job, condition, Join::Any);
            }
        }
        joined
    }

    /// Adds an entry to a list. If that is full, or says something else of the job, what it has
    /// moves to a gate first.
    fn add(&mut self, list: &mut List, job: JobRef, condition: JobCondition, join: Join) {
        if list.len() == limits::JOBS_AWAITED || list.get(&job).is_some_and(|had| *had != condition)
        {
            let moved = std::mem::take(list);
            let conditions = match join {
                Join::All => Conditions { all: moved, ..Conditions::default() },
                Join::Any => Conditions { any: moved, ..Conditions::default() },
            };
            list.insert(self.gate(conditions, None), JobCondition::Succeeded);
        }
        list.insert(job, condition);
    }

    fn behind_gate(&mut self, conditions: Conditions, delay: Option<Span>) -> Conditions {
        one(self.gate(conditions, delay), JobCondition::Succeeded)
    }

    fn gate(&mut self, conditions: Conditions, delay: Option<Span>) -> JobRef {
        let seconds = delay.unwrap_or_default().as_secs_f64();
        let task = TaskSpec {
            run: Command::Argv(vec!["sleep".into(), seconds.to_string()]),
            resources: Resources { cpu: Some(Milli(0)), ..Resources::default() },
            // A queue's default could be shorter than the delay.
            timeout: delay.map(|delay| delay.times(2).max(Span::secs(60))),
            ..TaskSpec::default()
        };
        let name = Name::resembling(&format!("dependency-{:x}-{}", self.tag, self.jobs.len()));
        let mut job = JobSpec {
            queue: self.queue.clone(),
            after: conditions.all,
            after_any: conditions.any,
            capture_env: Some(false),
            workdir: Some("/".into()),
            ..JobSpec::new(name.clone(), [(task_name(), task)].into())
        };
        job.labels.set_origin(Origin::Gate);
        self.jobs.push(job);
        name.into()
    }
}

fn one(job: JobRef, condition: JobCondition) -> Conditions {
    Conditions { all: [(job, condition)].into(), any: List::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a condition holds, when job N has succeeded if bit N of `world` is set, and has
    /// failed otherwise.
    fn is_met(job: JobId, condition: JobCondition, world: u8) -> bool {
        let has_succeeded = world >> (job.0 % 8) & 1 == 1;
        match condition {
            JobCondition::Succeeded => has_succeeded,
            JobCondition::Failed | JobCondition::Unsuccessful => !has_succeeded,
            JobCondition::Ended | JobCondition::Dequeued => true,
        }
    }

    fn holds(need: &Need, world: u8) -> bool {
        match need {
            Need::Job(job, condition) => is_met(*job, *condition, world),
            Need::All(needs) => needs.iter().all(|need| holds(need, world)),
            Need::Any(needs) => needs.iter().any(|need| holds(need, world)),
            Need::Later(need, _) => holds(need, world),
        }
    }

    fn lets_start(all: &List, any: &List, gates: &[JobSpec], world: u8) -> bool {
        assert!(all.len().max(any.len()) <= limits::JOBS_AWAITED);
        let is_met = |(job, condition): (&JobRef, &JobCondition)| match job.id() {
            Some(id) => is_met(id, *condition, world),
            None => {
                let position = gates.iter().position(|gate| gate.name == *job.name()).unwrap();
                let gate = &gates[position];
                lets_start(&gate.after, &gate.after_any, &gates[..position], world)
            }
        };
        all.iter().all(is_met) && (any.is_empty() || any.iter().any(is_met))
    }

    fn random_need(rng: &mut fastrand::Rng, depth: u32) -> Need {
        let parts = |rng: &mut fastrand::Rng, least| {
            (0..rng.u32(least..4)).map(|_| random_need(rng, depth - 1)).collect()
        };
        match if depth == 0 { 0 } else { rng.u32(0..6) } {
            0 => {
                let conditions = [JobCondition::Succeeded, JobCondition::Unsuccessful];
                Need::Job(JobId(rng.u64(1..4)), rng.choice(conditions).unwrap())
            }
            1 | 2 => Need::All(parts(rng, 0)),
            3 | 4 => Need::Any(parts(rng, 1)),
            _ => Need::Later(random_need(rng, depth - 1).into(), Span::secs(1)),
        }
    }

    #[test]
    fn a_job_may_start_exactly_when_its_need_holds() {
        let long = |condition| (1..1200).map(|id| Need::Job(JobId(id), condition)).collect();
        let mut needs = vec![
            Need::All(long(JobCondition::Succeeded)),
            Need::Any(long(JobCondition::Unsuccessful)),
        ];
        needs.extend((0..500).map(|seed| random_need(&mut fastrand::Rng::with_seed(seed), 3)));
        for need in needs {
            let mut gates = Gates::new(None);
            let Conditions { all, any } = gates.spell(&need);
            for world in (0..16).chain([254, 255]) {
                assert_eq!(
                    lets_start(&all, &any, &gates.jobs, world),
                    holds(&need, world),
                    "{need:?}"
                );
            }
        }
    }
}
