//! What Slurm's commands say of one job.

use std::{collections::HashMap, num::NonZeroU32};

use ganger_api::{Attempt, JobBrief, JobState};
use ganger_linux::Account;
use ganger_spec::{Bytes, JobId, JobRef, Milli, Resources};
use jiff::{SignedDuration, Timestamp};

use super::state::{State, reason_for};
use crate::{
    job::{Element, Label, Labels, Origin},
    values::{Dependencies, Elapsed, Mebibytes, Signal, Status, TimeLimit, format_indexes, hosts},
};

/// A job, with its first replica.
#[derive(Debug, Clone)]
pub struct Record {
    pub job: Box<JobBrief>,
    pub state: State,
    pub element: Option<Element>,
}

impl Record {
    pub fn new(job: JobBrief) -> Self {
        Self { state: State::of(&job), element: job.labels.element(), job: job.into() }
    }

    pub fn id(&self) -> JobId {
        self.job.id
    }

    pub fn reference(&self) -> JobRef {
        self.job.id.into()
    }

    /// The id of the job's array, or else its own.
    pub fn array(&self) -> JobId {
        self.element.map_or(self.id(), |element| element.array(self.id()))
    }

    pub fn index(&self) -> Option<u32> {
        self.element.map(|element| element.index)
    }

    /// `12`, or `12_3` for an element.
    pub fn full_id(&self) -> String {
        match self.index() {
            Some(index) => format!("{}_{index}", self.array()),
            None => self.id().to_string(),
        }
    }

    pub fn label(&self, label: Label) -> Option<&str> {
        self.job.labels.text(label)
    }

    pub fn is_batch(&self) -> bool {
        self.job.labels.origin() == Some(Origin::Sbatch)
    }

    pub fn name(&self) -> &str {
        self.label(Label::Name).unwrap_or(self.job.name.as_str())
    }

    pub fn user(&self) -> &str {
        self.job.owner.as_str()
    }

    /// `None` if the owner is no account of this machine.
    pub fn uid(&self) -> Option<String> {
        Some(Account::named(self.user()).ok()?.uid().to_string())
    }

    pub fn gid(&self) -> Option<String> {
        Some(Account::named(self.user()).ok()?.gid.as_raw().to_string())
    }

    pub fn group(&self) -> Option<String> {
        Account::named(self.user()).ok()?.group_names().into_iter().next()
    }

    pub fn partition(&self) -> &str {
        self.job.queue.as_str()
    }

    /// A job is also in the partition that it asked for, or its submitter would lose sight of it.
    pub fn is_in_partition(&self, name: &str) -> bool {
        let mut asked = self.label(Label::Partition).unwrap_or_default().split(',');
        name == self.partition() || asked.any(|asked| asked == name)
    }

    pub fn throttle(&self) -> Option<NonZeroU32> {
        self.job.labels.parsed(Label::Throttle)
    }

    pub fn is_held(&self) -> bool {
        self.job.state == JobState::Suspended
    }

    /// Whether it is being stopped for its time limit.
    pub fn is_timing_out(&self) -> bool {
        self.state == State::Completing && self.job.reason.as_deref() == Some("timeout")
    }

    pub fn reason(&self) -> &str {
        match self.job.reason.as_deref() {
            _ if matches!(self.state, State::Running | State::Completing) => "None",
            None => "None",
            Some("concurrency") if self.throttle().is_some() => "JobArrayTaskLimit",
            Some(code) => reason_for(code).unwrap_or(code),
        }
    }

    /// What the job was told to wait for, until that is over.
    pub fn dependency(&self) -> Option<String> {
        let text = self.label(Label::Dependency)?;
        let may_wait = self.state == State::Pending
            && matches!(self.reason(), "Dependency" | "JobHeldUser" | "BeginTime");
        // A list that was too long for its label may end in the middle of a word.
        may_wait.then(|| Dependencies::parse(text).map_or(text.into(), |all| format!("{all:#}")))
    }

    fn count(&self, label: Label) -> u32 {
        self.job.labels.parsed(label).unwrap_or(1)
    }

    pub fn nodes(&self) -> u32 {
        self.count(Label::Nodes)
    }

    pub fn tasks(&self) -> u32 {
        self.count(Label::Tasks)
    }

    pub fn cpus_per_task(&self) -> u32 {
        self.count(Label::CpusPerTask)
    }

    /// What the job reserves. One of Ganger's own may have several replicas running.
    fn reserved(&self, each: f64) -> f64 {
        each * f64::from(self.job.running.max(1))
    }

    pub fn cpus(&self) -> u64 {
        self.reserved(self.job.cpu).ceil() as u64
    }

    pub fn gpus(&self) -> u64 {
        self.reserved(self.job.gpu).ceil() as u64
    }

    pub fn memory(&self) -> Mebibytes {
        Bytes(self.reserved(self.job.memory_bytes as f64) as u64).into()
    }

    pub fn resources(&self) -> Resources {
        Resources {
            cpu: Some(Milli::whole(self.cpus())),
            memory: Some(self.memory().bytes()),
            gpu: Some(Milli::whole(self.gpus())),
            ..Resources::default()
        }
    }

    pub fn memory_per_cpu(&self) -> Option<Mebibytes> {
        self.label(Label::MemoryPerCpu).and_then(Mebibytes::parse)
    }

    /// The job's resources, in the form of Slurm's trackable ones.
    pub fn tres(&self) -> String {
        let (cpus, memory, nodes) = (self.cpus(), self.memory(), self.nodes());
        let memory = if memory.0 > 0 { format!(",mem={memory}") } else { String::new() };
        let gpus =
            if self.gpus() > 0 { format!(",gres/gpu={}", self.gpus()) } else { String::new() };
        format!("cpu={cpus}{memory},node={nodes},billing={cpus}{gpus}")
    }

    pub fn time_limit(&self) -> TimeLimit {
        TimeLimit::of_timeout(self.job.timeout)
    }

    pub fn folder(&self) -> Option<&str> {
        self.job.folder.as_deref()
    }

    /// The attempt that runs, or that was the last.
    pub fn attempt(&self) -> Option<&Attempt> {
        self.job.latest.as_deref().filter(|_| self.state != State::Pending)
    }

    pub fn restarts(&self) -> u32 {
        let attempts = self.job.attempts;
        if self.state == State::Pending { attempts } else { attempts.saturating_sub(1) }
    }

    pub fn started(&self) -> Option<Timestamp> {
        match self.job.labels.origin() {
            _ if self.state == State::Pending => None,
            Some(_) => self.attempt()?.started_at.or(self.job.started_at),
            None => self.job.started_at,
        }
    }

    /// When the job started, or else when it may.
    pub fn start_or_begin(&self) -> Option<Timestamp> {
        self.started().or_else(|| self.job.labels.parsed(Label::Begin))
    }

    /// When the job ended, or else when it will reach its limit.
    pub fn end_or_limit(&self) -> Option<Timestamp> {
        self.job.ended_at.or_else(|| {
            let limit =
                SignedDuration::from_micros(self.time_limit().timeout()?.as_micros() as i64);
            self.started()?.checked_add(limit).ok()
        })
    }

    pub fn elapsed(&self) -> Elapsed {
        Elapsed::between(self.started(), self.job.ended_at)
    }

    /// The names of its nodes, once it has had any.
    pub fn node_list(&self) -> Option<String> {
        self.started().map(|_| hosts::list(0..self.nodes()))
    }

    /// How its script ended. That counts as a success until it has.
    pub fn status(&self) -> Status {
        match self.attempt() {
            Some(Attempt { signal: Some(signal), .. }) => Status::Killed(Signal((*signal).into())),
            Some(Attempt { exit_code: Some(code), .. }) => Status::Exited(*code),
            _ => Status::SUCCESS,
        }
    }
}

/// One line of a listing: a job, or the elements of an array that wait for the same thing.
#[derive(Debug, Clone)]
pub struct Row {
    /// The job, or the last of the elements.
    pub record: Record,
    /// The indexes of the elements, in rising order. Empty unless the row stands for such a group.
    pub indexes: Vec<u32>,
    pub throttle: Option<NonZeroU32>,
}

impl Row {
    /// `12`, `12_3` or `12_[4-9%2]`.
    pub fn id(&self) -> String {
        match self.index_text() {
            Some(text) if !self.indexes.is_empty() => format!("{}_[{text}]", self.record.array()),
            _ => self.record.full_id(),
        }
    }

    pub fn index_text(&self) -> Option<String> {
        if self.indexes.is_empty() {
            return self.record.index().map(|index| index.to_string());
        }
        let throttle = self.throttle.map(|limit| format!("%{limit}")).unwrap_or_default();
        Some(format_indexes(&self.indexes) + &throttle)
    }
}

/// The rows for records that are in the order of their ids. Unless `expands`, elements that have
/// yet to start share rows.
pub fn rows(records: Vec<Record>, expands: bool) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::with_capacity(records.len());
    let mut groups = HashMap::new();
    for record in records {
        let waits = record.state == State::Pending && record.restarts() == 0;
        let Some(index) = record.index().filter(|_| waits && !expands) else {
            rows.push(Row { record, indexes: Vec::new(), throttle: None });
            continue;
        };
        let position = *groups.entry((record.array(), record.is_held())).or_insert(rows.len());
        match rows.get_mut(position) {
            Some(row) => {
                row.indexes.push(index);
                row.record = record;
            }
            None => rows.push(Row { throttle: record.throttle(), record, indexes: vec![index] }),
        }
    }
    rows
}
