//! One member of a team.

use std::{
    env, fmt,
    net::{IpAddr, Ipv4Addr, TcpListener},
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    controller::Controller,
    epoch::{Epoch, ServedBy},
    error::{Error, Result},
    peer,
    session::Session,
    state::Ending,
    wire::{FLAG_BYTES, HOST_VARIABLE, Saved, TeamCall},
};

/// This process, as a member of its team. Clones share it.
///
/// A member keeps its id until its attempt ends. Then another attempt may take the id, and this
/// one's calls fail with [`Error::Replaced`].
#[derive(Clone)]
pub struct Member {
    session: Arc<Session>,
    served_by: ServedBy,
}

/// What was last saved for a member's id.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The epoch in which it was saved. That is the current one, if the member was lost after
    /// saving.
    pub epoch: u64,
    /// What was saved.
    pub data: Vec<u8>,
}

/// The member's token and key are left out.
impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Member").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl Member {
    /// Takes an id. A standby waits here until one falls free, so load what is slow to load first.
    ///
    /// Call it once. It starts threads that serve this member's data until the process exits.
    pub fn join() -> Result<Self> {
        let controller = Controller::from_env()?;
        let host = env::var(HOST_VARIABLE).ok();
        let ip = match host {
            Some(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
            None => controller.own_ip()?,
        };
        let listener = TcpListener::bind((ip, 0)).map_err(Error::failed)?;
        let bound = listener.local_addr().map_err(Error::failed)?;
        let address = match host {
            Some(host) => format!("{host}:{}", bound.port()),
            None => bound.to_string(),
        };
        let session = Session::open(controller, TeamCall::Join { address })?;
        peer::serve(&session, listener)?;
        Ok(Self { session, served_by: ServedBy::ThisProcess })
    }

    /// Lets a further process of an attempt act as the member that another has
    /// [joined](Self::join) as, for as long as that process lives.
    pub fn attach() -> Result<Self> {
        let session = Session::open(Controller::from_env()?, TeamCall::Heartbeat)?;
        session.spawn(peer::watch_serving_process)?;
        Ok(Self { session, served_by: ServedBy::AnotherProcess })
    }

    /// This member's id, from 0. After a takeover it differs from `GANGER_INDEX`.
    pub fn id(&self) -> u32 {
        self.session.membership.id
    }

    /// The number of members, standbys apart.
    pub fn team_size(&self) -> u32 {
        self.session.membership.members
    }

    /// The ids that one of the job file's `links` leads to from this member, in rising order.
    pub fn neighbours(&self, link: &str) -> Result<&[u32]> {
        self.session.neighbours(link)
    }

    /// The `HOST:PORT` at which a member serves its data. It waits for one that is being replaced.
    pub fn address(&self, id: u32) -> Result<String> {
        self.session.wait_alive(|state| Ok(state.remaining_member(id)?.address.clone()))
    }

    /// The current epoch, or [`Error::Ending`].
    pub fn epoch(&self) -> Result<Epoch> {
        let number = self.session.wait_alive(|state| {
            state.check_epoch(state.epoch)?;
            Ok(Some(state.epoch))
        })?;
        Ok(self.at_epoch(number))
    }

    /// The latest epoch, also once the job is ending.
    pub fn last_epoch(&self) -> Epoch {
        self.at_epoch(self.session.state().epoch)
    }

    /// The epoch of this number, for a process that was told it. Fails if it is yet to come.
    pub fn epoch_numbered(&self, number: u64) -> Result<Epoch> {
        if number > self.session.state().epoch {
            self.session.call(TeamCall::Heartbeat)?;
        }
        if number > self.session.state().epoch {
            return Err(Error::Invalid(format!("epoch {number} has not begun")));
        }
        Ok(self.at_epoch(number))
    }

    /// Calls `work` for the current epoch, and again whenever a later one has begun, until a member
    /// ends the job. What follows this call is the exit step.
    ///
    /// Work that returns [`Error::EpochOver`] or [`Error::Ending`] has been overtaken, which is no
    /// fault.
    pub fn run(&self, mut work: impl FnMut(&Epoch) -> Result<()>) -> Result<Ending> {
        loop {
            let outcome = self.epoch().and_then(|epoch| {
                work(&epoch)?;
                epoch.wait()
            });
            match outcome {
                Ok(()) | Err(Error::EpochOver | Error::Ending) => {}
                Err(fault) => return Err(fault),
            }
            if let Some(ending) = self.session.state().ending.clone() {
                return Ok(ending);
            }
        }
    }

    /// What this id last [saved](Epoch::save), in any attempt and in any run of the job.
    pub fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let Some(Saved { epoch, base64 }) = self.session.call(TeamCall::Load)?.checkpoint else {
            return Ok(None);
        };
        Ok(Some(Checkpoint { epoch, data: BASE64_STANDARD.decode(base64).map_err(Error::failed)? }))
    }

    /// A sign of life, for long work under `heartbeat`. It does not wait, so it suits a hot loop.
    /// Every other call that can fail is one too, for as long as it takes.
    pub fn heartbeat(&self) {
        self.session.alive_during(|| {});
    }

    /// Ends the job as succeeded. Every member, this one too, then gets its exit step.
    pub fn succeed(&self) -> Result<()> {
        self.session.call(TeamCall::End { failure: None })?;
        Ok(())
    }

    /// Ends the job as failed, even from an exit step. At most 256 bytes of `why` are kept.
    pub fn fail(&self, why: &str) -> Result<()> {
        let kept = &why[..why.floor_char_boundary(FLAG_BYTES)];
        self.session.call(TeamCall::End { failure: Some(kept.into()) })?;
        Ok(())
    }

    fn at_epoch(&self, number: u64) -> Epoch {
        Epoch { session: Arc::clone(&self.session), served_by: self.served_by, number }
    }
}
