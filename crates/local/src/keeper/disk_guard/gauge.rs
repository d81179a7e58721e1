//! Deciding whether one job is to blame for a supply that has run low.

use std::time::{Duration, Instant};

use super::{
    Moment,
    growth::{Baseline, Survey},
};
use crate::disk::Supply;

/// How often the baseline is renewed, at most, while there is plenty.
const BASELINE_INTERVAL: Duration = Duration::from_secs(1);
/// After a search of the job's files, the next waits this many times as long as that took.
const SEARCH_PAUSE_FACTOR: u32 = 20;
/// A search that is quicker than this is never put off at an attempt's end.
const QUICK_SEARCH: Duration = Duration::from_millis(5);
/// A supply that has changed by less than this fraction of its reserve counts as unchanged.
const NEGLIGIBLE_PART: u64 = 256;

/// Follows one supply, such as the blocks of a disk, on behalf of the keeper's present job.
#[derive(Default)]
pub struct Gauge {
    start: Option<Start>,
    /// What the job had added when the supply was found low, and the job not to blame for that.
    excused: Option<u64>,
    last_search: Option<Search>,
}

/// The last time that there was plenty, or else the time at which the job came.
struct Start {
    baseline: Baseline,
    free: u64,
    taken: Instant,
}

struct Search {
    ended: Instant,
    took: Duration,
    free: u64,
}

pub enum Finding {
    Innocent,
    Culprit { added: u64 },
}

impl Gauge {
    /// For a new job. The next reading is its baseline.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// For a new job while there is plenty, when a reading would cost more than it could tell.
    pub fn begin_job(&mut self) {
        if let Some(start) = &mut self.start {
            start.baseline.begin_job();
        }
    }

    /// `growth` searches for how much of the supply the job has taken since a baseline.
    pub fn read(
        &mut self,
        supply: Supply,
        survey: &Survey,
        growth: impl FnOnce(&Baseline) -> u64,
        moment: Moment,
        now: Instant,
    ) -> Finding {
        let has_plenty = supply.room() >= supply.reserve;
        let start = match &self.start {
            Some(start) if !has_plenty || now < start.taken + BASELINE_INTERVAL => start,
            _ => {
                let start = Start { baseline: survey.baseline(), free: supply.free, taken: now };
                *self = Self { start: Some(start), ..Self::default() };
                return Finding::Innocent;
            }
        };
        if !supply.is_low() || !self.is_search_due(supply, moment, now) {
            return Finding::Innocent;
        }
        let began = Instant::now();
        let added = growth(&start.baseline);
        self.last_search =
            Some(Search { ended: Instant::now(), took: began.elapsed(), free: supply.free });

        let lost = start.free.saturating_sub(supply.free);
        let excused = *self.excused.get_or_insert(added);
        if is_to_blame(supply, Growth { added, excused, lost }) {
            Finding::Culprit { added }
        } else {
            Finding::Innocent
        }
    }

    /// A disk can stay low for weeks, and costs no search while next to nothing changes on it.
    fn is_search_due(&self, supply: Supply, moment: Moment, now: Instant) -> bool {
        let Some(Search { ended, took, free }) = self.last_search else { return true };
        if free.abs_diff(supply.free) <= supply.reserve / NEGLIGIBLE_PART {
            return false;
        }
        let is_last_chance = moment == Moment::Ended && took < QUICK_SEARCH;
        is_last_chance || now >= ended + took * SEARCH_PAUSE_FACTOR
    }
}

/// What has happened to a supply since the baseline.
#[derive(Clone, Copy)]
struct Growth {
    /// By this job.
    added: u64,
    /// The part of that which it added before the supply was found low.
    excused: u64,
    /// By everybody together.
    lost: u64,
}

/// A job is to blame if it took a good part of what was lost, or goes on to take a good part of
/// what is left. One that takes little goes on, since that is what the reserve is for.
fn is_to_blame(supply: Supply, Growth { added, excused, lost }: Growth) -> bool {
    const GOOD_PART: u64 = 8;
    const ALWAYS_HARMLESS: u64 = 8;
    let harmless = (supply.free.max(supply.reserve / GOOD_PART) / GOOD_PART).max(ALWAYS_HARMLESS);
    let caused_it = added > harmless && added >= lost / GOOD_PART;
    caused_it || added.saturating_sub(excused) > harmless
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOW: Supply = Supply { total: 14_000, free: 800, reserve: 1000 };

    fn is_blamed_at_first_sight(added: u64, lost: u64) -> bool {
        is_to_blame(LOW, Growth { added, excused: added, lost })
    }

    #[test]
    fn the_job_that_took_the_space_is_blamed_and_a_bystander_is_not() {
        assert!(is_blamed_at_first_sight(9000, 10_000));
        assert!(is_blamed_at_first_sight(2000, 10_000));
        assert!(!is_blamed_at_first_sight(1000, 10_000));
    }

    #[test]
    fn a_small_job_may_use_the_reserve() {
        assert!(!is_blamed_at_first_sight(50, 50));
    }

    #[test]
    fn a_bystander_that_goes_on_to_eat_the_reserve_is_blamed() {
        assert!(!is_to_blame(LOW, Growth { added: 550, excused: 500, lost: 10_000 }));
        assert!(is_to_blame(LOW, Growth { added: 700, excused: 500, lost: 10_000 }));
    }
}
