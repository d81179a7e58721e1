//! One seeded run of a team. Its processes act on what they last heard, which may be stale, and
//! some go on calling after their attempts are over.

mod observer;
mod program;

use std::collections::BTreeMap;

use fastrand::Rng;
use ganger_api::JobState;
use ganger_core::{AttemptId, Command, Effect, Exit, MemberCall};
use ganger_spec::{JobId, Name, Span};

use self::{observer::Observer, program::Program};
use crate::{
    Failure, Tally,
    engine::{Behaviour, Engine},
    failure::{Check, guarded, stamped},
    rig::{EPOCH, Request, Rig},
    store::CommitFault,
    workload::chance,
};

const JOB: JobId = JobId(1);
const HEARTBEAT: Span = Span::secs(8);
const STORMY_ROUNDS: u32 = 60;
/// Enough for a lost node's deadline, and for all that follows it.
const CALM_ROUNDS: u32 = 8000;

struct Run {
    rng: Rng,
    rig: Rig,
    observer: Observer,
    programs: BTreeMap<AttemptId, Program>,
    /// In percent.
    fault_rate: u32,
    /// It has retries for every fault, so it must not fail for want of them.
    is_hardy: bool,
    tally: Tally,
    history: Vec<String>,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_team(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let (exit, obeys_after) = (Exit::Signal(15), Some(Span::millis(rng.u64(1..3000))));
    let behaviour = Behaviour {
        refused: None,
        runs_for: None,
        exit,
        ready_after: None,
        obeys_after,
        killable: true,
        writes_output: true,
    };
    let rig = Rig::new(Engine::new(EPOCH, move |_| behaviour.clone()));
    let observer = Observer::new(rng.u32(1..=5), rng.bool());
    let (fault_rate, is_hardy) = (rng.u32(0..6), chance(&mut rng, 70));
    let (programs, tally, history) = Default::default();
    let mut run = Run { rng, rig, observer, programs, fault_rate, is_hardy, tally, history };
    match guarded(|| run.play()) {
        Ok(()) => Ok(run.tally),
        Err(complaint) => Err(Failure { seed, complaint, history: run.history }),
    }
}

impl Run {
    fn note(&mut self, line: impl std::fmt::Display) {
        self.history.push(stamped(self.rig.engine.now, line));
    }

    fn strikes(&mut self, fault: &'static str) -> bool {
        let strikes = chance(&mut self.rng, self.fault_rate);
        if strikes {
            self.tally.count("team fault", fault);
            self.note(format_args!("! {fault}"));
        }
        strikes
    }

    fn play(&mut self) -> Check {
        let (members, standbys) = (self.observer.members, self.rng.u32(0..3));
        let retries = if self.is_hardy { 1000 } else { self.rng.u32(0..2) };
        for cpus in [members.div_ceil(2), members / 2 + self.rng.u32(0..3)] {
            self.rig.engine.add_plain_node(cpus.into());
        }
        let yaml = format!(
            "tasks: {{m: {{run: x, replicas: {members}, retries: {retries}, backoff: 1ms, team: \
             {{links: {{all: full}}, standbys: {standbys}, heartbeat: {HEARTBEAT}, exit_timeout: 15m}}}}}}"
        );
        self.note(&yaml);
        let spec =
            ganger_jobfile::parse(yaml.as_bytes(), "job.yaml").expect("a valid job").remove(0);
        while self.rig.job(JOB).is_none() {
            while !self.turn(None)? {}
            let _ = self
                .rig
                .request(Request::Submit { spec: spec.clone().into(), key: Some("k".into()) });
            self.turn(None)?;
        }
        for round in 0..STORMY_ROUNDS + CALM_ROUNDS {
            if round == STORMY_ROUNDS {
                self.fault_rate = 0;
                self.rig.engine.add_plain_node(members.into());
                let _ = self.rig.request(Request::Command(JOB, Command::Resume));
            }
            self.disturb();
            self.turn(None)?;
            self.let_programs_act()?;
            if let Some(job) = self.rig.job(JOB).filter(|job| job.state.is_final()) {
                return self.judge(job);
            }
            let pause = self.rng.u64(0..1500);
            self.rig.engine.advance_to(self.rig.engine.now + Span::millis(pause));
        }
        Err(format!("the job never ends: {:?}", self.rig.job(JOB)))
    }

    fn judge(&mut self, job: ganger_api::Job) -> Check {
        self.observer.check_end(&self.rig, job.state == JobState::Succeeded)?;
        let reason = job.why.reason.unwrap_or_default();
        let is_excused = match reason.as_str() {
            "completed" => true,
            "member_failed" => self.observer.was_failed,
            "exit_timeout" => self.programs.values().any(|it| it.dawdles || it.is_frozen),
            _ => !self.is_hardy || reason == "lost",
        };
        let known = ["completed", "member_failed", "exit_timeout", "heartbeat", "signal", "lost"];
        self.tally.count(
            "team ended by",
            known.into_iter().find(|it| *it == reason).unwrap_or("another"),
        );
        if is_excused { Ok(()) } else { Err(format!("the job failed for no cause: {reason}")) }
    }

    fn disturb(&mut self) {
        let running: Vec<_> = self.rig.engine.running().map(|(id, _)| id).collect();
        let node = Name::resembling(["n0", "n1"][self.rng.usize(..2)]);
        let victim = self.rng.choice(running);
        if let Some(victim) = victim.filter(|_| (0..3).any(|_| self.strikes("process killed"))) {
            self.observer.note_silence(victim);
            self.rig.engine.end(victim, Exit::Signal(9));
        } else if let Some(victim) = victim.filter(|_| self.strikes("process frozen")) {
            self.programs.entry(victim).or_default().is_frozen = true;
        } else if self.rng.bool() && self.strikes("node cut off") {
            self.rig.engine.cut_off(&node);
        } else if self.rng.bool() && self.strikes("node lost power") {
            let on_it = self.rig.engine.running().filter(|(_, start)| start.node == node);
            on_it.for_each(|(id, _)| self.observer.note_silence(id));
            self.rig.engine.cut_power(&node);
        } else if self.strikes("node came back") {
            self.rig.engine.reconnect(&node);
        } else if self.strikes("controller stalled") {
            self.rig.engine.advance_to(self.rig.engine.now + HEARTBEAT.times(3));
        } else if self.strikes("suspend or resume") {
            let command = if self.rng.bool() { Command::Suspend } else { Command::Resume };
            let _ = self.rig.request(Request::Command(JOB, command));
        }
    }

    /// One commit, with a call if there is one. Says whether the controller lived to answer, and
    /// took the call.
    fn turn(&mut self, call: Option<(AttemptId, MemberCall)>) -> Check<bool> {
        let now = self.rig.engine.clock();
        if !self.strikes("reports late") {
            for report in std::mem::take(&mut self.rig.engine.reports) {
                self.rig.controller().report(now, report);
            }
        }
        let mut is_taken = true;
        if let Some((from, call)) = &call {
            let answer = self.rig.controller().member_call(now, *from, call.clone());
            if *call != MemberCall::Heartbeat {
                self.note(format_args!("{from:?}: {call:?} -> {answer:?}"));
            }
            is_taken = answer.is_ok();
        }
        let fault = CommitFault::roll(|name| self.strikes(name));
        let committed = self.rig.commit_despite(fault).ok();
        let committed = committed.filter(|_| !self.strikes("crash between commit and effects"));
        let has_lived = committed.is_some();
        let effects = committed.map(|it| it.effects).unwrap_or_else(|| {
            (self.rig.controller, self.rig.engine.reports) = (None, Vec::new());
            vec![Effect::Resync]
        });
        self.observer.check_turn(
            &mut self.rig,
            call.as_ref(),
            has_lived && is_taken,
            &mut self.tally,
        )?;
        for effect in effects {
            self.rig.describe(&effect).into_iter().for_each(|line| self.note(line));
            if let Effect::Stop(id, _) = &effect {
                self.programs.entry(*id).or_default().is_stopping = true;
            }
            self.rig.engine.apply(effect);
        }
        self.rig.engine.facts.clear();
        Ok(has_lived && is_taken)
    }
}
