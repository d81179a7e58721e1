//! A member's tie to its controller: the threads that keep its state fresh, and the waits on it.

use std::{
    mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use crate::{
    controller::Controller,
    error::{Error, Result},
    state::State,
    wire::{Denied, Membership, TeamCall, TeamNews, TeamRequest},
};

/// What all threads of one member's process share.
///
/// One thread watches the controller, and another sends heartbeats if the job asks for them. Every
/// reply goes into the [`State`], and wakes whoever waits on that. Once the session is lost, every
/// wait fails.
pub struct Session {
    controller: Controller,
    /// This member's id, term and links, which never change.
    pub membership: Membership,
    state: Mutex<State>,
    changed: Condvar,
}

impl Session {
    /// Repeats `first` until it is answered as a member's.
    pub fn open(controller: Controller, first: TeamCall) -> Result<Arc<Self>> {
        let (membership, mut news) = loop {
            let mut news = controller.call(&TeamRequest { seen: 0, call: first.clone() })?;
            if let Some(membership) = news.membership.take() {
                break (membership, news);
            }
        };
        let mut state = State::new(membership.members);
        state.update(&mut news);
        let session =
            Arc::new(Self { controller, membership, state: state.into(), changed: Condvar::new() });
        session.spawn(Self::watch)?;
        if let Some(limit) = session.membership.heartbeat_millis {
            session
                .spawn(move |session| session.send_heartbeats(Duration::from_millis(limit / 4)))?;
        }
        Ok(session)
    }

    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let session = Arc::clone(self);
        let thread = thread::Builder::new().name("ganger-task".into());
        thread.spawn(move || work(&session)).map_err(Error::failed)?;
        Ok(())
    }

    fn watch(&self) {
        loop {
            if let Err(error) = self.call(TeamCall::Watch) {
                return self.change(|state| state.lost = Some(error));
            }
        }
    }

    /// Beats only while the program shows life, so that one which hangs is found out.
    fn send_heartbeats(&self, interval: Duration) {
        let sign_of_life = |state: &mut State| {
            let is_alive = mem::take(&mut state.was_active) || state.active_calls > 0;
            Ok(is_alive.then_some(()))
        };
        while self.wait_until(sign_of_life).is_ok() && self.call(TeamCall::Heartbeat).is_ok() {
            thread::sleep(interval);
        }
    }

    pub fn neighbours(&self, link: &str) -> Result<&[u32]> {
        let links = &self.membership.neighbours;
        links.get(link).map(Vec::as_slice).ok_or_else(|| {
            let known: Vec<_> = links.keys().collect();
            Error::Invalid(format!("the team has no link {link:?}; its links are {known:?}"))
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state());
        self.wake_waiters();
        outcome
    }

    pub fn wake_waiters(&self) {
        self.changed.notify_all();
    }

    pub fn call(&self, call: TeamCall) -> Result<TeamNews> {
        let seen = self.state().version;
        let mut news = self.controller.call(&TeamRequest { seen, call })?;
        self.change(|state| state.update(&mut news));
        match news.denied {
            None => Ok(news),
            Some(Denied::EpochOver) if news.is_ending => Err(Error::Ending),
            Some(Denied::EpochOver) => Err(Error::EpochOver),
            Some(Denied::MemberDone(id)) => Err(Error::MemberDone(id)),
        }
    }

    /// The member counts as alive for as long as `work` takes.
    pub fn alive_during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.change(|state| state.active_calls += 1);
        let outcome = work();
        self.change(|state| {
            state.active_calls -= 1;
            state.was_active = true;
        });
        outcome
    }

    /// Like [`Self::wait_until`], for the program's own waits, which are signs of life.
    pub fn wait_alive<T>(&self, look: impl FnMut(&mut State) -> Result<Option<T>>) -> Result<T> {
        self.alive_during(|| self.wait_until(look))
    }

    /// Calls `look` at each change of the state, until it finds something or fails.
    pub fn wait_until<T>(
        &self,
        mut look: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(found) = self.wait_timeout(Duration::from_secs(3600), &mut look)? {
                return Ok(found);
            }
        }
    }

    /// `None` if `look` has found nothing in time.
    pub fn wait_timeout<T>(
        &self,
        timeout: Duration,
        mut look: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut found = Ok(None);
        drop(self.changed.wait_timeout_while(self.state(), timeout, |state| {
            found = match &state.lost {
                Some(error) => Err(error.clone()),
                None => look(state),
            };
            matches!(found, Ok(None))
        }));
        found
    }
}
