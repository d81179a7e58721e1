//! What the controller reads and writes, counted on a store that can be made to crash.

mod awaiting;
mod environments;
mod kubernetes;
mod listing;
mod migration;
mod packing;
mod repair;
mod snapshots;
mod usage;

use std::{cell::Cell, sync::Arc};

use ganger_core::{Effect, Ending, Exit, NodeInfo, Plan, Report, Start, Submission, Time};
use ganger_spec::{Bytes, Env, JobId, JobSpec, Milli, Name};
use ganger_store::{Batch, Entry, MemoryStore, Op, Order, Read, Revision, Store, StoreError};
use serde_json::{Value, json};

use crate::{Accepted, Controller, load, plan_rerun};

const NOW: Time = Time(1_000_000);

fn ann() -> Name {
    Name::resembling("ann")
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Crash {
    BeforeStoring,
    AfterStoring,
}

/// A store that counts what is read and written, and can fail one commit.
#[derive(Default)]
struct Watched<S> {
    inner: S,
    records_read: Cell<usize>,
    bytes_written: usize,
    commits: usize,
    /// How many commits succeed before the crash, and at which point of the next one it comes.
    crash: Option<(usize, Crash)>,
}

impl<S> Watched<S> {
    fn new(inner: S) -> Self {
        Self { inner, records_read: Cell::new(0), bytes_written: 0, commits: 0, crash: None }
    }
}

impl<S: Read> Read for Watched<S> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.records_read.update(|read| read + 1);
        self.inner.get(key)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let entries = self.inner.scan(from, to, order, limit)?;
        self.records_read.update(|read| read + entries.len());
        Ok(entries)
    }
}

impl<S: Store> Store for Watched<S> {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.inner.revision()
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        if let Some((_, crash)) = self.crash.take_if(|(passing, _)| *passing == self.commits) {
            if crash == Crash::AfterStoring {
                self.inner.commit(batch)?;
            }
            return Err(StoreError::Unavailable("a crash".into()));
        }
        self.commits += 1;
        for op in &batch.ops {
            self.bytes_written += match op {
                Op::Put { key, value } => key.len() + value.len(),
                Op::Delete { key } => key.len(),
            };
        }
        self.inner.commit(batch)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
}

/// A controller with one large node, on which attempts run until they are told to end.
struct Rig {
    controller: Controller<Watched<MemoryStore>>,
    running: Vec<Start>,
}

impl Rig {
    fn new() -> Self {
        Self::on(MemoryStore::default())
    }

    fn on(store: MemoryStore) -> Self {
        let mut controller = Controller::open(Watched::new(store), NOW).unwrap();
        let node = NodeInfo {
            name: Name::resembling("node"),
            incarnation: Default::default(),
            cpu: Milli::whole(10_000),
            memory: Bytes(1 << 40),
            gpus: Vec::new(),
            busy_gpus: Vec::new(),
            named: Default::default(),
            labels: Default::default(),
            shared: None,
        };
        controller.report(NOW, Report::Node(node));
        Self { controller, running: Vec::new() }
    }

    fn store(&self) -> &Watched<MemoryStore> {
        &self.controller.store
    }

    fn restart(&mut self) {
        self.controller = Self::on(self.store().inner.clone()).controller;
    }

    /// `fields` are those of a job, besides its one task.
    fn submit(&mut self, fields: Value, captured: Env) -> JobId {
        let mut spec = json!({"name": "job", "tasks": {"main": {"run": "true"}}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let spec: JobSpec = serde_json::from_value(spec).unwrap();
        let submission = Submission { captured: captured.into(), ..Submission::bare(spec) };
        let plans = vec![Arc::new(Plan::new(submission))];
        let request = Accepted { plans, owner: ann(), namespace: ann(), key: None };
        self.controller.submit(NOW, request).unwrap()[0]
    }

    /// Commits until nothing is left to do at once.
    fn settle(&mut self) {
        loop {
            let effects = self.controller.commit(NOW, |_| false).unwrap().effects;
            let is_quiet = effects.is_empty();
            for effect in effects {
                match effect {
                    Effect::Start(start) => self.running.push(start),
                    Effect::SyncLog { job, run } => {
                        self.controller
                            .report(NOW, Report::LogSynced { job, run, outcome: Ok(()) });
                    }
                    _ => {}
                }
            }
            if is_quiet && self.controller.next_deadline().is_none_or(|deadline| deadline > NOW) {
                return;
            }
        }
    }

    /// Ends the job's attempt, without a commit.
    fn exit(&mut self, job: JobId, code: u8) {
        let at = self.running.iter().position(|start| start.job == job).expect("a job that runs");
        let ending = Ending::bare(NOW, NOW, Exit::Code(code));
        self.controller.report(NOW, Report::Ended(self.running.remove(at).attempt, ending));
    }

    fn record(&self, job: JobId) -> ganger_core::JobRecord {
        load::record(self.store(), job).unwrap().unwrap()
    }

    fn retry(&mut self, job: JobId) {
        let rerun =
            plan_rerun(self.store(), self.record(job), &Default::default(), &crate::AsWritten)
                .unwrap();
        self.controller.retry(NOW, rerun, None).unwrap();
        self.settle();
    }

    fn remove(&mut self, job: JobId) {
        self.controller.remove(&self.record(job)).unwrap();
        self.settle();
    }

    fn bytes_stored(&self) -> usize {
        self.store().inner.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    fn stores(&self, text: &str) -> bool {
        self.store().inner.iter().any(|(_, value)| String::from_utf8_lossy(value).contains(text))
    }
}
