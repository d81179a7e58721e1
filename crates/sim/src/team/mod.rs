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
    random::chance,
    rig::{EPOCH, Request, Rig},
    store::CommitFault,
};

const JOB: JobId = JobId(1);
const HEARTBEAT: Span = Span::secs(8);
const STORMY_ROUNDS: u32 = 60;
/// Enough for a lost node's deadline, and for all that follows it.
const CALM_ROUNDS: u32 = 8000;

/// One seeded run of a team.
struct Run {
    rng: Rng,
    rig: Rig,
    observer: Observer,
    programs: BTreeMap<AttemptId, Program>,
    /// How often each fault strikes, in percent.
    fault_rate: u32,
    /// The job has retries for every fault, so it must not fail for want of them.
    has_ample_retries: bool,
    tally: Tally,
    history: Vec<String>,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate_team(seed: u64) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let obeys_after = Some(Span::millis(rng.u64(1..3000)));
    let behaviour = Behaviour {
        refused: None,
        runs_for: None,
        exit: Exit::Signal(15),
        ready_after: None,
        obeys_after,
        killable: true,
        writes_output: true,
    };
    let rig = Rig::new(Engine::new(EPOCH, move |_| behaviour.clone()));
    let observer = Observer::new(rng.u32(1..=5), rng.bool());
    let fault_rate = rng.u32(0..6);
    let has_ample_retries = chance(&mut rng, 70);
    let mut run = Run {
        rng,
        rig,
        observer,
        programs: BTreeMap::new(),
        fault_rate,
        has_ample_retries,
        tally: Tally::default(),
        history: Vec::new(),
    };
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
        let members = self.observer.members;
        let standbys = self.rng.u32(0..3);
        let retries = if self.has_ample_retries { 1000 } else { self.rng.u32(0..2) };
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
            while !self.step(None)? {}
            let _ = self
                .rig
                .request(Request::Submit { spec: spec.clone().into(), key: Some("k".into()) });
            self.step(None)?;
        }
        for round in 0..STORMY_ROUNDS + CALM_ROUNDS {
            if round == STORMY_ROUNDS {
                self.fault_rate = 0;
                self.rig.engine.add_plain_node(members.into());
                let _ = self.rig.request(Request::Command(JOB, Command::Resume));
            }
            self.disturb();
            self.step(None)?;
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
            "exit_timeout" => {
                self.programs.values().any(|program| program.hangs_at_exit || program.is_frozen)
            }
            _ => !self.has_ample_retries || reason == "lost",
        };
        let known = ["completed", "member_failed", "exit_timeout", "heartbeat", "signal", "lost"];
        self.tally.count(
            "team ended by",
            known.into_iter().find(|code| *code == reason).unwrap_or("another"),
        );
        if is_excused { Ok(()) } else { Err(format!("the job failed for no cause: {reason}")) }
    }

    fn disturb(&mut self) {
        let running: Vec<_> = self.rig.engine.running().map(|(id, _)| id).collect();
        let node = Name::resembling(["n0", "n1"][self.rng.usize(..2)]);
        let victim = self.rng.choice(running);
        if let Some(victim) = victim
            && (0..3).any(|_| self.strikes("process killed"))
        {
            self.observer.note_silence(victim);
            self.rig.engine.end(victim, Exit::Signal(9));
        } else if let Some(victim) = victim
            && self.strikes("process frozen")
        {
            self.programs.entry(victim).or_default().is_frozen = true;
        } else if self.rng.bool() && self.strikes("node cut off") {
            self.rig.engine.cut_off(&node);
        } else if self.rng.bool() && self.strikes("node lost power") {
            for (id, _) in self.rig.engine.running().filter(|(_, start)| start.node == node) {
                self.observer.note_silence(id);
            }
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

    /// Takes one step, with a call if there is one. Returns whether the controller lived to answer,
    /// and took the call.
    fn step(&mut self, call: Option<(AttemptId, MemberCall)>) -> Check<bool> {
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
        let has_lived = committed.is_some() && !self.strikes("crash between commit and effects");
        let effects = match committed {
            Some(committed) if has_lived => committed.effects,
            _ => {
                self.rig.controller = None;
                self.rig.engine.reports.clear();
                vec![Effect::Resync]
            }
        };
        self.observer.check_step(
            &mut self.rig,
            call.as_ref(),
            has_lived && is_taken,
            &mut self.tally,
        )?;
        for effect in effects {
            if let Some(line) = self.rig.describe(&effect) {
                self.note(line);
            }
            if let Effect::Stop(id, _) = &effect {
                self.programs.entry(*id).or_default().is_stopping = true;
            }
            self.rig.engine.apply(effect);
        }
        self.rig.engine.facts.clear();
        Ok(has_lived && is_taken)
    }
}
