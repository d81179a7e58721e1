//! A store's right to act for its installation, where another store could take that over.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use ganger_spec::JobId;

use crate::AttemptId;

/// The ids that earlier stores of an installation may have given out. Work that has one of them,
/// and that this store does not know, is to be taken over or left to end, and never stopped as
/// unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct InheritedIds {
    pub last_job: JobId,
    pub last_attempt: AttemptId,
}

/// The installation that an empty store goes on with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Predecessor {
    pub installation: String,
    pub ids: InheritedIds,
}

/// Whether this store still stands for its installation.
///
/// It does without end, unless its engine says otherwise. An engine that holds a lease extends the
/// tenure with each renewal, so a server that was paused or cut off changes nothing until it knows
/// that it has no successor.
#[derive(Default)]
pub struct Tenure {
    /// Tells this store from the installation's others.
    pub store: String,
    pub inherited: InheritedIds,
    state: Mutex<State>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unlimited,
    /// Both clocks must agree, because the steady one stands still while the machine sleeps.
    Until(Instant, SystemTime),
    Lost,
}

/// A reading of both clocks, taken before a renewal is asked for.
#[derive(Clone, Copy)]
pub struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }
}

impl Tenure {
    pub fn new(store: String, inherited: InheritedIds) -> Self {
        Self { store, inherited, state: Mutex::default() }
    }

    pub fn is_held(&self) -> bool {
        match *self.state() {
            State::Unlimited => true,
            State::Until(steady, system) => Instant::now() < steady && SystemTime::now() < system,
            State::Lost => false,
        }
    }

    pub fn is_lost(&self) -> bool {
        *self.state() == State::Lost
    }

    pub fn limit(&self, Moment(steady, system): Moment, length: Duration) {
        *self.state() = State::Until(steady + length, system + length);
    }

    pub fn lose(&self) {
        *self.state() = State::Lost;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}
