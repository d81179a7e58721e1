//! The users and the engine that keep a subject busy.

use std::{collections::BTreeMap, mem, time::Duration};

use anyhow::{Result, ensure};
use fastrand::Rng;
use ganger_core::{AttemptId, Effect, Ending, Exit, NodeInfo, Report, Start, Time};
use ganger_spec::{Name, Span};

use crate::{
    subject::Subject,
    workload::{self, Workload},
};

/// The simulated time for which a replica runs, on average.
const MEAN_RUN: Span = Span::secs(600);
/// The shortest run is long enough that the core commits no starts ahead, so that every start is a
/// placement.
const SHORTEST_RUN: Span = Span::secs(1);
/// With churn, each node changes once in this long on average, which is 1% of them a minute.
const MEAN_NODE_CHANGE: Span = Span::secs(6000);
/// A backlog arrives over many steps, as it would at a server.
const JOBS_PER_STEP: usize = 1000;

/// Full nodes with a long backlog, in simulated time.
///
/// Running replicas end at random, a batch at a time, and the subject refills their room. New jobs
/// keep the backlog at its length. Only the time spent inside the subject counts.
pub struct Cluster<S> {
    subject: S,
    workload: Workload,
    rng: Rng,
    now: Time,
    /// The numbers of the nodes that are in the cluster, and that of the next to join.
    nodes: Vec<usize>,
    next_node: usize,
    /// When a node changes next, if there is churn.
    next_node_change: Option<Time>,
    node_changes: usize,
    /// How many replicas should be waiting, and how many are.
    backlog: usize,
    waiting: usize,
    submitted: u64,
    running: Vec<Running>,
    /// The reports for the subject's next step.
    reports: Vec<Report>,
    tally: Tally,
}

struct Running {
    attempt: AttemptId,
    node: Name,
    started: Time,
}

/// The placements that have been timed, and the time that the subject took for them.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub placements: usize,
    pub time: Duration,
}

impl Tally {
    pub fn micros_each(self) -> f64 {
        self.time.as_secs_f64() * 1e6 / self.placements as f64
    }

    pub fn per_second(self) -> f64 {
        self.placements as f64 / self.time.as_secs_f64()
    }
}

impl<S: Subject> Cluster<S> {
    /// Fills the nodes, and then lets `backlog` replicas wait. None of that is timed.
    pub fn full(subject: S, workload: Workload, nodes: usize, backlog: usize) -> Result<Self> {
        let mut cluster = Self {
            subject,
            workload,
            rng: Rng::with_seed(1),
            now: Time::default(),
            nodes: (0..nodes).collect(),
            next_node: nodes,
            next_node_change: None,
            node_changes: 0,
            backlog,
            waiting: 0,
            submitted: 0,
            running: Vec::new(),
            reports: (0..nodes).map(workload::node).map(Report::Node).collect(),
            tally: Tally::default(),
        };
        while cluster.waiting < backlog {
            cluster.turn(0)?;
        }
        cluster.tally = Tally::default();
        Ok(cluster)
    }

    /// Lets nodes join, leave and be relabelled from now on.
    pub fn begin_churn(&mut self) {
        self.next_node_change = Some(self.now);
    }

    /// Goes on until `placements` have been timed in all, with `batch` replicas ending at a time.
    pub fn run_until(&mut self, placements: usize, batch: usize) -> Result<()> {
        while self.tally.placements < placements {
            ensure!(!self.running.is_empty(), "the core starts nothing on an idle cluster");
            self.turn(batch)?;
        }
        Ok(())
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn jobs(&self) -> usize {
        self.subject.core().job_count()
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn node_changes(&self) -> usize {
        self.node_changes
    }

    /// Ends some replicas, tops up the backlog, and steps until there is nothing left to do.
    fn turn(&mut self, ends: usize) -> Result<()> {
        let ends = ends.min(self.running.len());
        let elapsed = MEAN_RUN.as_micros() * ends as u64 / self.running.len().max(1) as u64;
        self.now = self.now + Span::micros(elapsed).max(SHORTEST_RUN);
        for _ in 0..ends {
            let ended = self.running.swap_remove(self.rng.usize(..self.running.len()));
            self.report_end(&ended, Exit::Code(0));
        }
        while let Some(due) = self.next_node_change.filter(|due| *due <= self.now) {
            let gap = MEAN_NODE_CHANGE.as_micros() / self.nodes.len() as u64;
            self.next_node_change = Some(due + Span::micros(gap));
            self.change_a_node();
        }
        let mut jobs = Vec::new();
        while self.waiting < self.backlog && jobs.len() < JOBS_PER_STEP {
            jobs.push(self.workload.job(self.submitted, &mut self.rng));
            self.submitted += 1;
            self.waiting += self.workload.replicas_per_job() as usize;
        }
        loop {
            let reports = mem::take(&mut self.reports);
            let (effects, time) =
                self.subject.timed_step(self.now, reports, mem::take(&mut jobs))?;
            self.tally.time += time;
            for effect in effects {
                if let Effect::Start(start) = effect {
                    self.start(start);
                }
            }
            if self.subject.core().next_deadline().is_none_or(|due| due > self.now) {
                return Ok(());
            }
        }
    }

    fn start(&mut self, Start { attempt, node, .. }: Start) {
        let started = self.now;
        self.waiting -= 1;
        self.tally.placements += 1;
        self.running.push(Running { attempt, node, started });
        self.reports.push(Report::Running {
            attempt,
            started,
            ready: true,
            log_from: 0,
            address: None,
        });
    }

    fn report_end(&mut self, running: &Running, exit: Exit) {
        let ending = Ending { ready: true, ..Ending::bare(running.started, self.now, exit) };
        self.reports.push(Report::Ended(running.attempt, ending));
    }

    /// The three kinds of change take turns, so the cluster keeps its size.
    fn change_a_node(&mut self) {
        let chosen = self.rng.usize(..self.nodes.len());
        match self.node_changes % 3 {
            0 => self.add_node(),
            1 => self.remove_node(chosen),
            _ => self.relabel_node(chosen),
        }
        self.node_changes += 1;
    }

    fn add_node(&mut self) {
        self.nodes.push(self.next_node);
        self.reports.push(Report::Node(workload::node(self.next_node)));
        self.next_node += 1;
    }

    /// The node's attempts are lost with it, and their replicas wait again.
    fn remove_node(&mut self, position: usize) {
        let name = workload::node(self.nodes.swap_remove(position)).name;
        let lost: Vec<_> = self.running.extract_if(.., |running| running.node == name).collect();
        for running in &lost {
            self.report_end(running, Exit::Lost("its node has left".into()));
        }
        self.waiting += lost.len();
        self.reports.push(Report::NodeRemoved(name));
    }

    fn relabel_node(&mut self, position: usize) {
        let labels = BTreeMap::from([("image".into(), self.node_changes.to_string())]);
        let node = NodeInfo { labels, ..workload::node(self.nodes[position]) };
        self.reports.push(Report::Node(node));
    }
}
