//! What follows when the system's clock is set.

use crate::{Change, ClockChange, Core, Dates, Time};

impl Core {
    pub fn dates(&self) -> &Dates {
        &self.dates
    }

    /// Takes note that the system's clock was set. Only the jobs that wait for a date are affected.
    pub fn follow_clock(&mut self, now: Time, change: ClockChange) {
        self.now = now;
        self.dates.record(now, change);
        self.output.changes.push(Change::Dates(self.dates.clone()));
        for job in self.jobs.values().filter(|job| job.record.run.not_before.is_some()) {
            self.unsettled.insert(job.record.id);
        }
        self.settle();
    }
}
