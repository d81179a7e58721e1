//! A run in which jobs with `notify` end in every way, while the controller crashes.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ganger_controller::load;
use ganger_core::{AttemptId, Command, JobRecord, Origin, Run as JobRun, Start, Time};
use ganger_spec::{JobCondition, JobId, JobSpec, Span};

use crate::{
    Failure, Tally,
    engine::{Behaviour, Engine, Fact},
    failure::{Check, guarded, require, stamped},
    random::{chance, span},
    rig::{EPOCH, Label, Request, Rig, STEPS_AT_ONCE},
    store::CommitFault,
    workload::{self, Misbehaviour},
};

const ROUNDS: u32 = 20;
/// Longer than any job here can take, and shorter than any is kept.
const BOUND: Span = Span::secs(86_400);

/// One seeded run, and the notifications that have really begun.
struct Run {
    rng: Rng,
    rig: Rig,
    /// How often a step fails, in percent.
    fault_rate: u32,
    /// The jobs that a client has submitted.
    jobs: Vec<JobId>,
    /// The attempts that have told of each run of a job.
    told: BTreeMap<(JobId, u32), BTreeSet<AttemptId>>,
    tally: Tally,
    history: Vec<String>,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_notify(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let rates = Misbehaviour { fails: rng.u32(..40), ignores_stop: 20, unkillable: 0 };
    let mut processes = rng.fork();
    let engine = Engine::new(EPOCH, move |start| {
        let usual = workload::behaviour(&mut processes, rates, start);
        let hangs = told_of(start).is_some() && chance(&mut processes, 20);
        Behaviour { refused: None, runs_for: if hangs { None } else { usual.runs_for }, ..usual }
    });
    let mut run = Run {
        fault_rate: rng.u32(..20),
        rng,
        rig: Rig::new(engine),
        jobs: Vec::new(),
        told: BTreeMap::new(),
        tally: Tally::default(),
        history: Vec::new(),
    };
    match guarded(|| run.play()) {
        Ok(()) => Ok(run.tally),
        Err(complaint) => Err(Failure { seed, complaint, history: run.history }),
    }
}

/// The job and the run that this attempt tells of, if it is a notification's.
fn told_of(start: &Start) -> Option<(JobId, u32)> {
    match start.plan.submission.origin {
        Some(Origin::Notification { job, run }) => Some((job, run)),
        _ => None,
    }
}

fn runs(record: &JobRecord) -> impl Iterator<Item = &JobRun> {
    record.earlier_runs.iter().chain([&record.run])
}

impl Run {
    fn play(&mut self) -> Check {
        for number in 0..2 {
            self.rig.engine.add_node(workload::node(&mut self.rng, number));
        }
        for _ in 0..ROUNDS {
            let request = self.random_request();
            self.ask(request)?;
            let pause = span(&mut self.rng, 10_000);
            self.run_until(self.rig.engine.now + pause)?;
        }
        self.fault_rate = 0;
        for job in self.jobs.clone() {
            self.ask(Request::Command(job, Command::Cancel { part: None, force: false }))?;
        }
        self.run_until(self.rig.engine.now + BOUND)?;
        let live = self.rig.controller().core().job_count();
        require!(live == 0, "{live} jobs never ended");
        self.check_each_end_was_told()
    }

    fn random_request(&mut self) -> Request {
        let rng = &mut self.rng;
        let other = rng.choice(&self.jobs).copied();
        match (rng.u8(..5), other) {
            (0, Some(job)) => {
                Request::Command(job, Command::Cancel { part: None, force: rng.bool() })
            }
            (1, Some(job)) => Request::Retry(job, Default::default()),
            _ => {
                let mut spec = JobSpec { queue: None, ttl: None, ..workload::job(rng, &[]) };
                if chance(rng, 80) {
                    spec.notify = Some(ganger_spec::Command::Shell("tell".into()));
                }
                if let Some(other) = other
                    && chance(rng, 30)
                {
                    spec.after.insert(other.into(), JobCondition::Succeeded);
                }
                Request::Submit { spec: Box::new(spec), key: None }
            }
        }
    }

    fn ask(&mut self, request: Request) -> Check {
        let line = match &request {
            Request::Submit { spec, .. } => format!("submit {}", serde_json::json!(spec)),
            other => format!("{other:?}"),
        };
        let answer = self.rig.request(request);
        self.note(format!("> {line} -> {answer:?}"));
        self.settle()?;
        // A submit that was never stored leaves its id to another job.
        if let Ok(Some(id)) = answer
            && self.record(id).is_some_and(|record| record.origin.is_none())
            && !self.jobs.contains(&id)
        {
            self.jobs.push(id);
        }
        Ok(())
    }

    fn record(&self, id: JobId) -> Option<JobRecord> {
        load::record(&self.rig.store, id).expect("a sound store")
    }

    fn note(&mut self, line: String) {
        self.history.push(stamped(self.rig.engine.now, line));
    }

    fn run_until(&mut self, end: Time) -> Check {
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
                if let Fact::Began(start, _) = fact {
                    self.check_start(&start)?;
                }
            }
            let now = self.rig.engine.clock();
            for report in std::mem::take(&mut self.rig.engine.reports) {
                self.rig.controller().report(now, report);
            }
            let fault = [CommitFault::Fails, CommitFault::ReplyLost][self.rng.usize(..2)];
            let strikes = chance(&mut self.rng, self.fault_rate);
            let Ok(committed) = self.rig.commit_despite(strikes.then_some(fault)) else {
                self.note(format!("! {}, and the controller crashes", fault.name()));
                self.tally.count("notify", fault.name());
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

    /// A notification begins only once its run is final in the store, and has that run's verdict.
    fn check_start(&mut self, start: &Start) -> Check {
        let Some((job, number)) = told_of(start) else { return Ok(()) };
        let label = Label(start);
        let record = self.record(job).ok_or_else(|| format!("{label} tells of no job"))?;
        let run = runs(&record).find(|run| run.number == number && run.ended.is_some());
        let run = run.ok_or_else(|| format!("{label} began before its job had ended"))?;
        let (verdict, cause) = run.verdict.as_deref().expect("a run that has ended");
        let env = &start.plan.spec().env;
        require!(
            env["GANGER_VERDICT"] == verdict.as_str() && env["GANGER_REASON"] == cause.code(),
            "{label} was told another verdict than job {job} has"
        );
        require!(*run.notification == Some(start.job), "job {job} does not name {label}");
        self.told.entry((job, number)).or_default().insert(start.attempt);
        self.tally.count("notify", verdict.as_str());
        if !run.ran {
            self.tally.count("notify", "nothing had started");
        }
        Ok(())
    }

    fn check_each_end_was_told(&mut self) -> Check {
        for id in self.jobs.clone() {
            let record = self.record(id).ok_or_else(|| format!("job {id} was lost"))?;
            let plan = load::plan(&self.rig.store, id).expect("a sound store");
            let due = usize::from(plan.spec().notify.is_some());
            for run in runs(&record) {
                let times = self.told.get(&(id, run.number)).map_or(0, BTreeSet::len);
                require!(times == due, "run {} of job {id} was told of {times} times", run.number);
                let notification = run.notification.and_then(|id| self.rig.job(id));
                if notification.is_some_and(|job| job.why.reason.as_deref() == Some("timeout")) {
                    self.tally.count("notify", "timed out");
                }
            }
        }
        Ok(())
    }
}
