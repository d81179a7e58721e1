//! The due times that a schedule has run or skipped, so that none runs twice when the clock is set
//! back.

use ganger_core::Date;
use ganger_spec::Calendar;
use serde::{Deserialize, Serialize};

const MAX_INTERVALS: usize = 16;

/// A set of due times that never get another run.
///
/// Consecutive due times form one interval, so there is a gap only where some were missed: while no
/// server ran, or when the clock jumped over them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Served(Vec<Interval>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Interval {
    first: Date,
    last: Date,
}

impl Served {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, due: Date) -> bool {
        self.end_of_interval(due).is_some()
    }

    pub fn add(&mut self, due: Date, calendar: &Calendar) {
        if self.contains(due) {
            return;
        }
        let position = self.0.partition_point(|interval| interval.last < due);
        match self.0[..position].last_mut() {
            Some(before) if next(calendar, before.last) == Some(due) => before.last = due,
            _ => self.0.insert(position, Interval { first: due, last: due }),
        }
        if self.0.len() > MAX_INTERVALS {
            self.close_smallest_gap();
        }
    }

    /// Bounds the set's size. Merging two intervals may lose a run but never repeats one, and the
    /// smallest gap loses the fewest.
    fn close_smallest_gap(&mut self) {
        let gap_before =
            |position: &usize| self.0[*position].first.since(self.0[position - 1].last);
        if let Some(position) = (1..self.0.len()).min_by_key(gap_before) {
            self.0[position - 1].last = self.0.remove(position).last;
        }
    }

    /// The first due time after `date` that is not in the set.
    pub fn next_after(&self, date: Date, calendar: &Calendar) -> Option<Date> {
        let mut due = next(calendar, date)?;
        while let Some(last) = self.end_of_interval(due) {
            due = next(calendar, last)?;
        }
        Some(due)
    }

    fn end_of_interval(&self, due: Date) -> Option<Date> {
        let interval =
            self.0.iter().find(|interval| (interval.first..=interval.last).contains(&due))?;
        Some(interval.last)
    }
}

fn next(calendar: &Calendar, date: Date) -> Option<Date> {
    calendar.next_after(date.timestamp()).map(Date::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_outages_under_a_wrong_clock_do_not_cover_the_true_present() {
        let schedule =
            serde_json::from_value(serde_json::json!({"cron": "@hourly", "time_zone": "UTC"}));
        let calendar = Calendar::of(&schedule.unwrap()).unwrap();
        let hour = |number: u64| Date(number * 3_600_000_000);
        let mut served = Served::default();
        served.add(hour(10), &calendar);
        for day in 0..100 {
            served.add(hour(9000 + day * 24), &calendar);
        }
        assert_eq!(served.0.len(), MAX_INTERVALS);
        assert_eq!(served.next_after(hour(9), &calendar), Some(hour(11)));
        assert!((0..100).all(|day| served.contains(hour(9000 + day * 24))));
    }
}
