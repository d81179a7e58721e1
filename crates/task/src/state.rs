//! What a member knows of its team.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    error::{Error, Result},
    wire::{MemberNews, TeamNews},
};

/// How a member has ended the job.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The job succeeds, if every exit step does.
    Succeeded,
    /// The job fails, with that member's words.
    Failed(String),
}

/// The team as of the newest reply from the controller, and this member's own data.
///
/// The state only moves forward, and flags and published data never outlive their epoch.
#[derive(Default)]
pub struct State {
    pub version: u64,
    pub epoch: u64,
    pub ending: Option<Ending>,
    /// Indexed by id.
    pub members: Vec<MemberNews>,
    /// This epoch's flags, by link and sender.
    pub flags: BTreeMap<(String, u32), String>,
    /// What this member offers in this epoch, by name.
    pub published: HashMap<String, Arc<[u8]>>,
    /// Why this process can no longer follow its team.
    pub lost: Option<Error>,
    /// The number of calls under way, each of which is a sign of life.
    pub active_calls: usize,
    /// There has been a sign of life since the last heartbeat.
    pub was_active: bool,
}

impl State {
    pub fn new(team_size: u32) -> Self {
        Self { members: vec![MemberNews::default(); team_size as usize], ..Self::default() }
    }

    /// Fails if the epoch is over. One that is yet to come passes, as news of it may be on its way.
    pub fn check_epoch(&self, epoch: u64) -> Result<()> {
        if self.ending.is_some() {
            Err(Error::Ending)
        } else if self.epoch > epoch {
            Err(Error::EpochOver)
        } else {
            Ok(())
        }
    }

    pub fn member(&self, id: u32) -> Result<&MemberNews> {
        self.members.get(id as usize).ok_or_else(|| {
            let last = self.members.len() - 1;
            Error::Invalid(format!("there is no member {id}; ids go from 0 to {last}"))
        })
    }

    /// Like [`Self::member`], but fails for one that has exited for good.
    pub fn remaining_member(&self, id: u32) -> Result<&MemberNews> {
        let member = self.member(id)?;
        if member.is_done { Err(Error::MemberDone(id)) } else { Ok(member) }
    }

    pub fn members_done(&self) -> usize {
        self.members.iter().filter(|member| member.is_done).count()
    }

    /// Replies overtake one another, and each holds all that is newer than what its call had seen.
    pub fn update(&mut self, news: &mut TeamNews) {
        if news.version <= self.version {
            return;
        }
        if news.epoch != self.epoch {
            self.flags.clear();
            self.published.clear();
        }
        self.version = news.version;
        self.epoch = news.epoch;
        self.ending = match news.failure.take() {
            _ if !news.is_ending => None,
            Some(why) => Some(Ending::Failed(why)),
            None => Some(Ending::Succeeded),
        };
        for member in news.members.drain(..) {
            if let Some(known) = self.members.get_mut(member.id as usize) {
                *known = member;
            }
        }
        self.flags.extend(news.flags.drain(..).map(|flag| ((flag.link, flag.from), flag.value)));
    }
}
