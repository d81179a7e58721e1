//! Remembers the recent load. It has no timer, as nothing changes while the controller sleeps.

use std::collections::VecDeque;

use ganger_api::Load;
use ganger_controller::Controller;
use ganger_core::Time;
use ganger_spec::Span;
use ganger_store::Store;

/// Entries are at least this far apart.
const RESOLUTION: Span = Span::secs(5);
/// An hour's worth of entries, if the load changes all the time.
const MOST_KEPT: usize = 720;

/// What was reserved on the nodes of late, with an entry for each change. It is never stored.
pub struct LoadHistory {
    past: VecDeque<Load>,
    last_step: Time,
}

impl LoadHistory {
    pub fn new(now: Time) -> Self {
        Self { past: VecDeque::new(), last_step: now }
    }

    /// Records what the last step left behind, if this step is the first of a new interval.
    pub fn before_step(&mut self, now: Time, controller: &Controller<impl Store>) {
        let interval = |time: Time| time.0 / RESOLUTION.as_micros();
        if interval(now) != interval(self.last_step) {
            add(&mut self.past, controller.load(self.last_step));
        }
        self.last_step = now;
    }

    pub fn until_now(&self, controller: &Controller<impl Store>) -> Vec<Load> {
        let mut all = self.past.clone();
        add(&mut all, controller.load(self.last_step));
        all.into()
    }
}

fn add(all: &mut VecDeque<Load>, load: Load) {
    if all.back().is_none_or(|last| (&last.resources, &last.gpus) != (&load.resources, &load.gpus))
    {
        all.push_back(load);
    }
    if all.len() > MOST_KEPT {
        all.pop_front();
    }
}
