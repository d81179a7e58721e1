//! Jobs whose tasks follow one another replica by replica, and fan out over what others find.
//!
//! Users cancel, suspend and retry them while the controller crashes and reports go astray. Then the
//! faults stop, and one last retry must bring every job to success.

mod observer;
mod workload;

use std::{cell::Cell, collections::BTreeMap, rc::Rc};

use fastrand::Rng;
use ganger_api::{self as api, JobState};
use ganger_controller::{load, replicas};
use ganger_core::{Command, Exit, Part, Report};
use ganger_spec::{JobId, Span, TaskIx};

use self::observer::Observer;
use crate::{
    Failure, Tally,
    engine::{Behaviour, Engine, Fact},
    failure::{Check, guarded, require, stamped},
    random::{chance, span},
    rig::{EPOCH, Request, Rig, STEPS_AT_ONCE},
    store::CommitFault,
    workload::{Misbehaviour, behaviour},
};

/// Longer than any job here can take.
const BOUND: Span = Span::secs(86_400);

/// One seeded run.
struct Run {
    rng: Rng,
    rig: Rig,
    observer: Observer,
    /// How often processes fail, in percent.
    failure_rate: Rc<Cell<u32>>,
    /// How often each other fault strikes.
    fault_rate: u32,
    /// Reports that are late.
    in_transit: Vec<Report>,
    tally: Tally,
    history: Vec<String>,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_pipelines(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let failure_rate = Rc::new(Cell::new(rng.u32(..30)));
    let fails = Rc::clone(&failure_rate);
    let mut processes = rng.fork();
    let engine = Engine::new(EPOCH, move |start| {
        let rates = Misbehaviour { fails: fails.get(), ignores_stop: 10, unkillable: 0 };
        let mut behaviour = Behaviour { refused: None, ..behaviour(&mut processes, rates, start) };
        // A full disk ends the whole job, which would leave little to check.
        if let Exit::DiskFull(_) = behaviour.exit {
            behaviour.exit = Exit::Code(1);
        }
        behaviour
    });
    let mut run = Run {
        fault_rate: rng.u32(..12),
        rng,
        rig: Rig::new(engine),
        observer: Observer::default(),
        failure_rate,
        in_transit: Vec::new(),
        tally: Tally::default(),
        history: Vec::new(),
    };
    match guarded(|| run.play()) {
        Ok(()) => Ok(run.tally),
        Err(complaint) => Err(Failure { seed, complaint, history: run.history }),
    }
}

impl Run {
    fn play(&mut self) -> Check {
        for _ in 0..self.rng.u32(1..=2) {
            self.rig.engine.add_plain_node(self.rng.u64(2..=4));
        }
        self.settle()?;
        let spec = workload::job(&mut self.rng);
        self.note(format!("submit {}", serde_json::json!(spec)));
        self.observer.job = Some(spec.clone());
        let id = loop {
            let request = Request::Submit { spec: Box::new(spec.clone()), key: Some("1".into()) };
            let id = self.rig.request(request).map_err(|error| error.message)?.expect("a job");
            self.settle()?;
            if self.rig.job(id).is_some() {
                break id;
            }
        };

        let action_rate = self.rng.u32(..40);
        for _ in 0..self.rng.u32(5..30) {
            let longest = [50, 5000, 30_000][self.rng.usize(..3)];
            let length = span(&mut self.rng, longest);
            self.run_for(length)?;
            if self.state(id).is_final() {
                self.check_end(id)?;
                let part = self.some_part(id).1;
                self.request(Request::Retry(id, part.into()));
            } else if chance(&mut self.rng, action_rate) {
                self.act_on(id);
            }
        }

        self.fault_rate = 0;
        self.failure_rate.set(0);
        self.settle()?;
        self.request(Request::Command(id, Command::Resume));
        self.run_for(BOUND)?;
        self.check_end(id)?;
        self.request(Request::Retry(id, api::Retry::default()));
        self.run_for(BOUND)?;
        self.check_end(id)?;
        require!(self.state(id) == JobState::Succeeded, "the last retry left the job unmended");
        self.observer.check_all_is_done()
    }

    fn state(&mut self, id: JobId) -> JobState {
        self.rig.job(id).expect("a job that was acknowledged").state
    }

    fn note(&mut self, line: String) {
        self.history.push(stamped(self.rig.engine.now, line));
    }

    /// The controller may refuse the request, or lose it in a crash.
    fn request(&mut self, request: Request) {
        self.note(format!("{request:?}"));
        self.observer.may_have_cancelled |=
            matches!(request, Request::Command(_, Command::Cancel { .. }));
        let _ = self.rig.request(request);
    }

    /// The whole job, a task or a replica, as the core and as the API name it.
    fn some_part(&mut self, id: JobId) -> (Option<Part>, api::Part) {
        if chance(&mut self.rng, 25) {
            return Default::default();
        }
        let plan = load::plan(&self.rig.store, id).expect("a sound store");
        let task = TaskIx(self.rng.u32(..plan.task_count() as u32));
        let replicas = plan.replicas(task);
        let index = (replicas > 0 && chance(&mut self.rng, 70)).then(|| self.rng.u32(..replicas));
        (Some(Part { task, index }), api::Part { task: Some(plan.task_name(task).clone()), index })
    }

    fn act_on(&mut self, id: JobId) {
        let command = match self.rng.u32(..6) {
            0 => Command::Suspend,
            1 | 2 => Command::Resume,
            3 => {
                let running = self.rig.engine.running().map(|(attempt, _)| attempt);
                if let Some(attempt) = self.rng.choice(Vec::from_iter(running)) {
                    self.rig.engine.end(attempt, Exit::Lost("its keeper died".into()));
                }
                return;
            }
            _ => Command::Cancel { part: self.some_part(id).0, force: false },
        };
        self.request(Request::Command(id, command));
    }

    fn run_for(&mut self, length: Span) -> Check {
        let end = self.rig.engine.now + length;
        self.settle()?;
        while let Some(next) = self.rig.next_event().filter(|next| *next <= end) {
            self.rig.engine.advance_to(next);
            self.settle()?;
        }
        self.rig.engine.advance_to(end);
        Ok(())
    }

    fn strikes(&mut self, fault: &'static str) -> bool {
        let strikes = chance(&mut self.rng, self.fault_rate);
        if strikes {
            self.tally.count("pipeline fault", fault);
            self.note(format!("! {fault}"));
        }
        strikes
    }

    /// Steps until the controller has heard everything, and has nothing more to do.
    fn settle(&mut self) -> Check {
        for _ in 0..STEPS_AT_ONCE {
            self.observe()?;
            let has_lost_report = self.deliver_reports();
            let fault = CommitFault::roll(|name| self.strikes(name));
            let committed = self.rig.commit_despite(fault).ok();
            let Some(committed) = committed.filter(|_| !self.strikes("crash after a commit"))
            else {
                self.rig.controller = None;
                continue;
            };
            for effect in committed.effects {
                if let Some(line) = self.rig.describe(&effect) {
                    self.note(line);
                }
                self.rig.engine.apply(effect);
            }
            self.rig.engine.advance_to(self.rig.engine.now);
            if has_lost_report {
                self.rig.engine.repeat_reports();
            }
            if self.rig.engine.reports.is_empty() && self.in_transit.is_empty() {
                return self.observe();
            }
        }
        Err("the controller spins without time passing".into())
    }

    /// Returns whether a report was lost.
    fn deliver_reports(&mut self) -> bool {
        let now = self.rig.engine.clock();
        let mut reports = std::mem::take(&mut self.rig.engine.reports);
        reports.append(&mut self.in_transit);
        let mut has_lost = false;
        for report in reports {
            if matches!(report, Report::Ended(..) | Report::ItemsRead(..)) {
                if self.strikes("report lost") {
                    has_lost = true;
                    continue;
                }
                if self.strikes("report doubled") {
                    self.in_transit.push(report.clone());
                }
            }
            self.rig.controller().report(now, report);
        }
        has_lost
    }

    /// Shows the observer what has happened, and has each source that begins write its items.
    fn observe(&mut self) -> Check {
        for fact in std::mem::take(&mut self.rig.engine.facts) {
            match fact {
                Fact::Began(start, _) => {
                    let is_spoilt = chance(&mut self.rng, self.failure_rate.get());
                    let items = workload::items(&mut self.rng, &start, is_spoilt);
                    self.rig.engine.items.files.insert(start.attempt, items.join("\n").into());
                    self.observer.began(start, items, &mut self.tally)?;
                }
                Fact::Gone { attempt, exit, stopped } => {
                    let line = self.observer.ended(attempt, exit, stopped);
                    self.note(line);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Has the observer judge what clients are told of a job that has to be final.
    fn check_end(&mut self, id: JobId) -> Check {
        let job = self.rig.job(id).expect("a job that was acknowledged");
        require!(job.state.is_final(), "the job never ended: {:?}", job.why);
        let store = &self.rig.store;
        let record = || load::record(store, id).ok().flatten().expect("a sound store");
        let saved = load::job(store, record()).expect("a sound store");
        require!(saved.is_whole(&[]), "a repair would take the job for damaged");
        let query = api::ReplicasQuery { limit: Some(1000), ..Default::default() };
        let page = replicas::page(store, self.rig.engine.clock(), record(), &query);
        let mut states = BTreeMap::new();
        for replica in page.map_err(|error| error.message)?.replicas {
            let has_reason = replica.latest.why.reason.is_some();
            require!(has_reason || replica.state != api::TaskState::Skipped, "{replica:?}");
            states.insert((replica.task, replica.index), replica.state);
        }
        self.observer.check_states(&job, &states, &mut self.tally)
    }
}
