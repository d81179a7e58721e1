//! One seeded run in which jobs compete and nodes come and go, but nothing fails. Everyone then
//! knows the same, so a reference can say whose turn it is.

mod line;
mod model;
mod reference;
mod workload;

use std::{fmt, mem::take};

use fastrand::Rng;
use ganger_core::{Command, Effect, NodeCommand, Time};
use ganger_spec::Span;

use self::{
    model::{NodeIx, NodeState},
    reference::{Placed, Reference},
    workload::{LONGEST_SECS, Mix, node_name},
};
use crate::{
    Failure, Tally,
    engine::{Engine, Fact},
    failure::{Check, guarded, stamped},
    random::chance,
    rig::{EPOCH, Label, Request, Rig},
    scale::Scale,
};

/// One seeded run: the rig, and the reference that is told of all that the rig is.
struct Contest {
    rng: Rng,
    rig: Rig,
    reference: Reference,
    mix: Mix,
    /// What has happened, in words. It is recorded only when a seed that failed is run again.
    history: Option<Vec<String>>,
}

/// Runs one seed, and judges the order of its starts. The same seed always does the same.
pub fn simulate_order(seed: u64) -> Result<Tally, Failure> {
    let attempt = |history| {
        let mut rng = Rng::with_seed(seed);
        let mut processes = rng.fork();
        let engine = Engine::new(EPOCH, move |start| workload::behaviour(&mut processes, start));
        let mix = Mix::new(&mut rng);
        let mut contest =
            Contest { rng, rig: Rig::new(engine), reference: Reference::default(), mix, history };
        match guarded(|| contest.run(Scale::of(seed))) {
            Ok(()) => Ok(contest.reference.tally),
            Err(complaint) => {
                Err(Failure { seed, complaint, history: contest.history.unwrap_or_default() })
            }
        }
    };
    attempt(None).map_err(|_| attempt(Some(Vec::new())).expect_err("a seed replays exactly"))
}

impl Contest {
    fn run(&mut self, scale: Scale) -> Check {
        self.reference.model.now = EPOCH;
        self.reference.tally.count("scale", scale.name());
        let nodes = self.rng.usize(scale.nodes());
        for _ in 0..nodes {
            self.add_node();
        }
        let queues = workload::queues(&mut self.rng, nodes);
        self.note(format_args!("> apply {queues:?}"));
        let specs = queues.iter().enumerate().map(|(at, queue)| workload::queue_spec(at, queue));
        self.request(Request::Queues(specs.collect()))?;
        self.reference.model.queues = queues;
        self.settle()?;

        // Bursts grow with the cluster, or a large one would never be full.
        let jobs = 3 * scale.most_jobs() as usize;
        while self.reference.model.jobs.len() < jobs {
            match self.rng.u8(..10) {
                0 => self.set_priority()?,
                1..=3 => self.change_nodes()?,
                _ => {
                    let left = jobs - self.reference.model.jobs.len();
                    for _ in 0..self.rng.usize(1..=3 * nodes).min(left) {
                        self.submit()?;
                    }
                }
            }
            self.settle()?;
            let pause = Span::secs(self.rng.u64(..LONGEST_SECS / 6));
            self.run_until(self.rig.engine.now + pause)?;
        }
        while let Some(next) = self.rig.engine.next_event() {
            self.run_until(next)?;
        }
        Ok(())
    }

    fn note(&mut self, line: fmt::Arguments) {
        if let Some(history) = &mut self.history {
            history.push(stamped(self.rig.engine.now, line));
        }
    }

    fn request(&mut self, request: Request) -> Check {
        self.rig.request(request).map(drop).map_err(|error| format!("a refusal: {error}"))
    }

    fn submit(&mut self) -> Check {
        let model = &mut self.reference.model;
        let job = self.mix.job(&mut self.rng, &model.queues, model.now);
        let spec = Box::new(workload::job_spec(model.jobs.len(), &job));
        let Ok(Some(id)) = self.rig.request(Request::Submit { spec, key: None }) else {
            return Err(format!("{job:?} was refused"));
        };
        model.jobs.insert(id, job.clone());
        self.note(format_args!("> submit {job:?} -> {id}"));
        Ok(())
    }

    fn set_priority(&mut self) -> Check {
        let jobs = self.reference.model.jobs.iter_mut();
        let waiting: Vec<_> = jobs.filter(|(_, job)| job.waiting > 0).collect();
        let Some((&id, job)) = self.rng.choice(waiting) else { return Ok(()) };
        let priority = self.mix.priority(&mut self.rng);
        job.priority = priority;
        self.note(format_args!("> priority {id} {priority}"));
        self.request(Request::Command(id, Command::SetPriority(priority)))
    }

    fn add_node(&mut self) {
        let nodes = &mut self.reference.model.nodes;
        nodes.push(workload::node(&mut self.rng));
        let position = nodes.len() - 1;
        self.report_node(position);
    }

    fn report_node(&mut self, position: NodeIx) {
        let node = self.reference.model.nodes[position];
        self.note(format_args!("node {{n{position}: {node:?}}}"));
        self.rig.engine.add_node(workload::node_info(position, &node));
    }

    fn change_nodes(&mut self) -> Check {
        for _ in 0..self.reference.model.nodes.len().div_ceil(20) {
            let change = self.change_node()?;
            self.reference.tally.count("node", change);
        }
        Ok(())
    }

    /// Returns what it did.
    fn change_node(&mut self) -> Check<&'static str> {
        let model = &mut self.reference.model;
        let position = self.rng.usize(..model.nodes.len());
        let name = node_name(position);
        let is_idle = model.running.values().all(|attempt| attempt.node != position);
        let node = &mut model.nodes[position];
        if node.state == NodeState::Removed || chance(&mut self.rng, 20) {
            self.add_node();
            Ok("joined")
        } else if node.state == NodeState::Cordoned {
            node.state = NodeState::Ready;
            self.note(format_args!("> uncordon {name}"));
            self.request(Request::Node(name, NodeCommand::Uncordon)).map(|()| "uncordoned")
        } else if is_idle && self.rng.bool() {
            node.state = NodeState::Removed;
            self.note(format_args!("{name} leaves"));
            self.rig.engine.remove_node(&name);
            Ok("left")
        } else if chance(&mut self.rng, 70) {
            node.zone = 1 - node.zone;
            self.report_node(position);
            Ok("relabelled")
        } else {
            node.state = NodeState::Cordoned;
            self.note(format_args!("> cordon {name}"));
            self.deliver_reports();
            self.request(Request::Node(name, NodeCommand::Cordon)).map(|()| "cordoned")
        }
    }

    fn run_until(&mut self, end: Time) -> Check {
        while let Some(next) = self.rig.engine.next_event().filter(|next| *next <= end) {
            self.advance_to(next);
            self.settle()?;
        }
        self.advance_to(end);
        Ok(())
    }

    fn advance_to(&mut self, time: Time) {
        self.rig.engine.advance_to(time);
        self.reference.model.now = time;
        for fact in take(&mut self.rig.engine.facts) {
            if let Fact::Gone { attempt, .. } = fact {
                let start = self.rig.engine.held[&attempt].start.clone();
                self.note(format_args!("  {} ended", Label(&start)));
                self.reference.end(attempt);
            }
        }
    }

    fn deliver_reports(&mut self) {
        let now = self.rig.engine.now;
        for report in take(&mut self.rig.engine.reports) {
            self.rig.controller().report(now, report);
        }
    }

    /// Has the controller take steps until it orders nothing more.
    fn settle(&mut self) -> Check {
        loop {
            self.deliver_reports();
            let effects = self.rig.commit().expect("a sound store").effects;
            if effects.is_empty() {
                return self.reference.check_idle();
            }
            let mut starts = Vec::new();
            for effect in effects {
                // A gang's starts are sent again once it is bound.
                if let Effect::Start(start) = &effect
                    && !self.rig.engine.held.contains_key(&start.attempt)
                {
                    self.note(format_args!("start {} on {}", Label(start), start.node));
                    let node = start.node.as_str()[1..].parse().expect("a name from `node_name`");
                    starts.push(Placed { attempt: start.attempt, job: start.job, node });
                }
                self.rig.engine.apply(effect);
            }
            self.reference.check_starts(&starts)?;
        }
    }
}
