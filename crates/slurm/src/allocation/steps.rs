//! A job's steps: those that run, and those that wait for room.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    ledger::Ledger,
    protocol::{Demand, Grant},
    spool::{Spool, StepRecord},
};
use crate::{job::Layout, values::Status};

/// One connection to the supervisor. Later ones have higher numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caller(pub u64);

pub struct Steps {
    ledger: Ledger,
    spool: Spool,
    waiting: BTreeMap<Caller, Demand>,
    running: BTreeMap<Caller, StepRecord>,
}

pub enum Admission {
    Granted(Grant),
    Queued,
    /// The job does not have what the step asks for.
    Impossible,
}

impl Steps {
    pub fn new(layout: Layout, spool: Spool) -> Self {
        Self {
            ledger: Ledger::new(layout),
            spool,
            waiting: BTreeMap::new(),
            running: BTreeMap::new(),
        }
    }

    pub fn admit(&mut self, caller: Caller, demand: Demand) -> Admission {
        if let Some(grant) = self.start(caller, &demand) {
            Admission::Granted(grant)
        } else if self.ledger.could_ever_grant(&demand) {
            self.waiting.insert(caller, demand);
            Admission::Queued
        } else {
            Admission::Impossible
        }
    }

    /// Ends the caller's step, if it has one. Returns the steps that start in its place.
    pub fn end(&mut self, caller: Caller, status: Status) -> Vec<(Caller, Grant)> {
        self.waiting.remove(&caller);
        let Some(mut record) = self.running.remove(&caller) else { return Vec::new() };
        record.ended = Some((Timestamp::now(), status));
        self.spool.record(&record);
        self.ledger.release(record.step);

        let mut started = Vec::new();
        let mut waiting = std::mem::take(&mut self.waiting);
        // Steps that wait are mostly alike, and if one does not fit, neither do the next.
        let mut unfit = None;
        for (caller, demand) in &waiting {
            if unfit != Some(demand) {
                match self.start(*caller, demand) {
                    Some(grant) => started.push((*caller, grant)),
                    None => unfit = Some(demand),
                }
            }
        }
        for (caller, _) in &started {
            waiting.remove(caller);
        }
        self.waiting = waiting;
        started
    }

    /// Gives up the steps that wait, and returns their callers.
    pub fn dismiss_waiting(&mut self) -> Vec<Caller> {
        std::mem::take(&mut self.waiting).into_keys().collect()
    }

    /// The number of each step that runs, with its caller.
    pub fn running(&self) -> impl Iterator<Item = (Caller, u32)> {
        self.running.iter().map(|(caller, record)| (*caller, record.step))
    }

    fn start(&mut self, caller: Caller, demand: &Demand) -> Option<Grant> {
        let grant = self.ledger.grant(demand)?;
        let record = StepRecord {
            step: grant.step,
            name: demand.name.clone(),
            tasks: grant.places.iter().map(|place| place.tasks).sum(),
            cpus: grant.places.iter().map(|place| place.cpus).sum(),
            nodes: grant.places.iter().map(|place| place.node).collect(),
            started: Timestamp::now(),
            ended: None,
        };
        self.spool.record(&record);
        self.running.insert(caller, record);
        Some(grant)
    }
}
