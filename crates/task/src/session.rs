//! What a member knows of its team, kept up to date by a thread, and the waits on it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use crate::{
    Ending, Error, Result,
    controller::Controller,
    wire::{Charter, Denied, SeatNews, TeamCall, TeamNews, TeamRequest},
};

pub struct Session {
    controller: Controller,
    pub charter: Charter,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub struct State {
    pub version: u64,
    pub epoch: u64,
    pub ending: Option<Ending>,
    pub seats: Vec<SeatNews>,
    /// Of this epoch, by link and sender.
    pub flags: BTreeMap<(String, u32), String>,
    /// Of this epoch.
    pub published: HashMap<String, Arc<[u8]>>,
    /// Why this process can no longer follow its team.
    pub lost: Option<Error>,
    /// Calls that are waiting, each of which is a sign of life.
    waiting: usize,
    /// There has been a sign of life since the last heartbeat.
    has_stirred: bool,
}

impl State {
    /// An epoch that is yet to come passes, as the news of it may be on its way.
    pub fn check(&self, epoch: u64) -> Result<()> {
        match () {
            () if self.ending.is_some() => Err(Error::Ending),
            () if self.epoch > epoch => Err(Error::EpochOver),
            () => Ok(()),
        }
    }

    pub fn seat(&self, id: u32) -> Result<&SeatNews> {
        let last = self.seats.len() - 1;
        let unknown =
            || Error::Invalid(format!("there is no member {id}; ids go from 0 to {last}"));
        self.seats.get(id as usize).ok_or_else(unknown)
    }

    /// Replies overtake one another, and each holds all that is newer than what its call had seen.
    fn take_in(&mut self, news: &mut TeamNews) {
        if news.version <= self.version {
            return;
        }
        if news.epoch != self.epoch {
            self.flags.clear();
            self.published.clear();
        }
        (self.version, self.epoch) = (news.version, news.epoch);
        self.ending =
            news.is_ending.then(|| news.failure.take().map_or(Ending::Succeeded, Ending::Failed));
        for seat in news.seats.drain(..) {
            if let Some(known) = self.seats.get_mut(seat.id as usize) {
                *known = seat;
            }
        }
        self.flags.extend(news.flags.drain(..).map(|flag| ((flag.link, flag.from), flag.value)));
    }
}

impl Session {
    /// Repeats `first` until it is answered as a member's.
    pub fn open(controller: Controller, first: TeamCall) -> Result<Arc<Self>> {
        let (charter, mut news) = loop {
            let mut news = controller.call(&TeamRequest { seen: 0, call: first.clone() })?;
            if let Some(charter) = news.charter.take() {
                break (charter, news);
            }
        };
        let seats = vec![SeatNews::default(); charter.members as usize];
        let mut state = State { seats, ..State::default() };
        state.take_in(&mut news);
        let session =
            Arc::new(Self { controller, charter, state: state.into(), changed: Condvar::new() });
        session.spawn(Self::watch)?;
        if let Some(limit) = session.charter.heartbeat_millis {
            session.spawn(move |session| session.beat(Duration::from_millis(limit / 4)))?;
        }
        Ok(session)
    }

    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let session = Arc::clone(self);
        let thread = thread::Builder::new().name("ganger-task".into());
        thread.spawn(move || work(&session)).map(drop).map_err(Error::failed)
    }

    fn watch(&self) {
        let lost = std::iter::repeat_with(|| self.call(TeamCall::Watch)).find_map(Result::err);
        self.change(|state| state.lost = lost);
    }

    /// Beats only while the program shows life, so that one which hangs is found out.
    fn beat(&self, interval: Duration) {
        let is_alive = |state: &mut State| {
            Ok((std::mem::take(&mut state.has_stirred) || state.waiting > 0).then_some(()))
        };
        while self.until(is_alive).and_then(|()| self.call(TeamCall::Heartbeat)).is_ok() {
            thread::sleep(interval);
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state());
        self.changed.notify_all();
        outcome
    }

    pub fn call(&self, call: TeamCall) -> Result<TeamNews> {
        let seen = self.state().version;
        let mut news = self.controller.call(&TeamRequest { seen, call })?;
        let is_ending = news.is_ending;
        self.change(|state| state.take_in(&mut news));
        match news.denied {
            None => Ok(news),
            Some(Denied::EpochOver) if is_ending => Err(Error::Ending),
            Some(Denied::EpochOver) => Err(Error::EpochOver),
            Some(Denied::MemberDone(id)) => Err(Error::MemberDone(id)),
        }
    }

    /// The member counts as alive for as long as `work` takes.
    pub fn alive<T>(&self, work: impl FnOnce() -> T) -> T {
        self.change(|state| state.waiting += 1);
        let outcome = work();
        self.change(|state| (state.waiting, state.has_stirred) = (state.waiting - 1, true));
        outcome
    }

    pub fn until<T>(&self, mut look: impl FnMut(&mut State) -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(found) = self.within(Duration::from_secs(3600), &mut look)? {
                return Ok(found);
            }
        }
    }

    /// `None` if `look` has found nothing in time.
    pub fn within<T>(
        &self,
        limit: Duration,
        mut look: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut found = Ok(None);
        drop(self.changed.wait_timeout_while(self.state(), limit, |state| {
            found = state.lost.clone().map_or_else(|| look(state), Err);
            matches!(found, Ok(None))
        }));
        found
    }
}
