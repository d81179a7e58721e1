//! The first part of a run: users act and machines fail at random moments.

use ganger_core::{Command, Exit, NodeCommand, Part};
use ganger_spec::{JobId, TaskIx};

use super::Chaos;
use crate::{
    Scale,
    failure::Check,
    random::{chance, span},
    rig::Request,
    workload,
};

impl Chaos {
    pub(super) fn storm(&mut self) -> Check {
        self.tally.count("scale", self.scale.name());
        for _ in 0..self.rng.usize(self.scale.nodes()) {
            self.add_node();
        }
        if self.is_orchestrated {
            self.rig.engine.offer_nodes();
        }
        let factor = self.scale.factor();
        self.observer.queues = workload::queues(&mut self.rng, factor);
        if let Some(rng) = &mut self.mending {
            workload::add_job_limits(rng, &mut self.observer.queues);
        }
        self.limit_idle_gpus();
        self.requests.push(Request::Queues(self.observer.queues.clone()));
        let fewest_rounds = if self.scale == Scale::Small { 5 } else { 20 };
        for _ in 0..self.rng.u32(fewest_rounds..30) {
            for _ in 0..factor {
                let has_room = self.submits < self.scale.most_jobs();
                if self.submits == 0 || (has_room && chance(&mut self.rng, 35)) {
                    self.submit();
                }
            }
            for _ in 0..factor.isqrt() {
                self.make_request()?;
                self.trouble_nodes();
            }
            self.trouble_machines();
            self.sample_gpus();
            let longest = [5, 100, 5000, 5000, 40_000][self.rng.usize(..5)];
            let end = self.rig.engine.now + span(&mut self.rng, longest);
            self.run_until(end)?;
        }
        Ok(())
    }

    fn add_node(&mut self) {
        let mut node = workload::node(&mut self.rng, self.rig.engine.nodes.len());
        node.shared = self.is_orchestrated.then(|| workload::sharing(&mut self.rng));
        self.note(|_| Some(format!("node {}", serde_json::json!(node))));
        self.rig.engine.add_node(node);
    }

    /// May have a user or an operator act. The observer needs a step to itself for each such request.
    fn make_request(&mut self) -> Check {
        if self.scale != Scale::Small && !self.requests.is_empty() {
            self.run_until(self.rig.engine.now)?;
        }
        if self.is_elastic && self.requests.is_empty() && chance(&mut self.rng, 50) {
            self.resize_a_job();
        }
        if self.requests.is_empty() {
            self.mend_a_job();
        }
        if chance(&mut self.rng, self.rates.user_action) {
            self.act_on_a_job();
        }
        if chance(&mut self.rng, self.rates.user_action / 3) && self.requests.is_empty() {
            self.administer();
        }
        Ok(())
    }

    fn known_jobs(&self) -> Vec<JobId> {
        self.observer.jobs.iter().filter(|(_, job)| job.seen.is_some()).map(|(id, _)| *id).collect()
    }

    fn submit(&mut self) {
        let earlier = self.known_jobs();
        let mut spec = Box::new(workload::job(&mut self.rng, &earlier));
        if self.is_elastic {
            workload::make_elastic(&mut self.rng, &mut spec);
        }
        if let Some(rng) = &mut self.mending {
            workload::add_memory_growth(rng, &mut spec);
        }
        if chance(&mut self.rng, 30) {
            spec.labels.insert("owner".into(), "other".into());
        }
        self.submits += 1;
        if self.is_orchestrated {
            workload::add_orchestrators_rules(&mut spec, self.submits);
        }
        self.requests.push(Request::Submit { spec, key: Some(self.submits.to_string()) });
    }

    fn resize_a_job(&mut self) {
        let mut jobs = self.known_jobs();
        jobs.retain(|id| {
            let job = &self.observer.jobs[id];
            job.spec.is_resizable() && job.seen.as_ref().is_some_and(|seen| !seen.state.is_final())
        });
        if let Some(id) = self.rng.choice(jobs)
            && let Some(spec) = workload::resized(&mut self.rng, &self.observer.jobs[&id].spec)
        {
            self.tally.count("user", "resize");
            self.requests.push(Request::Resize(id, Box::new(spec)));
        }
    }

    fn mend_a_job(&mut self) {
        let jobs = self.known_jobs();
        if let Some(rng) = &mut self.mending
            && let Some(id) = rng.choice(jobs)
            && chance(rng, 60)
        {
            let job = &self.observer.jobs[&id];
            let has_ended = job.seen.as_ref().is_some_and(|seen| seen.state.is_final());
            let (action, request) = workload::mending(rng, id, &job.spec, has_ended);
            self.tally.count("user", action);
            self.requests.push(request);
        }
    }

    /// Has a user act on a job, whatever state it is in.
    fn act_on_a_job(&mut self) {
        let jobs = self.known_jobs();
        let Some(id) = self.rng.choice(jobs) else { return };
        if !self.requests.is_empty() {
            return;
        }
        let tasks = &self.observer.jobs[&id].spec.tasks;
        let position = self.rng.usize(..tasks.len());
        let (name, task) = tasks.get_index(position).expect("a task of the job");
        let replicas = task.replica_count() as u32;
        let index = (self.rng.bool() && replicas > 0).then(|| self.rng.u32(..replicas));
        let force = chance(&mut self.rng, 25);
        let part = Part { task: TaskIx(position as u32), index };
        let (action, request) = match self.rng.u32(..17) {
            14.. => {
                let rng = &mut self.rng;
                // The observer holds a job to the parallelism that it was submitted with.
                let parallelism = match rng.u32(..=task.parallelism.unwrap_or(3)).try_into() {
                    Ok(most) if rng.bool() => Some(most),
                    _ => None,
                };
                let longest = if rng.bool() { 2000 } else { 60_000 };
                let timeout = chance(rng, 50).then(|| span(rng, longest));
                let is_for_task = parallelism.is_some() || (timeout.is_some() && chance(rng, 70));
                let update = ganger_api::JobUpdate {
                    priority: None,
                    timeout,
                    parallelism,
                    task: is_for_task.then(|| name.clone()),
                    queue: match rng.choice(&self.observer.queues) {
                        Some(queue) if rng.bool() => Some(queue.name.clone()),
                        _ => None,
                    },
                    ..Default::default()
                };
                ("update", Request::Update(id, update))
            }
            12 | 13 => {
                ("set priority", Request::Command(id, Command::SetPriority(self.rng.i32(-1..4))))
            }
            0 => ("cancel", Request::Command(id, Command::Cancel { part: None, force })),
            1 | 2 => {
                ("cancel a part", Request::Command(id, Command::Cancel { part: Some(part), force }))
            }
            3 | 4 => ("suspend", Request::Command(id, Command::Suspend)),
            5..=7 => ("resume", Request::Command(id, Command::Resume)),
            8 | 9 => ("retry", Request::Retry(id, ganger_api::Retry::default())),
            10 => (
                "retry a part",
                Request::Retry(id, ganger_api::Part { task: Some(name.clone()), index }.into()),
            ),
            _ => ("remove", Request::Remove(id)),
        };
        self.tally.count("user", action);
        self.requests.push(request);
    }

    fn administer(&mut self) {
        let node = self.rng.choice(self.rig.engine.nodes.keys()).expect("a node").clone();
        let (action, request) = match self.rng.u8(..6) {
            0 => ("cordon", Request::Node(node, NodeCommand::Cordon)),
            1 => (
                "drain",
                Request::Node(node, NodeCommand::Drain { within: span(&mut self.rng, 3000) }),
            ),
            2 | 3 => ("uncordon", Request::Node(node, NodeCommand::Uncordon)),
            _ => {
                let mut queue = self.rng.choice(&self.observer.queues).expect("a queue").clone();
                queue.paused = self.rng.bool();
                queue.closed = chance(&mut self.rng, 15);
                (
                    if queue.paused { "pause a queue" } else { "resume a queue" },
                    Request::Queues(vec![queue]),
                )
            }
        };
        self.tally.count("user", action);
        self.requests.push(request);
    }

    fn trouble_nodes(&mut self) {
        let name = &self.rng.choice(self.rig.engine.nodes.keys()).expect("a node").clone();
        let rate = self.rates.node;
        if self.rig.engine.nodes[name].cut_off_since.is_some() {
            if self.strikes(50, "node returned") {
                self.rig.engine.reconnect(name);
            }
        } else if self.strikes(rate, "node cut off") {
            self.observer.a_node_fell_silent = true;
            self.rig.engine.cut_off(name);
        } else if self.strikes(rate / 2, "node lost power") {
            self.observer.a_node_fell_silent = true;
            self.rig.engine.cut_power(name);
        }
        if self.strikes(rate / 3, "outside use of a GPU began or ended") {
            self.rig.engine.toggle_outside_use(name);
        }
        let churn = if self.is_orchestrated { self.rates.churn } else { 0 };
        if self.strikes(churn, "node joined") {
            self.add_node();
        }
        if self.strikes(churn, "node relabelled") {
            self.observer.relabelled.insert(name.clone());
            self.rig.engine.set_label(name, workload::ZONE, self.rng.u8(..2).to_string());
        } else if self.strikes(churn, "node left") {
            self.observer.a_node_fell_silent = true;
            self.rig.engine.remove_node(name);
        }
    }

    fn trouble_machines(&mut self) {
        self.rig.engine.budget.allowed = self.rng.usize(..4);
        self.rig.engine.budget.is_about_to_close = chance(&mut self.rng, 20);
        if self.strikes(self.rates.disk, "disk hung") {
            self.rig.engine.hang_disk();
        } else if self.strikes(self.rates.disk / 4, "disk failed") {
            self.rig.engine.wake_disk(Err("input/output error".into()));
        } else {
            self.rig.engine.wake_disk(Ok(()));
        }
        if self.strikes(self.rates.shortage, "starts held up") {
            self.rig.engine.begin_shortage();
        } else {
            self.rig.engine.end_shortage();
        }
        let running: Vec<_> = self.rig.engine.running().map(|(attempt, _)| attempt).collect();
        if let Some(attempt) = self.rng.choice(running)
            && self.strikes(self.rates.keeper, "keeper killed")
        {
            self.rig.engine.end(attempt, Exit::Lost("its keeper died".into()));
        }
        for (direction, fault) in [(1, "clock jumped forward"), (-1, "clock jumped back")] {
            if self.strikes(self.rates.clock, fault) {
                let size = span(&mut self.rng, 3_600_000).as_micros() as i64;
                self.rig.engine.jump_clock(direction * size);
            }
        }
    }
}
