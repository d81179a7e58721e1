//! Deciding whether one job is to blame for a supply that has run low.

use std::time::{Duration, Instant};

use ganger_linux::disk::Supply;

use super::growth::{Baseline, JobUsage};

/// How often the baseline is renewed, at most, while there is plenty.
const BASELINE_INTERVAL: Duration = Duration::from_secs(1);
/// After a search of the job's files, the next waits this many times as long as that took.
const SEARCH_PAUSE_FACTOR: u32 = 20;
/// A search that is quicker than this is never put off at an attempt's end.
const QUICK_SEARCH: Duration = Duration::from_millis(5);
/// A supply that has changed by less than this fraction of its reserve counts as unchanged.
const NEGLIGIBLE_PART: u64 = 256;

/// Whether the attempt that is checked still has processes, or is about to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AttemptState {
    Running,
    Ended,
    /// The main process has ended, and not well.
    Failed,
}

/// Follows one supply, such as the blocks of a disk, on behalf of the keeper's present job.
#[derive(Default)]
pub struct Gauge {
    /// Whether the reserve is a line that no job may cross, even one that began close to it.
    is_strict: bool,
    start: Option<Start>,
    /// What the job had added when the supply was found low, and the job not to blame for that.
    excused: Option<u64>,
    last_search: Option<Search>,
}

/// The last time that there was plenty, or else the time at which the job came.
struct Start {
    baseline: Baseline,
    supply: Supply,
    taken: Instant,
}

struct Search {
    ended: Instant,
    took: Duration,
    used: u64,
}

/// Whether the keeper's job is to blame for a supply that is low.
pub enum Blame {
    Innocent,
    Culprit { added: u64 },
}

impl Gauge {
    pub fn strict() -> Self {
        Self { is_strict: true, ..Self::default() }
    }

    /// Forgets the last job. The next reading is the new one's baseline.
    pub fn reset(&mut self) {
        *self = Self { is_strict: self.is_strict, ..Self::default() };
    }

    /// Keeps the baseline for a new job. This is for while there is plenty, when a reading would
    /// cost more than it could tell.
    pub fn begin_job(&mut self) {
        if let Some(start) = &mut self.start {
            start.baseline.begin_job();
        }
    }

    /// Judges the job by the present supply. `growth` searches for how much of it the job has taken
    /// since a baseline.
    pub fn read(
        &mut self,
        supply: Supply,
        usage: &JobUsage,
        growth: impl FnOnce(&Baseline) -> u64,
        state: AttemptState,
        now: Instant,
    ) -> Blame {
        let has_plenty = supply.room() >= supply.reserve;
        let start = match &self.start {
            Some(start) if !has_plenty || now < start.taken + BASELINE_INTERVAL => start,
            _ => {
                let start = Start { baseline: usage.baseline(), supply, taken: now };
                self.reset();
                self.start = Some(start);
                return Blame::Innocent;
            }
        };
        let alarm_level = if self.is_strict { supply.reserve } else { alarm_level(start.supply) };
        if supply.free >= alarm_level || !self.is_search_due(supply, state, now) {
            return Blame::Innocent;
        }
        let began = Instant::now();
        let lost = supply.used.saturating_sub(start.supply.used);
        // Files that were rewritten count in full, and yet took nothing.
        let added = growth(&start.baseline).min(lost);
        self.last_search =
            Some(Search { ended: Instant::now(), took: began.elapsed(), used: supply.used });

        let excused = *self.excused.get_or_insert(added);
        if is_to_blame(supply, Growth { added, excused, lost }) {
            Blame::Culprit { added }
        } else {
            Blame::Innocent
        }
    }

    /// A task that has failed has closed its files, so a search cannot find those outside its
    /// folders. If nothing is left, and it wrote as much as most of what went, it ran into the end.
    pub fn judge_failure(&self, supply: Supply, written: impl FnOnce(&Baseline) -> u64) -> Blame {
        let Some(start) = &self.start else { return Blame::Innocent };
        let is_used_up = supply.free <= supply.reserve / NEGLIGIBLE_PART;
        if !is_used_up {
            return Blame::Innocent;
        }
        let lost = supply.used.saturating_sub(start.supply.used);
        let added = written(&start.baseline).min(lost);
        if added > supply.reserve.max(lost) / 2 {
            Blame::Culprit { added }
        } else {
            Blame::Innocent
        }
    }

    /// A disk can stay low for weeks, and costs no search while next to nothing changes on it.
    fn is_search_due(&self, supply: Supply, state: AttemptState, now: Instant) -> bool {
        let Some(Search { ended, took, used }) = self.last_search else { return true };
        if used.abs_diff(supply.used) <= supply.reserve / NEGLIGIBLE_PART {
            return false;
        }
        let is_last_chance = state != AttemptState::Running && took < QUICK_SEARCH;
        is_last_chance || now >= ended + took * SEARCH_PAUSE_FACTOR
    }
}

/// The level below which a job may be blamed. That is the reserve, but a job that finds the supply
/// low already may take half of what is left, down to a last part.
fn alarm_level(at_start: Supply) -> u64 {
    const LAST_PART: u64 = 16;
    (at_start.free / 2).clamp(at_start.reserve / LAST_PART, at_start.reserve)
}

/// What has happened to a supply since the baseline.
#[derive(Clone, Copy)]
struct Growth {
    /// What this job has taken.
    added: u64,
    /// The part of that which it added before the supply was found low.
    excused: u64,
    /// What everybody has taken together.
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

    const LOW: Supply = Supply { total: 14_000, used: 13_200, free: 800, reserve: 1000 };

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
