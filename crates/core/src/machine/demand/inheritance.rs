//! Priority inheritance: work that a job waits for is as urgent as that job.
//!
//! A job lends its priority only within its own queue. Priorities of different queues are never
//! compared, and a loan from a lenient queue would get round a strict one's `max_priority`.

use std::collections::BTreeSet;

use ganger_spec::{JobId, Name};

use crate::{
    Core, Job,
    invariant::{Checked, same},
};

/// The priority that a waiting job lends, and the queue in which that counts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Loan {
    queue: Name,
    priority: i32,
}

/// Every loan, between its borrower and its lender, so that a job's highest is found at the same
/// cost however many jobs wait for it.
#[derive(Debug, Default)]
pub(crate) struct Loans(BTreeSet<(JobId, Loan, JobId)>);

impl Loans {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn highest(&self, borrower: JobId, queue: &Name) -> Option<i32> {
        if self.0.is_empty() {
            return None;
        }
        let loan = |priority| Loan { queue: queue.clone(), priority };
        let first = (borrower, loan(i32::MIN), JobId(0));
        let last = (borrower, loan(i32::MAX), JobId(u64::MAX));
        self.0.range(first..=last).next_back().map(|(_, loan, _)| loan.priority)
    }
}

impl Job {
    /// The priority by which the job is ordered, evicts and is evicted.
    pub(super) fn effective_priority(&self) -> i32 {
        self.record.priority.max(self.booking.inherited.unwrap_or(i32::MIN))
    }

    /// A job that is suspended or has its verdict is in no hurry.
    fn loan(&self) -> Option<Loan> {
        let run = &self.record.run;
        let is_held_up = self.first_awaited().is_some() && !run.suspended && run.verdict.is_none();
        is_held_up
            .then(|| Loan { queue: self.record.queue.clone(), priority: self.effective_priority() })
    }
}

impl Core {
    /// Brings up to date what the job inherits and what it lends. A change unsettles the jobs that
    /// it waits for, and so travels down a chain without recursion.
    pub(super) fn review_inheritance(&mut self, id: JobId) {
        let job = self.jobs.get_mut(&id).expect("a live job");
        let before = job.effective_priority();
        job.booking.inherited = self.loans.highest(id, &job.record.queue);
        let after = job.effective_priority();
        // A job that runs has no ticket to change, but may have become evictable.
        if after != before {
            self.scheduler.reconsider();
        }
        if after < before && job.record.run.claim.is_some() {
            self.job_mut(id).record.run.claim = None;
        }

        let job = &self.jobs[&id];
        let loan = job.loan();
        if loan.as_ref() == job.booking.loan.as_deref() {
            return;
        }
        for (_, awaited) in job.awaiting.open() {
            if let Some(old) = job.booking.loan.as_deref() {
                self.loans.0.remove(&(awaited.job, old.clone(), id));
            }
            if let Some(new) = &loan {
                self.loans.0.insert((awaited.job, new.clone(), id));
            }
            if self.jobs.contains_key(&awaited.job) {
                self.unsettled.insert(awaited.job);
            }
        }
        self.jobs.get_mut(&id).expect("a live job").booking.loan = loan.map(Box::new);
    }

    pub(crate) fn check_loans(&self) -> Checked {
        let mut loans = BTreeSet::new();
        for (&id, job) in &self.jobs {
            let loan = job.loan();
            same(format_args!("what job {id} lends"), job.booking.loan.as_deref(), loan.as_ref())?;
            if let Some(loan) = loan {
                loans.extend(job.awaiting.open().map(|(_, other)| (other.job, loan.clone(), id)));
            }
            let inherited = self.loans.highest(id, &job.record.queue);
            same(format_args!("what job {id} inherits"), job.booking.inherited, inherited)?;
        }
        same("the loans", &self.loans.0, &loans)
    }

    /// Ends the loan to a job that the lender has stopped waiting for.
    pub(crate) fn end_loan(&mut self, lender: JobId, borrower: JobId) {
        if let Some(loan) = self.jobs[&lender].booking.loan.as_deref().cloned() {
            self.loans.0.remove(&(borrower, loan, lender));
            if self.jobs.contains_key(&borrower) {
                self.unsettled.insert(borrower);
            }
        }
    }

    /// Has a job whose loans have all been ended lend afresh at its next review.
    pub(crate) fn forget_loan(&mut self, lender: JobId) {
        self.job_mut(lender).booking.loan = None;
    }
}
