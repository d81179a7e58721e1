//! A run whose one fault is that the store is lost, again and again.

use std::collections::BTreeMap;

use fastrand::Rng;
use ganger_core::{Exit, Start, Time};
use ganger_spec::{Bytes, JobId, JobSpec, Milli, Span, TaskIx};

use crate::{
    Failure, Tally,
    engine::{Behaviour, Engine, Fact},
    failure::{Check, guarded, require, stamped},
    random::span,
    rig::{EPOCH, Label, Request, Rig, STEPS_AT_ONCE, state_name},
    workload::{self, Misbehaviour},
};

const ROUNDS: u32 = 8;
/// Longer than any job here can take.
const BOUND: Span = Span::secs(86_400);

/// One seeded run, and what its replicas have really done.
struct Run {
    rng: Rng,
    rig: Rig,
    replicas: BTreeMap<(JobId, TaskIx, u32), Ends>,
    starts: BTreeMap<ganger_core::AttemptId, Start>,
    tally: Tally,
    history: Vec<String>,
}

/// How a replica's attempts have ended by themselves.
#[derive(Default)]
struct Ends {
    has_succeeded: bool,
    failures: u32,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_takeover(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let rates = Misbehaviour { fails: rng.u32(..40), ignores_stop: 20, unkillable: 0 };
    let mut processes = rng.fork();
    let engine = Engine::new(EPOCH, move |start| Behaviour {
        refused: None,
        ..workload::behaviour(&mut processes, rates, start)
    });
    let mut run = Run {
        rng,
        rig: Rig::new(engine),
        replicas: BTreeMap::new(),
        starts: BTreeMap::new(),
        tally: Tally::default(),
        history: Vec::new(),
    };
    match guarded(|| run.play()) {
        Ok(()) => Ok(run.tally),
        Err(complaint) => Err(Failure { seed, complaint, history: run.history }),
    }
}

/// A job that has only what the job of an object can have.
fn job(rng: &mut Rng) -> JobSpec {
    loop {
        let mut job =
            JobSpec { queue: None, supersede: None, suspended: false, ..workload::job(rng, &[]) };
        for task in job.tasks.values_mut() {
            task.placement = Default::default();
            task.timeout = None;
            task.ready.take_if(|_| !task.sidecar);
            task.resources.gpu = None;
            task.resources.named.clear();
        }
        if job.tasks.values().all(|task| !task.finally) {
            return job;
        }
    }
}

fn replica(start: &Start) -> (JobId, TaskIx, u32) {
    (start.job, start.task, start.index)
}

impl Run {
    fn play(&mut self) -> Check {
        for number in 0..3 {
            let mut node = workload::node(&mut self.rng, number);
            (node.cpu, node.memory, node.shared) =
                (Milli::whole(12), Bytes(32 << 30), Some(Default::default()));
            self.rig.engine.add_node(node);
        }
        for _ in 0..ROUNDS {
            let spec = Box::new(job(&mut self.rng));
            self.note(format!("submit {}", serde_json::json!(spec)));
            self.rig.request(Request::Submit { spec, key: None }).map_err(|error| error.message)?;
            let until = self.rig.engine.now + span(&mut self.rng, 15_000);
            self.run_until(until)?;
            self.lose_store()?;
        }
        self.run_until(self.rig.engine.now + BOUND)?;
        let live =
            Vec::from_iter(self.rig.controller().core().live_jobs().map(|job| job.record().id));
        for job in live.into_iter().filter_map(|id| self.rig.job(id)) {
            require!(
                state_name(job.state) == "suspended"
                    || job.why.reason.as_deref() == Some("unschedulable"),
                "job {} never ended: {:?}",
                job.id,
                job.why
            );
        }
        Ok(())
    }

    fn lose_store(&mut self) -> Check {
        let undisturbed = |engine: &Engine| {
            Vec::from_iter(
                engine.running().map(|(id, _)| id).filter(|id| !engine.held[id].stop_ordered),
            )
        };
        let before = undisturbed(&self.rig.engine);
        self.note("! the store is lost".into());
        self.rig.lose_store();
        self.settle()?;
        let after = undisturbed(&self.rig.engine);
        for id in before {
            require!(after.contains(&id), "the takeover stopped {}", Label(&self.starts[&id]));
            self.tally.count("takeover", "kept a running attempt");
        }
        Ok(())
    }

    fn note(&mut self, line: String) {
        self.history.push(stamped(self.rig.engine.now, line));
    }

    fn run_until(&mut self, end: Time) -> Check {
        self.settle()?;
        while let Some(next) = self.rig.next_event().filter(|next| *next <= end) {
            self.rig.engine.advance_to(next);
            self.settle()?;
        }
        self.rig.engine.advance_to(end);
        Ok(())
    }

    fn settle(&mut self) -> Check {
        for _ in 0..STEPS_AT_ONCE {
            for fact in std::mem::take(&mut self.rig.engine.facts) {
                self.observe(fact)?;
            }
            let now = self.rig.engine.clock();
            for report in std::mem::take(&mut self.rig.engine.reports) {
                self.rig.controller().report(now, report);
            }
            let effects = self.rig.commit().map_err(|error| error.to_string())?.effects;
            if effects.is_empty() {
                return Ok(());
            }
            for effect in effects {
                if let Some(line) = self.rig.describe(&effect) {
                    self.note(line);
                }
                self.rig.engine.apply(effect);
            }
            self.rig.engine.advance_to(self.rig.engine.now);
        }
        Err("the controller spins without time passing".into())
    }

    fn observe(&mut self, fact: Fact) -> Check {
        match fact {
            Fact::Began(start, _) => {
                self.check_start(&start)?;
                self.starts.insert(start.attempt, start);
            }
            Fact::Gone { attempt, exit, stopped } => {
                let start = self.starts.remove(&attempt).expect("it began");
                self.note(format!("{} ended by {exit:?}, stopped: {stopped}", Label(&start)));
                if !stopped {
                    let ends = self.replicas.entry(replica(&start)).or_default();
                    ends.has_succeeded |= exit == Exit::Code(0);
                    ends.failures += u32::from(exit != Exit::Code(0));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_start(&mut self, start: &Start) -> Check {
        let label = Label(start);
        require!(
            self.starts.values().all(|other| replica(other) != replica(start)),
            "{label} runs twice at once"
        );
        let (job, task) = (start.plan.spec(), start.plan.task(start.task));
        let has_policies =
            !job.policies.is_empty() || job.tasks.values().any(|task| !task.policies.is_empty());
        if let Some(ends) = self.replicas.get(&replica(start))
            && !has_policies
            && !task.sidecar
            && task.gang.is_none()
        {
            require!(!ends.has_succeeded, "{label} had succeeded");
            require!(ends.failures <= task.retries, "{label} had used up its retries");
            self.tally.count("takeover", "checked a retry");
        }
        Ok(())
    }
}
