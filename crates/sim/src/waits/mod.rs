//! A run in which jobs wait for one another and take turns, while users requeue, suspend and update
//! them, and the controller crashes.

mod observer;

use std::{collections::BTreeMap, num::NonZeroU32};

use fastrand::Rng;
use ganger_api::JobUpdate;
use ganger_core::{Command, Date, Exit};
use ganger_spec::{Concurrency, JobCondition, JobId, JobRef, JobSpec, Name, Span, TaskSpec};

use self::observer::{Observer, PLAIN, STEADY_KEY, TAG};
use crate::{
    Failure, Tally,
    engine::Engine,
    failure::{Check, guarded, require, stamped},
    random::{chance, maybe, span},
    rig::{EPOCH, Request, Rig, STEPS_AT_ONCE},
    store::CommitFault,
    workload::{self, Misbehaviour},
};

const ROUNDS: u32 = 60;
/// Longer than a stop takes, or any wait for a time.
const PAUSE_AT_THE_END: Span = Span::secs(120);

struct Run {
    rng: Rng,
    rig: Rig,
    /// How often a step fails, in percent.
    fault_rate: u32,
    steady_limit: NonZeroU32,
    observer: Observer,
    history: Vec<String>,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_waits(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let rates = Misbehaviour { fails: rng.u32(..40), ignores_stop: 20, unkillable: 0 };
    let mut processes = rng.fork();
    let engine = Engine::new(EPOCH, move |start| workload::behaviour(&mut processes, rates, start));
    let mut run = Run {
        fault_rate: rng.u32(..20),
        steady_limit: limit(&mut rng),
        rng,
        rig: Rig::new(engine),
        observer: Observer::default(),
        history: Vec::new(),
    };
    match guarded(|| run.play()) {
        Ok(()) => Ok(run.observer.tally),
        Err(complaint) => Err(Failure { seed, complaint, history: run.history }),
    }
}

fn limit(rng: &mut Rng) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(rng.u32(..3))
}

/// A key whose jobs may differ in their limits, and may be moved to another.
fn changing_concurrency(rng: &mut Rng) -> Concurrency {
    Concurrency { key: if chance(rng, 80) { "one" } else { "other" }.into(), limit: limit(rng) }
}

fn conditions(rng: &mut Rng, jobs: &[JobId], most: usize) -> BTreeMap<JobRef, JobCondition> {
    let mut conditions = BTreeMap::new();
    for _ in 0..rng.usize(1..=most) {
        if let Some(other) = rng.choice(jobs) {
            conditions.insert((*other).into(), JobCondition::ALL[rng.usize(..5)]);
        }
    }
    conditions
}

impl Run {
    fn play(&mut self) -> Check {
        let is_shared = chance(&mut self.rng, 25);
        for number in 0..2 {
            let mut node = workload::node(&mut self.rng, number);
            node.shared = is_shared.then(Default::default);
            self.rig.engine.add_node(node);
        }
        self.settle()?;
        for _ in 0..ROUNDS {
            let request = self.random_request();
            self.ask(request)?;
            let pause = span(&mut self.rng, 2500);
            self.run_for(pause)?;
        }
        self.fault_rate = 0;
        self.observer.check_labels(&self.rig)?;
        self.end_all()
    }

    /// Cancels only the jobs that wait for no other, again and again. That must end them all.
    fn end_all(&mut self) -> Check {
        loop {
            self.run_for(PAUSE_AT_THE_END)?;
            let live = self.rig.controller().core().job_count();
            if live == 0 {
                return Ok(());
            }
            let free = self.observer.waiting_for_no_job();
            require!(!free.is_empty(), "{live} jobs wait for one another");
            for job in free {
                self.ask(Request::Command(job, Command::Cancel { part: None, force: true }))?;
            }
        }
    }

    fn random_request(&mut self) -> Request {
        let recent = self.observer.recent_jobs();
        let Some(&job) = self.rng.choice(&recent) else { return self.random_submit(&recent) };
        let command = match self.rng.u8(..20) {
            0 => Command::Cancel { part: None, force: self.rng.bool() },
            1 => Command::Suspend,
            2 => Command::SuspendIfWaiting,
            3..=5 => Command::Resume,
            6..=8 => Command::Requeue,
            9 => return Request::Retry(job, Default::default()),
            10..=12 => return Request::Update(job, self.random_update(job, &recent)),
            _ => return self.random_submit(&recent),
        };
        Request::Command(job, command)
    }

    fn random_submit(&mut self, recent: &[JobId]) -> Request {
        let rng = &mut self.rng;
        let mut spec = if chance(rng, 35) {
            JobSpec { queue: None, ttl: None, ..workload::job(rng, &[]) }
        } else {
            let task = TaskSpec {
                run: ganger_spec::Command::Shell("true".into()),
                retries: rng.u32(..2),
                timeout: maybe(rng, 30, |rng| span(rng, 5000)),
                ..TaskSpec::default()
            };
            let mut spec =
                JobSpec::new(Name::resembling(PLAIN), [(Name::resembling("t"), task)].into());
            spec.priority = Some(rng.i32(0..3));
            spec
        };
        spec.labels.extend(maybe(rng, 15, |_| ("owner".into(), "ann".into())));
        spec.concurrency = match rng.u8(..5) {
            0 => None,
            1 | 2 => Some(Concurrency { key: STEADY_KEY.into(), limit: self.steady_limit }),
            _ => Some(changing_concurrency(rng)),
        };
        spec.after = maybe(rng, 20, |rng| conditions(rng, recent, 2)).unwrap_or_default();
        spec.after_any = maybe(rng, 20, |rng| conditions(rng, recent, 3)).unwrap_or_default();
        Request::Submit { spec: Box::new(spec), key: None }
    }

    fn random_update(&mut self, job: JobId, recent: &[JobId]) -> JobUpdate {
        let rng = &mut self.rng;
        let now = self.rig.engine.now;
        let may_move = !self.observer.has_steady_key(job);
        JobUpdate {
            concurrency: maybe(rng, 40, changing_concurrency).filter(|_| may_move),
            at: maybe(rng, 20, |rng| Date((now + span(rng, 20_000)).0 - 5_000_000).timestamp()),
            after: maybe(rng, 30, |rng| {
                maybe(rng, 70, |rng| conditions(rng, recent, 2)).unwrap_or_default()
            }),
            after_any: maybe(rng, 20, |rng| conditions(rng, recent, 3)),
            labels: maybe(rng, 40, |rng| {
                (TAG.into(), maybe(rng, 70, |rng| rng.char('a'..='b').into()))
            })
            .into_iter()
            .collect(),
            priority: maybe(rng, 20, |rng| rng.i32(0..3)),
            ..JobUpdate::default()
        }
    }

    fn ask(&mut self, request: Request) -> Check {
        let line = match &request {
            Request::Submit { spec, .. } => format!("submit {}", serde_json::json!(spec)),
            Request::Update(job, update) => format!("update {job} {}", serde_json::json!(update)),
            other => format!("{other:?}"),
        };
        let answer = self.rig.request(request.clone());
        self.note(format!("> {line} -> {answer:?}"));
        match answer {
            Ok(Some(job)) => self.observer.accepted(&mut self.rig, job, request.clone())?,
            Err(error) if error.message.contains("wait for itself") => {
                self.observer.tally.count("waits", "cycle refused");
            }
            _ => {}
        }
        // A program that has asked for its own requeue may exit before any signal reaches it.
        if let Request::Command(job, Command::Requeue) = request
            && self.rng.bool()
        {
            let own = self.rig.engine.running().find(|(_, start)| start.job == job);
            if let Some(attempt) = own.map(|(attempt, _)| attempt) {
                self.rig.engine.end(attempt, Exit::Code(if self.rng.bool() { 0 } else { 255 }));
            }
        }
        self.settle()
    }

    fn note(&mut self, line: String) {
        self.history.push(stamped(self.rig.engine.now, line));
    }

    fn run_for(&mut self, span: Span) -> Check {
        let end = self.rig.engine.now + span;
        while let Some(next) = self.rig.next_event().filter(|next| *next <= end) {
            self.rig.engine.advance_to(next);
            self.settle()?;
        }
        self.rig.engine.advance_to(end);
        Ok(())
    }

    fn settle(&mut self) -> Check {
        for _ in 0..STEPS_AT_ONCE {
            self.observer.watch_processes(&mut self.rig.engine)?;
            let now = self.rig.engine.clock();
            for report in std::mem::take(&mut self.rig.engine.reports) {
                self.rig.controller().report(now, report);
            }
            let fault = [CommitFault::Fails, CommitFault::ReplyLost][self.rng.usize(..2)];
            let strikes = chance(&mut self.rng, self.fault_rate);
            let committed = self.rig.commit_despite(strikes.then_some(fault));
            if committed.is_ok() || fault == CommitFault::ReplyLost {
                self.observer.stored(&mut self.rig)?;
            } else {
                self.observer.not_stored();
            }
            let Ok(committed) = committed else {
                self.note(format!("! {}, and the controller crashes", fault.name()));
                self.observer.tally.count("waits", fault.name());
                self.rig.controller = None;
                continue;
            };
            if committed.effects.is_empty() {
                return Ok(());
            }
            for effect in committed.effects {
                if let Some(line) = self.rig.describe(&effect) {
                    self.note(line);
                }
                self.rig.engine.apply(effect);
            }
            self.rig.engine.advance_to(self.rig.engine.now);
        }
        Err("the controller spins without time passing".into())
    }
}
