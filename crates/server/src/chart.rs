//! Remembers the recent load. It has no timer, as nothing changes while the controller sleeps.

use std::collections::VecDeque;

use ganger_api::Load;
use ganger_core::Time;
use ganger_spec::Span;

use crate::driver::Control;

const GRAIN: Span = Span::secs(5);
/// An hour's worth, if the load changes all the time.
const MOST_KEPT: usize = 720;

pub struct Chart {
    past: VecDeque<Load>,
    last_step: Time,
}

impl Chart {
    pub fn new(now: Time) -> Self {
        Self { past: VecDeque::new(), last_step: now }
    }

    /// Of the steps within one grain, what the last left behind is kept.
    pub fn before_step(&mut self, now: Time, control: &Control) {
        let grain = |time: Time| time.0 / GRAIN.as_micros();
        if grain(now) != grain(self.last_step) {
            add(&mut self.past, control.load(self.last_step));
        }
        self.last_step = now;
    }

    pub fn until_now(&self, control: &Control) -> Vec<Load> {
        let mut all = self.past.clone();
        add(&mut all, control.load(self.last_step));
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
