//! Holds Ganger's record of a finished job against the evidence of its tasks.

use std::collections::HashMap;

use ganger_api::{Event, Job, JobState, Replica, ReplicaState};
use ganger_spec::Role;

use crate::{
    evidence::{AttemptKey, Evidence},
    home::Home,
    tally::Tally,
    workload::{Task, Workload},
};

/// A replica runs again after this many losses, but not after one more.
const MOST_LOSSES: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Exited(u8),
    Lost,
}

/// What Ganger says of a job.
pub struct Record {
    job: Job,
    replicas: Vec<Replica>,
    failures: HashMap<AttemptKey, Outcome>,
    logs: String,
}

impl Record {
    pub fn fetch(home: &Home, job: Job) -> Self {
        let id = &job.id.to_string();
        let events: Vec<Event> = home.json_lines(&["events", id]);
        let mut failures = HashMap::new();
        for event in events.iter().filter(|event| event.kind == "attempt_failed") {
            let (key, outcome) = parse_failure(event);
            assert_eq!(failures.insert(key, outcome), None, "it failed twice: {event:?}");
        }
        let replicas = home.json_lines(&["tasks", id, "--all"]).remove(0);
        Self { job, replicas, failures, logs: home.text(&["logs", id]) }
    }
}

/// Only its event tells how an attempt other than the latest ended.
fn parse_failure(event: &Event) -> (AttemptKey, Outcome) {
    let number_after = |words| {
        let rest = event.message.split_once(words)?.1;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u8>().ok()
    };
    let outcome = match number_after("exited with code ") {
        Some(code) => Outcome::Exited(code),
        None if event.message.contains("was lost") => Outcome::Lost,
        None => panic!("no task fails like this: {event:?}"),
    };
    let key = AttemptKey {
        job: event.job,
        task: event.task.as_ref().unwrap().to_string(),
        index: event.index.unwrap(),
        number: number_after("(attempt ").unwrap_or(1).into(),
    };
    (key, outcome)
}

pub struct Audit<'a> {
    pub workload: &'a Workload,
    pub evidence: &'a Evidence,
    pub record: &'a Record,
    /// A cancel was acknowledged.
    pub cancelled: bool,
}

impl Audit<'_> {
    pub fn check(&self, tally: &mut Tally) {
        let Record { job, replicas, .. } = self.record;
        let expected: u32 = self.workload.tasks.iter().map(|task| task.replicas).sum();
        assert_eq!(replicas.len(), expected as usize, "the replicas of job {}", job.id);
        for replica in replicas {
            self.check_replica(replica, tally);
        }
        for task in &self.workload.tasks {
            self.check_order(task);
        }
        self.check_verdict();
        assert_eq!(tally.jobs.insert(job.id, job.state), None, "two jobs have the id {}", job.id);
    }

    /// Replays the attempts, and compares where they lead with the replica's state.
    fn check_replica(&self, replica: &Replica, tally: &mut Tally) {
        let task = self.workload.task(replica.task.as_str());
        let (job, index) = (self.record.job.id, replica.index);
        let key = |number| AttemptKey { job, task: task.name.into(), index, number };
        let unknown = self.evidence.all().map(|(key, _)| key).find(|key| {
            key.task == task.name && key.index == index && key.number > replica.attempts
        });
        assert_eq!(unknown, None, "Ganger does not know that it ran");

        let (mut losses, mut failures, mut settled, mut latest) = (0, 0, None, None);
        for key in (1..=replica.attempts).map(key) {
            assert_eq!(settled, None, "{key:?} ran after its replica had finished");
            latest = self.check_attempt(&key, tally);
            match latest {
                Some(Outcome::Exited(0)) => settled = Some(ReplicaState::Succeeded),
                Some(Outcome::Exited(_)) => failures += 1,
                Some(Outcome::Lost) => losses += 1,
                None => assert_eq!(key.number, replica.attempts, "{key:?} was cut short and rerun"),
            }
            let most_losses = if task.survives_loss { MOST_LOSSES } else { 0 };
            if failures > task.retries || losses > most_losses {
                settled = Some(ReplicaState::Failed);
            }
        }
        tally.replicas_lost_too_often += u64::from(losses > MOST_LOSSES);

        let key = key(replica.attempts);
        if !self.may_run(task) {
            assert_eq!((replica.attempts, replica.state), (0, ReplicaState::Skipped), "{key:?}");
        } else if task.role == Role::Sidecar {
            let failed = replica.state == ReplicaState::Failed;
            assert_eq!(failed, settled == Some(ReplicaState::Failed), "{key:?}: {replica:?}");
        } else if !self.may_be_stopped(task) || replica.state == ReplicaState::Succeeded {
            assert_eq!(Some(replica.state), settled, "the state after {key:?}");
            if let Some(Outcome::Exited(code)) = latest {
                assert_eq!(replica.latest.exit_code, Some(code), "the exit code of {key:?}");
                assert!(self.record.logs.contains(&key.output()), "the log lacks {key:?}");
            }
        }
    }

    /// `None` if it was cut short, but not lost.
    fn check_attempt(&self, key: &AttemptKey, tally: &mut Tally) -> Option<Outcome> {
        let trace = self.evidence.get(key);
        let witnessed = trace.and_then(|trace| trace.exit_code).map(Outcome::Exited);
        let recorded = self.record.failures.get(key).copied();
        tally.attempts += 1;
        if recorded == Some(Outcome::Lost) {
            // A keeper runs one attempt at a time, so its death excuses one loss.
            let excused = trace.is_none_or(|trace| tally.killed_keepers.remove(&trace.keeper));
            assert!(excused, "{key:?} was lost, and no kill of its keeper explains that");
            tally.lost += 1;
            tally.lost_after_finishing += u64::from(witnessed.is_some());
            return recorded;
        }
        let failure = witnessed.filter(|outcome| *outcome != Outcome::Exited(0));
        if recorded.is_some() || !self.may_be_stopped(self.workload.task(&key.task)) {
            assert_eq!(recorded, failure, "the record and the evidence of {key:?}");
        }
        tally.failed += u64::from(failure.is_some());
        tally.stopped += u64::from(witnessed.is_none());
        tally.adopted += u64::from(tally.outlived_a_server.contains(key));
        witnessed
    }

    fn may_run(&self, task: &Task) -> bool {
        let awaited = task.after.map(|name| self.workload.task(name));
        awaited.is_none_or(|task| task.role == Role::Sidecar || self.has_succeeded(task))
    }

    fn may_be_stopped(&self, task: &Task) -> bool {
        match task.role {
            Role::Main => self.workload.doomed || self.has_failed(Role::Sidecar),
            Role::Sidecar => true,
            // It is skipped if a cancel came before anything had started.
            Role::Finally => self.record.replicas.iter().all(|replica| replica.attempts == 0),
        }
    }

    fn has_succeeded(&self, task: &Task) -> bool {
        let mut replicas =
            self.record.replicas.iter().filter(|replica| replica.task.as_str() == task.name);
        replicas.all(|replica| replica.state == ReplicaState::Succeeded)
    }

    fn has_failed(&self, role: Role) -> bool {
        let mut failed =
            self.record.replicas.iter().filter(|replica| replica.state == ReplicaState::Failed);
        failed.any(|replica| self.workload.task(replica.task.as_str()).role == role)
    }

    fn check_order(&self, task: &Task) {
        let id = self.record.job.id;
        let starts =
            |task: &Task| self.evidence.of_task(task.name).map(|trace| trace.first_line).min();
        let ends =
            |task: &Task| self.evidence.of_task(task.name).map(|trace| trace.last_line).max();
        let Some(start) = starts(task) else { return };
        for other in self.workload.tasks.iter().filter(|other| other.name != task.name) {
            let awaited = task.after == Some(other.name);
            let in_order = if awaited && other.role == Role::Sidecar {
                starts(other).is_some_and(|line| line < start)
            } else {
                !(awaited || task.role == Role::Finally) || ends(other) < Some(start)
            };
            assert!(in_order, "in job {id}, {} did not wait for {}", task.name, other.name);
        }
    }

    /// The replicas' states have been checked, so the verdict can rest on them.
    fn check_verdict(&self) {
        let Job { id, state, .. } = self.record.job;
        let expected = if self.cancelled {
            JobState::Cancelled
        } else if self.has_failed(Role::Main) || self.has_failed(Role::Sidecar) {
            JobState::Failed
        } else {
            JobState::Succeeded
        };
        for (key, trace) in self.evidence.all() {
            let is_finally = self.workload.task(&key.task).role == Role::Finally;
            let told = is_finally.then(|| format!("{expected:?}").to_lowercase());
            assert_eq!(trace.verdict, told, "GANGER_VERDICT in {key:?}");
        }
        let spoiled = expected == JobState::Succeeded && self.has_failed(Role::Finally);
        assert_eq!(state, if spoiled { JobState::Failed } else { expected }, "job {id}");
    }
}
