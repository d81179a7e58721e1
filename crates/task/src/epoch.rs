//! What a member does within one epoch.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    Error, Member, Result, peer,
    session::State,
    wire::{CHECKPOINT_BYTES, FLAG_BYTES, Saved, TeamCall},
};

/// One epoch, as one member sees it. Once it is over, its calls fail with [`Error::EpochOver`],
/// or with [`Error::Ending`]; those that were waiting too.
#[derive(Debug, Clone)]
pub struct Epoch {
    pub(crate) member: Member,
    pub(crate) number: u64,
}

fn check_name(name: &str) -> Result<()> {
    match name.len() > peer::LONGEST_NAME {
        true => Err(Error::Invalid(format!("a name has at most {} bytes", peer::LONGEST_NAME))),
        false => Ok(()),
    }
}

impl Epoch {
    /// From 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Offers data to any member that pulls it in this epoch. It is held in this member's memory.
    /// `name` has at most 1,024 bytes. Data that it named before is replaced.
    pub fn publish(&self, name: &str, data: impl AsRef<[u8]>) -> Result<()> {
        check_name(name)?;
        let (session, data) = (&self.member.session, data.as_ref());
        session.alive(|| {
            if !self.member.serves_data {
                return peer::ask(session, self.member.id(), self.number, name, Some(data))
                    .map(drop);
            }
            let data = data.into();
            session.change(|state| {
                state.check(self.number).map(|()| drop(state.published.insert(name.into(), data)))
            })
        })
    }

    /// Fetches data straight from a member, neighbour or not. It waits until that member, or
    /// whoever replaces it, has published it.
    pub fn pull(&self, from: u32, name: &str) -> Result<Vec<u8>> {
        check_name(name)?;
        let session = &self.member.session;
        session.alive(|| peer::ask(session, from, self.number, name, None))
    }

    /// Stores up to 256 bytes for this member's neighbours on a link, in place of any earlier value.
    pub fn flag(&self, link: &str, value: &str) -> Result<()> {
        self.member.neighbours(link)?;
        if value.len() > FLAG_BYTES {
            return Err(Error::Invalid(format!("a flag has at most {FLAG_BYTES} bytes")));
        }
        self.call(TeamCall::Flag { epoch: self.number, link: link.into(), value: value.into() })
    }

    /// Waits for a member's flag. `link` is the one that leads from that member to this one.
    pub fn wait_for_flag(&self, link: &str, from: u32) -> Result<String> {
        self.member.neighbours(link)?;
        if !self.member.session.charter.senders[link].contains(&from) {
            let own = self.member.id();
            return Err(Error::Invalid(format!(
                "{link:?} does not lead from member {from} to {own}"
            )));
        }
        let key = (link.to_owned(), from);
        self.member.wait(|state| {
            state.check(self.number)?;
            match state.flags.get(&key) {
                None if state.seat(from)?.is_done => Err(Error::MemberDone(from)),
                value => Ok(value.cloned()),
            }
        })
    }

    /// Stores up to 64 KiB for whoever has this member's id, and returns once it is on disk. It
    /// works in the exit step too, on [`Member::last_epoch`].
    pub fn save(&self, data: impl AsRef<[u8]>) -> Result<()> {
        if data.as_ref().len() > CHECKPOINT_BYTES {
            return Err(Error::Invalid(format!(
                "a checkpoint has at most {}Ki",
                CHECKPOINT_BYTES >> 10
            )));
        }
        self.call(TeamCall::Save(Saved {
            epoch: self.number,
            base64: BASE64_STANDARD.encode(data),
        }))
    }

    /// Begins the next epoch, if this one is still the current. However many members call it, and
    /// however often, the epoch moves on by one.
    pub fn advance(&self) -> Result<()> {
        self.call(TeamCall::Advance { epoch: self.number })
    }

    /// Waits until every member has called it, which begins the next epoch. A member's arrival
    /// stands even if it is then replaced.
    pub fn barrier(&self) -> Result<()> {
        let done = |state: &State| state.seats.iter().filter(|it| it.is_done).count();
        loop {
            let before = done(&self.member.session.state());
            let arrived = self.call(TeamCall::Arrive { epoch: self.number }).and_then(|()| {
                // Only the controller knows whether one that has exited had arrived.
                self.member.wait(|state| {
                    state.check(self.number).map(|()| (done(state) > before).then_some(()))
                })
            });
            match arrived {
                Ok(()) => {}
                Err(Error::EpochOver) => return Ok(()),
                Err(other) => return Err(other),
            }
        }
    }

    /// Waits until a later epoch has begun.
    pub fn wait(&self) -> Result<()> {
        self.member.wait(|state| match state.check(self.number) {
            Err(Error::EpochOver) => Ok(Some(())),
            still => still.map(|()| None),
        })
    }

    fn call(&self, call: TeamCall) -> Result<()> {
        self.member.session.call(call).map(drop)
    }
}
