//! One seeded run of a service and a schedule: a storm of operations and faults, and then a calm
//! in which operations must not only end, but succeed.

mod calm;
mod observer;
mod storm;

use std::collections::VecDeque;

use fastrand::Rng;
use ganger_core::{Exit, Start, Time};
use ganger_services::service::Call;
use ganger_spec::Span;

use self::observer::Observer;
use crate::{
    Failure, Tally,
    engine::{Behaviour, Engine},
    failure::{Check, guarded, stamped},
    random::chance,
    rig::{EPOCH, Rig},
    store::CommitFault,
};

const SERVICE: &str = "web";
const SCHEDULE: &str = "tick";

/// One seeded run of a service and a schedule.
struct Run {
    rng: Rng,
    rig: Rig,
    observer: Observer,
    /// How often each fault of the controller and the balancer strikes, in percent.
    fault_rate: u32,
    /// Calls to the balancer that commits have let out, and that are not yet made.
    calls: VecDeque<Call>,
    versions: u32,
    tally: Tally,
    history: Vec<String>,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_services(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let mut processes = rng.fork();
    let rig = Rig::new(Engine::new(EPOCH, move |start| behaviour(&mut processes, start)));
    let fault_rate = if rng.bool() { rng.u32(1..8) } else { 0 };
    let mut run = Run {
        rng,
        rig,
        observer: Observer::default(),
        fault_rate,
        calls: VecDeque::new(),
        versions: 0,
        tally: Tally::default(),
        history: Vec::new(),
    };
    match guarded(|| run.storm().and_then(|()| run.calm())) {
        Ok(()) => Ok(run.tally),
        Err(complaint) => Err(Failure { seed, complaint, history: run.history }),
    }
}

/// A revision's command says what its processes do.
fn behaviour(rng: &mut Rng, start: &Start) -> Behaviour {
    let command = start.plan.task(start.task).run.words()[0].as_str();
    let mut up_to = |seconds: u64| Some(Span::millis(rng.u64(1..seconds * 1000)));
    let (runs_for, ready_after) = match command {
        "crashes" => (up_to(2), None),
        "is-flaky" => (up_to(200), up_to(3)),
        "hangs" => (None, None),
        "works" => (up_to(60), None),
        _ => (None, up_to(3)),
    };
    let obeys_after = up_to(12).filter(|delay| *delay < Span::secs(4));
    Behaviour {
        refused: None,
        runs_for,
        exit: Exit::Code(1),
        ready_after,
        obeys_after,
        killable: true,
        writes_output: true,
    }
}

impl Run {
    fn note(&mut self, line: impl std::fmt::Display) {
        self.history.push(stamped(self.rig.engine.now, line));
    }

    fn strikes(&mut self, fault: &'static str) -> bool {
        let strikes = chance(&mut self.rng, self.fault_rate);
        if strikes {
            self.tally.count("service fault", fault);
            self.note(format_args!("! {fault}"));
        }
        strikes
    }

    /// Takes one step, and carries out what follows it. Returns whether the controller lived to
    /// answer.
    fn step(&mut self) -> Check<bool> {
        let now = self.rig.engine.clock();
        let is_restored = self.rig.controller.is_none();
        if is_restored {
            self.rig.engine.reports.clear();
            self.rig.engine.apply(ganger_core::Effect::Resync);
        }
        for report in std::mem::take(&mut self.rig.engine.reports) {
            self.rig.controller().report(now, report);
        }
        let fault = CommitFault::roll(|name| self.strikes(name));
        let committed = self.rig.commit_despite(fault).ok();
        let committed = match committed {
            Some(committed) if !self.strikes("crash between commit and effects") => committed,
            _ => {
                // The calls to the balancer die with the controller.
                self.rig.controller = None;
                self.calls.clear();
                self.observer.miss_a_step();
                return Ok(false);
            }
        };
        let seen = self.rig.parent(SERVICE, None);
        for effect in committed.effects {
            if let Some(line) = self.rig.describe(&effect) {
                self.note(line);
            }
            self.observer.check_effect(&self.rig.engine, &effect, seen.as_ref())?;
            self.rig.engine.apply(effect);
        }
        self.calls.extend(committed.calls);
        self.observer.check_facts(&mut self.rig.engine)?;
        self.observer.check_view(&self.rig.engine, seen, &mut self.tally)?;
        Ok(true)
    }

    fn make_a_call(&mut self) -> Check {
        let Some(call) = self.calls.pop_front() else { return Ok(()) };
        let fails = self.strikes("balancer failed");
        self.note(format_args!("balancer: {:?} job {}", call.action, call.job));
        // A call that fails may have taken effect all the same.
        if !fails || self.rng.bool() {
            self.observer.check_call(&call)?;
        }
        let now = self.rig.engine.clock();
        self.rig.controller().report_balancer_call(
            now,
            &call,
            if fails { Err("it failed".into()) } else { Ok(()) },
        );
        Ok(())
    }

    /// Runs until `end`, or until `is_done`. Returns whether that came to be.
    fn run_until(&mut self, end: Time, is_done: impl Fn(&mut Rig) -> bool) -> Check<bool> {
        for _ in 0..200_000 {
            self.make_a_call()?;
            if !self.step()? || !self.calls.is_empty() || !self.rig.engine.reports.is_empty() {
                continue;
            }
            if is_done(&mut self.rig) {
                return Ok(true);
            }
            let next = self.rig.next_event().filter(|next| *next <= end);
            self.rig.engine.advance_to(next.unwrap_or(end));
            self.observer.check_facts(&mut self.rig.engine)?;
            if next.is_none() {
                return Ok(false);
            }
        }
        Err("the controller never comes to rest".into())
    }
}
