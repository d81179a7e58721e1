//! Time passing, and the controller's steps: inputs, commit, effects, with a fault at any point.

use std::{collections::BTreeSet, sync::Arc};

use ganger_controller::{Committed, load};
use ganger_core::{Change, Effect, EventKind, Report, Time};
use ganger_spec::{JobId, Span};

use super::{Chaos, Rates, observer::Observer};
use crate::{
    Scale,
    engine::{Excuse, Fact},
    failure::Check,
    random::span,
    rig::{Label, Request, STEPS_AT_ONCE, state_name},
    store::CommitFault,
};

/// What the controller says to a request. It counts only once the step is committed.
enum Answer {
    Refused,
    /// The request was taken. It names a job, if it is about one.
    Accepted(Option<JobId>),
}

fn is_about_nodes(report: &Report) -> bool {
    matches!(
        report,
        Report::Node(_)
            | Report::NodeUnreachable(_)
            | Report::NodeRemoved(_)
            | Report::Blind
            | Report::CanAddNodes
            | Report::Bound { .. }
    )
}

fn brief(job: Option<&ganger_api::Job>) -> Option<impl PartialEq> {
    job.map(|job| (job.run, job.state, &job.why.reason))
}

impl Chaos {
    pub(super) fn next_event(&self) -> Option<Time> {
        // A controller that is down hears nothing.
        let arrival = match self.restart_at {
            Some(_) => None,
            None => self.in_transit.keys().next().map(|(at, _)| *at),
        };
        [self.rig.next_event(), arrival, self.repeat_at, self.restart_at]
            .into_iter()
            .flatten()
            .min()
    }

    /// Has the controller take a step now, and at each event up to `end`.
    pub(super) fn run_until(&mut self, end: Time) -> Check {
        let mut steps = 0;
        loop {
            self.drain_engine()?;
            self.step()?;
            self.drain_engine()?;
            let Some(next) = self.next_event().filter(|next| *next <= end) else { break };
            steps = if next > self.rig.engine.now { 0 } else { steps + 1 };
            if steps > STEPS_AT_ONCE {
                return Err("the controller spins without time passing".into());
            }
            self.rig.engine.advance_to(self.batched(next).min(end));
        }
        self.rig.engine.advance_to(end);
        self.drain_engine()
    }

    /// When the controller turns to an event. A busy one takes many in each step.
    fn batched(&self, event: Time) -> Time {
        match self.scale {
            Scale::Small => event,
            _ if event <= self.rig.engine.now => event,
            Scale::Medium => event + Span::millis(50),
            Scale::Large => event + Span::millis(500),
        }
    }

    fn drain_engine(&mut self) -> Check {
        let now = self.rig.engine.now;
        if self.repeat_at.take_if(|at| *at <= now).is_some() {
            self.rig.engine.repeat_reports();
        }
        for fact in std::mem::take(&mut self.rig.engine.facts) {
            self.record(&fact);
            self.observer.witness(fact, &self.rig.engine)?;
        }
        for report in std::mem::take(&mut self.rig.engine.reports) {
            if let Report::Sized { .. } = report {
                self.tally.count("orchestrator", "added to a request");
            }
            let rates = if is_about_nodes(&report) { Rates::default() } else { self.rates };
            if self.strikes(rates.lost, "report lost") {
                self.repeat_at.get_or_insert(now + span(&mut self.rng, 5000));
                continue;
            }
            if self.strikes(rates.doubled, "report doubled") {
                let delay = span(&mut self.rng, 20_000);
                self.send(now + delay, report.clone());
            }
            let is_late = self.strikes(rates.late, "report late, and so reordered");
            let delay = if is_late { span(&mut self.rng, 3000) } else { Span::ZERO };
            self.send(now + delay, report);
        }
        Ok(())
    }

    fn send(&mut self, arrival: Time, report: Report) {
        self.reports_sent += 1;
        self.in_transit.insert((arrival, self.reports_sent), report);
    }

    fn record(&mut self, fact: &Fact) {
        let (attempt, what) = match fact {
            Fact::Began(start, _) => (start.attempt, "began"),
            Fact::Bound(start) => (start.attempt, "was bound"),
            Fact::Ready(attempt) => (*attempt, "became ready"),
            Fact::Gone { attempt, stopped: false, .. } => (*attempt, "ended by itself"),
            Fact::Gone { attempt, exit: ganger_core::Exit::Signal(9), .. } => {
                (*attempt, "ignored SIGTERM, and was killed")
            }
            Fact::Gone { attempt, .. } => (*attempt, "obeyed a stop"),
            Fact::Excused(attempt, Excuse::Abandoned) => (*attempt, "outlasted its stop"),
            Fact::Excused(attempt, Excuse::NodeSilent) => (*attempt, "fell silent with its node"),
            Fact::Wrote(_) | Fact::LogSynced(_) => return,
        };
        self.tally.count("process", what);
        self.note(|rig| {
            let exit = if let Fact::Gone { exit, .. } = fact {
                format!(": {exit:?}")
            } else {
                String::new()
            };
            Some(format!("  {} {what}{exit}", Label(&rig.engine.held.get(&attempt)?.start)))
        });
    }

    fn crash(&mut self) {
        self.rig.controller = None;
        self.restart_at = Some(self.rig.engine.now + span(&mut self.rng, 20_000));
    }

    fn step(&mut self) -> Check {
        let now = self.rig.engine.now;
        let clock = self.rig.engine.clock();
        if self.restart_at.is_some_and(|at| at > now) {
            return Ok(());
        }
        if self.restart_at.take().is_some() {
            self.note(|_| Some("the controller recovers".into()));
            // What was said to its predecessor about nodes went with that connection.
            self.in_transit.retain(|_, report| !is_about_nodes(report));
            self.look()?;
        }
        let mut reports = Vec::new();
        while let Some(entry) = self.in_transit.first_entry().filter(|entry| entry.key().0 <= now) {
            let report = entry.remove();
            self.observer.idle_gpus.note(&report);
            self.rig.controller().report(clock, report.clone());
            reports.push(report);
        }
        let last_stored = self.rig.controller().core().counters().attempt;
        let requests = std::mem::take(&mut self.requests);
        let answers: Vec<_> =
            requests.iter().map(|request| self.ask(request)).collect::<Result<_, _>>()?;
        let Some(committed) = self.commit() else {
            self.requests = requests
                .into_iter()
                .filter(|request| matches!(request, Request::Submit { .. } | Request::Queues(_)))
                .collect();
            return self.look_at_store();
        };
        self.count(&committed);
        self.look_after(&committed)?;
        self.check_memory()?;
        for (request, answer) in requests.iter().zip(answers) {
            self.acknowledge(request, answer)?;
        }

        self.observer.check_orders(&committed, last_stored, &self.rig.engine)?;
        self.observer.reactions.check(
            &reports,
            &committed.effects,
            last_stored,
            &self.rig.engine,
        )?;
        self.observer.check_resizes(&committed, last_stored, &reports, &self.rig.engine)?;
        self.observer.check_precedence(&committed, last_stored)?;
        self.observer.check_orchestration(&committed, last_stored, &self.rig.engine)?;
        self.observer.check_succession(&committed)?;
        self.observer.check_timeouts(&committed)?;
        self.observer.check_job_limits(&committed, last_stored, clock)?;
        self.observer.check_idle_gpus(&reports, &committed, &self.rig.engine)?;
        for _ in &committed.unused_snapshots {
            self.tally.count("effect", "snapshot deleted");
        }

        let mut effects = committed.effects;
        let crashes = !effects.is_empty()
            && self.strikes(self.rates.crash, "crash between commit and effects");
        if crashes {
            self.observer.has_lost_orders = true;
            effects.truncate(self.rng.usize(..effects.len()));
            self.crash();
        }
        for effect in effects {
            self.note(|rig| rig.describe(&effect));
            if matches!(effect, Effect::Start(_))
                && self.strikes(self.rates.doubled, "effect doubled")
            {
                self.rig.engine.apply(effect.clone());
            }
            self.rig.engine.apply(effect);
        }
        Ok(())
    }

    fn ask(&mut self, request: &Request) -> Check<Answer> {
        self.observer.sent(request);
        let answer = self.rig.request(request.clone());
        self.note(|_| {
            let request = match request {
                Request::Submit { spec, .. } => format!("submit {}", serde_json::json!(spec)),
                Request::Queues(specs) => format!("apply {}", serde_json::json!(specs)),
                Request::Resize(id, spec) => format!("resize {id} {}", serde_json::json!(spec)),
                other => format!("{other:?}"),
            };
            Some(match &answer {
                Ok(Some(id)) => format!("> {request} -> {id}"),
                Ok(None) => format!("> {request} -> ok"),
                Err(error) => format!("> {request} -> {error}"),
            })
        });
        if let (Request::Submit { spec, .. }, Err(refusal)) = (request, &answer)
            && refusal.message.contains("can never start")
        {
            self.tally.count("user", "submit what never fits");
            Observer::check_unfit(&self.observer.at_its_largest(None, spec), &self.rig.engine)?;
        }
        Ok(answer.map_or(Answer::Refused, Answer::Accepted))
    }

    /// Commits the step, unless a fault strikes; `None` if nobody may take its changes as stored.
    fn commit(&mut self) -> Option<Committed> {
        if self.strikes(self.rates.crash, "crash between decision and commit") {
            self.crash();
            return None;
        }
        let fault = [CommitFault::Fails, CommitFault::ReplyLost][self.rng.usize(..2)];
        let strikes = crate::random::chance(&mut self.rng, self.rates.commit);
        self.rig.controller().store().next_fault = strikes.then_some(fault);
        let committed = self.rig.commit();
        if committed.is_err() {
            self.observer.has_lost_orders |= fault == CommitFault::ReplyLost;
            self.strikes(100, fault.name());
            // The controller recovers in place, as it does in the server.
            let clock = self.rig.engine.clock();
            self.rig.controller().recover(clock).expect("a sound store");
            self.restart_at = Some(self.rig.engine.now);
        }
        committed.ok()
    }

    /// A commit that nobody saw succeed may have ended a job, which could then expire unseen.
    fn look_at_store(&mut self) -> Check {
        if self.rig.controller.is_some() { self.look() } else { Ok(()) }
    }

    fn acknowledge(&mut self, request: &Request, answer: Answer) -> Check {
        let Answer::Accepted(job) = answer else { return Ok(()) };
        self.observer.acknowledged(request);
        self.observer.check_acknowledged_resize(request)?;
        self.observer.check_acknowledged_change(request)?;
        let Some(id) = job else { return Ok(()) };
        if !self.observer.jobs.contains_key(&id) {
            return Err(format!("job {id} was acknowledged, and is not in the store"));
        }
        if self.observer.jobs.len() > self.submits as usize {
            return Err("a submit that was sent again made a second job".into());
        }
        Ok(())
    }

    /// Asks about every job, as a client might at any moment.
    pub(super) fn look(&mut self) -> Check {
        self.look_at(|_| true)
    }

    /// Like `look`, but passes over finished jobs that the commit left alone, which are slow to read.
    fn look_after(&mut self, committed: &Committed) -> Check {
        let mut changed = BTreeSet::from_iter(committed.removed.iter().copied());
        for change in &committed.changes {
            if let Change::Job(record) = change {
                changed.insert(record.id);
            }
        }
        self.look_at(|seen| !seen.state.is_final() || changed.contains(&seen.id))
    }

    /// Asks about the new jobs, and about those that `may_differ` from how they were last seen.
    fn look_at(&mut self, may_differ: impl Fn(&ganger_api::Job) -> bool) -> Check {
        let clock = self.rig.engine.clock();
        let seen = self.observer.jobs.values().filter_map(|job| job.seen.as_ref());
        let is_in_doubt = |job: &ganger_api::Job| self.observer.resizes.is_in_doubt(job.id);
        let mut ids: Vec<_> =
            seen.filter(|job| may_differ(job) || is_in_doubt(job)).map(|job| job.id).collect();
        let next = JobId(self.observer.jobs.keys().last().map_or(1, |last| last.0 + 1));
        for id in (next.0..).map(JobId) {
            let Ok(plan) = load::plan(&self.rig.store, id) else { break };
            self.observer.learn_of(id, Arc::new(plan.spec().clone()));
            ids.push(id);
        }
        for id in ids {
            if self.observer.resizes.is_in_doubt(id)
                && let Ok(plan) = load::plan(&self.rig.store, id)
            {
                self.observer.learn_size(id, plan.spec());
            }
            let job = self.rig.job(id);
            if brief(job.as_ref()) != brief(self.observer.jobs[&id].seen.as_ref()) {
                let state = job.as_ref().map_or("removed", |job| state_name(job.state));
                self.tally.count("job", state);
                let why =
                    job.as_ref().and_then(|job| job.why.message.as_deref()).unwrap_or_default();
                self.note(|_| Some(format!("job {id} is {state}: {why}")));
            }
            self.observer.check_job(id, job, clock)?;
        }
        Ok(())
    }

    /// Checks that finished jobs take no memory.
    fn check_memory(&mut self) -> Check {
        let seen = self.observer.jobs.values().filter_map(|job| job.seen.as_ref());
        let live = seen.filter(|job| !job.state.is_final()).count();
        match self.rig.controller().core().footprint().jobs {
            held if held == live => Ok(()),
            held => Err(format!("the core holds {held} jobs, and {live} are live")),
        }
    }

    fn count(&mut self, committed: &Committed) {
        for change in &committed.changes {
            if let Change::Amended(..) = change {
                self.tally.count("job", "amended");
            }
            let Change::Event(event) = change else { continue };
            self.tally.count("event", event.what.kind());
            match &event.what {
                EventKind::Ended(_, cause) => self.tally.count("job ended by", cause.code()),
                EventKind::AttemptFailed { failure, .. } => {
                    self.tally.count("attempt failed by", failure.fault.code())
                }
                _ => {}
            }
        }
        for node in self.rig.controller().core().nodes() {
            self.tally.count("steps with a node", node.state.as_str());
        }
        for effect in &committed.effects {
            match effect {
                Effect::Start(start) if start.allocation.0 != start.attempt.0 => {
                    self.tally.count("effect", "start ahead")
                }
                Effect::Start(_) => self.tally.count("effect", "start"),
                Effect::Stop(..) => self.tally.count("effect", "stop"),
                Effect::Withdraw(_) => self.tally.count("effect", "withdraw"),
                Effect::AskEviction(_) => self.tally.count("effect", "ask to evict"),
                Effect::Resized { .. } => self.tally.count("effect", "resize"),
                Effect::Release { .. } => self.tally.count("effect", "release"),
                Effect::SyncLog { .. } => self.tally.count("effect", "sync a log"),
                Effect::AskForNodes(unplaced) if !unplaced.is_empty() => {
                    self.tally.count("effect", "ask for nodes")
                }
                Effect::AskForNodes(_)
                | Effect::Forget(_)
                | Effect::ReadItems(_)
                | Effect::Resync => {}
            }
        }
    }
}
