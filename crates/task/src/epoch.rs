//! What a member does within one epoch.

use std::{fmt, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    error::{Error, Result},
    peer,
    session::Session,
    wire::{CHECKPOINT_BYTES, FLAG_BYTES, Saved, TeamCall},
};

/// One epoch, as one member sees it. Once it is over, its calls fail with [`Error::EpochOver`],
/// or with [`Error::Ending`]; those that were waiting too.
#[derive(Clone)]
pub struct Epoch {
    pub(crate) session: Arc<Session>,
    pub(crate) served_by: ServedBy,
    pub(crate) number: u64,
}

/// Which process of an attempt holds what the member publishes: the one that joined.
#[derive(Clone, Copy)]
pub(crate) enum ServedBy {
    ThisProcess,
    AnotherProcess,
}

/// The member's token and key are left out.
impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Epoch")
            .field("member", &self.session.membership.id)
            .field("number", &self.number)
            .finish_non_exhaustive()
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.len() > peer::LONGEST_NAME {
        return Err(Error::Invalid(format!("a name has at most {} bytes", peer::LONGEST_NAME)));
    }
    Ok(())
}

impl Epoch {
    /// The epoch's number, from 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Offers data to any member that pulls it in this epoch. It is held in this member's memory.
    /// `name` has at most 1,024 bytes. Data that it named before is replaced.
    pub fn publish(&self, name: &str, data: impl AsRef<[u8]>) -> Result<()> {
        check_name(name)?;
        let data = data.as_ref();
        self.session.alive_during(|| match self.served_by {
            ServedBy::AnotherProcess => peer::hand_over(&self.session, self.number, name, data),
            ServedBy::ThisProcess => {
                // Copied before the lock is taken, since it may be large.
                let data = data.into();
                self.session.change(|state| {
                    state.check_epoch(self.number)?;
                    state.published.insert(name.into(), data);
                    Ok(())
                })
            }
        })
    }

    /// Fetches data straight from a member, neighbour or not. It waits until that member, or
    /// whoever replaces it, has published it.
    pub fn pull(&self, from: u32, name: &str) -> Result<Vec<u8>> {
        check_name(name)?;
        self.session.alive_during(|| peer::pull(&self.session, from, self.number, name))
    }

    /// Stores up to 256 bytes for this member's neighbours on a link, in place of any earlier
    /// value.
    pub fn flag(&self, link: &str, value: &str) -> Result<()> {
        self.session.neighbours(link)?;
        if value.len() > FLAG_BYTES {
            return Err(Error::Invalid(format!("a flag has at most {FLAG_BYTES} bytes")));
        }
        self.call(TeamCall::Flag { epoch: self.number, link: link.into(), value: value.into() })
    }

    /// Waits for a member's flag. `link` is the one that leads from that member to this one.
    pub fn wait_for_flag(&self, link: &str, from: u32) -> Result<String> {
        self.session.neighbours(link)?;
        if !self.session.membership.senders[link].contains(&from) {
            let own = self.session.membership.id;
            return Err(Error::Invalid(format!(
                "{link:?} does not lead from member {from} to {own}"
            )));
        }
        let key = (link.to_owned(), from);
        self.session.wait_alive(|state| {
            state.check_epoch(self.number)?;
            match state.flags.get(&key) {
                None if state.member(from)?.is_done => Err(Error::MemberDone(from)),
                value => Ok(value.cloned()),
            }
        })
    }

    /// Stores up to 64 KiB for whoever has this member's id, and returns once it is on disk. It
    /// works in the exit step too, on [`Member::last_epoch`](crate::Member::last_epoch).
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
    /// counts even if it is then replaced.
    pub fn barrier(&self) -> Result<()> {
        loop {
            match self.arrive_and_wait() {
                Ok(()) => {}
                Err(Error::EpochOver) => return Ok(()),
                Err(other) => return Err(other),
            }
        }
    }

    /// Returns if a member exits meanwhile. Only the controller knows whether that one had arrived,
    /// so it has to be asked again.
    fn arrive_and_wait(&self) -> Result<()> {
        let done_before = self.session.state().members_done();
        self.call(TeamCall::Arrive { epoch: self.number })?;
        self.session.wait_alive(|state| {
            state.check_epoch(self.number)?;
            Ok((state.members_done() > done_before).then_some(()))
        })
    }

    /// Waits until a later epoch has begun.
    pub fn wait(&self) -> Result<()> {
        self.session.wait_alive(|state| match state.check_epoch(self.number) {
            Err(Error::EpochOver) => Ok(Some(())),
            Err(other) => Err(other),
            Ok(()) => Ok(None),
        })
    }

    fn call(&self, call: TeamCall) -> Result<()> {
        self.session.call(call)?;
        Ok(())
    }
}
