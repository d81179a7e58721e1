//! One member of a team.

use std::{
    env, fmt,
    net::{IpAddr, Ipv4Addr, TcpListener},
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    Epoch, Error, Result,
    controller::Controller,
    peer,
    session::{Session, State},
    wire::{FLAG_BYTES, HOST_VARIABLE, Saved, TeamCall},
};

/// This process, as a member of its team. Clones share it.
#[derive(Clone)]
pub struct Member {
    pub(crate) session: Arc<Session>,
    /// Otherwise another process of the same attempt does.
    pub(crate) serves_data: bool,
}

/// How a member has ended the job.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It succeeds, if every exit step does.
    Succeeded,
    /// With that member's words.
    Failed(String),
}

/// What was last saved for a member's id.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The epoch in which it was saved. That is the current one, if the member was lost after saving.
    pub epoch: u64,
    /// What was saved.
    pub data: Vec<u8>,
}

/// It leaves out the member's credentials.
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
        let ip = if host.is_some() {
            IpAddr::from(Ipv4Addr::UNSPECIFIED)
        } else {
            controller.own_ip()?
        };
        let listener = TcpListener::bind((ip, 0)).map_err(Error::failed)?;
        let bound = listener.local_addr().map_err(Error::failed)?;
        let address =
            host.map_or_else(|| bound.to_string(), |host| format!("{host}:{}", bound.port()));
        let session = Session::open(controller, TeamCall::Join { address })?;
        peer::serve(&session, listener)?;
        Ok(Self { session, serves_data: true })
    }

    /// For a further process of an attempt, in which another has [joined](Self::join). It acts as
    /// that member, for as long as that process lives.
    pub fn attach() -> Result<Self> {
        let session = Session::open(Controller::from_env()?, TeamCall::Heartbeat)?;
        session.spawn(peer::mind_own_server)?;
        Ok(Self { session, serves_data: false })
    }

    /// From 0. After a takeover it differs from `GANGER_INDEX`.
    pub fn id(&self) -> u32 {
        self.session.charter.id
    }

    /// The number of members, standbys apart.
    pub fn team_size(&self) -> u32 {
        self.session.charter.members
    }

    /// The ids that one of the job file's `links` leads to from this member, in rising order.
    pub fn neighbours(&self, link: &str) -> Result<&[u32]> {
        let links = &self.session.charter.neighbours;
        links.get(link).map(Vec::as_slice).ok_or_else(|| {
            let known: Vec<_> = links.keys().collect();
            Error::Invalid(format!("the team has no link {link:?}; its links are {known:?}"))
        })
    }

    /// The `HOST:PORT` at which a member serves its data. It waits for one that is being replaced.
    pub fn address(&self, id: u32) -> Result<String> {
        self.wait(|state| match state.seat(id)? {
            seat if seat.is_done => Err(Error::MemberDone(id)),
            seat => Ok(seat.address.clone()),
        })
    }

    /// The current epoch, or [`Error::Ending`].
    pub fn epoch(&self) -> Result<Epoch> {
        let number = self.wait(|state| state.check(state.epoch).map(|()| Some(state.epoch)))?;
        Ok(Epoch { member: self.clone(), number })
    }

    /// The latest epoch, also once the job is ending.
    pub fn last_epoch(&self) -> Epoch {
        Epoch { member: self.clone(), number: self.session.state().epoch }
    }

    /// The epoch of this number, for a process that was told it. Fails if it is yet to come.
    pub fn epoch_numbered(&self, number: u64) -> Result<Epoch> {
        if number > self.session.state().epoch {
            self.session.call(TeamCall::Heartbeat)?;
        }
        match number > self.session.state().epoch {
            true => Err(Error::Invalid(format!("epoch {number} has not begun"))),
            false => Ok(Epoch { member: self.clone(), number }),
        }
    }

    /// Calls `step` for the current epoch, and again whenever a later one has begun, until a member
    /// ends the job. What follows it is the exit step.
    ///
    /// A step that returns [`Error::EpochOver`] or [`Error::Ending`] has been overtaken, which is no fault.
    pub fn run(&self, mut step: impl FnMut(&Epoch) -> Result<()>) -> Result<Ending> {
        loop {
            match self.epoch().and_then(|epoch| step(&epoch).and_then(|()| epoch.wait())) {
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
        let decode = |Saved { epoch, base64 }| {
            Ok(Checkpoint { epoch, data: BASE64_STANDARD.decode(base64).map_err(Error::failed)? })
        };
        self.session.call(TeamCall::Load)?.checkpoint.map(decode).transpose()
    }

    /// A sign of life, for long work under `heartbeat`. It does not wait, so it suits a hot loop.
    /// Every other call that can fail is one too, for as long as it takes.
    pub fn heartbeat(&self) {
        self.session.alive(|| {});
    }

    /// Ends the job as succeeded. Every member, this one too, then gets its exit step.
    pub fn succeed(&self) -> Result<()> {
        self.session.call(TeamCall::End { failure: None }).map(drop)
    }

    /// Ends the job as failed, even from an exit step. At most 256 bytes of `why` are kept.
    pub fn fail(&self, why: &str) -> Result<()> {
        self.session
            .call(TeamCall::End {
                failure: Some(why[..why.floor_char_boundary(FLAG_BYTES)].into()),
            })
            .map(drop)
    }

    pub(crate) fn wait<T>(&self, look: impl FnMut(&mut State) -> Result<Option<T>>) -> Result<T> {
        self.session.alive(|| self.session.until(look))
    }
}
