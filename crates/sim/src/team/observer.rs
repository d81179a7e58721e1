//! Checks a team's promises by the fake engine, the calls and what is stored. It calls none of the
//! core's logic.

use std::collections::{BTreeMap, BTreeSet};

use ganger_controller::load;
use ganger_core::{AttemptId, EventKind, Fault, MemberCall};

use super::{Check, JOB};
use crate::{Tally, engine::Engine, rig::Rig};

/// What the team's processes have been told and have asked for so far.
#[derive(Default)]
pub struct Observer {
    pub members: u32,
    pub uses_barrier: bool,
    /// A member has asked to fail the job.
    pub was_failed: bool,
    epoch: u64,
    /// The id that each process was told, and the last process to be told each id.
    ids: BTreeMap<AttemptId, u32>,
    holders: BTreeMap<u32, AttemptId>,
    arrived: BTreeSet<(u64, u32)>,
    /// Each member's flag and checkpoint, as last seen in the store.
    stored: BTreeMap<u32, [Option<String>; 2]>,
    exit_steps: BTreeSet<u32>,
    silent: BTreeSet<AttemptId>,
    /// Attempts by index and number.
    known: BTreeMap<(u32, u32), AttemptId>,
}

impl Observer {
    pub fn new(members: u32, uses_barrier: bool) -> Self {
        Self { members, uses_barrier, ..Self::default() }
    }

    pub fn note_silence(&mut self, attempt: AttemptId) {
        self.silent.insert(attempt);
    }

    pub fn note_exit_step(&mut self, id: u32) {
        self.exit_steps.insert(id);
    }

    pub fn check_join(
        &mut self,
        engine: &Engine,
        attempt: AttemptId,
        id: u32,
        tally: &mut Tally,
    ) -> Check {
        self.ids.insert(attempt, id);
        let is_own = engine.held.get(&attempt).is_none_or(|held| held.start.index == id);
        tally.count("team", if is_own { "joined" } else { "took over" });
        match self.holders.insert(id, attempt) {
            Some(other_holder)
                if engine.unexcused().any(|(running, _)| running == other_holder) =>
            {
                Err(format!("{attempt:?} is member {id}, and so is {other_holder:?}"))
            }
            _ => Ok(()),
        }
    }

    /// Checks a step: whatever has changed must be the work of this call, and what was acknowledged
    /// must have changed.
    pub fn check_step(
        &mut self,
        rig: &mut Rig,
        call: Option<&(AttemptId, MemberCall)>,
        is_acknowledged: bool,
        tally: &mut Tally,
    ) -> Check {
        self.known.extend(
            rig.engine.held.iter().map(|(id, held)| ((held.start.index, held.start.number), *id)),
        );
        let Some(record) = load::record(&rig.store, JOB).expect("a sound store") else {
            return Ok(());
        };
        let epoch = record.run.team.as_ref().map_or(0, |team| team.epoch);
        let members = load::job(&rig.store, record).expect("a sound store").members;
        let caller = call
            .and_then(|(from, _)| self.ids.get(from).filter(|id| self.holders[*id] == *from))
            .copied();
        let mut moves = false;
        let mut writes = [None, None];
        let from_holder = if caller.is_some() { call.map(|(_, call)| call) } else { None };
        match from_holder {
            Some(MemberCall::Advance(from)) if *from == self.epoch => moves = true,
            Some(MemberCall::Arrive(at)) if *at == self.epoch => {
                self.arrived.extend(caller.map(|id| (*at, id)));
                moves = (0..self.members).all(|id| self.arrived.contains(&(*at, id)));
            }
            Some(MemberCall::Flag { epoch, value, .. }) if *epoch == self.epoch => {
                writes[0] = Some(value)
            }
            Some(MemberCall::Save(saved)) if saved.epoch == self.epoch => {
                writes[1] = Some(&saved.base64)
            }
            Some(MemberCall::End { failure }) => self.was_failed |= failure.is_some(),
            Some(MemberCall::Heartbeat) => {}
            _ if matches!(call, None | Some((_, MemberCall::Join { .. }))) => {}
            _ if is_acknowledged => {
                return Err("a call of an old epoch or an old attempt was taken".into());
            }
            _ => tally.count(
                "team",
                if caller.is_some() { "old epoch refused" } else { "old attempt refused" },
            ),
        }
        let must_move = moves && is_acknowledged && !self.uses_barrier;
        if !(self.epoch + u64::from(must_move)..=self.epoch + u64::from(moves)).contains(&epoch) {
            return Err(format!("the epoch went from {} to {epoch}", self.epoch));
        }
        self.epoch = epoch;
        for (id, member) in members {
            let saved = load::checkpoint(&rig.store, JOB, id).expect("a sound store");
            let found = [
                member.flags.into_values().next().map(|flag| flag.value),
                saved.map(|saved| saved.base64),
            ];
            let before = self.stored.insert(id, found.clone()).unwrap_or_default();
            for ((found, before), written) in found.iter().zip(before).zip(writes) {
                let written = if caller == Some(id) { written } else { None };
                let may_stay = written.is_none() || !is_acknowledged;
                if !((may_stay && *found == before)
                    || (written.is_some() && found.as_ref() == written))
                {
                    return Err(format!(
                        "member {id} had {before:?}, wrote {written:?}, and has {found:?}"
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn check_end(&self, rig: &Rig, has_succeeded: bool) -> Check {
        if let Some((live, _)) = rig.engine.unexcused().next() {
            return Err(format!("the job is final, and {live:?} runs"));
        }
        if let Some(id) =
            (0..self.members).find(|id| has_succeeded && !self.exit_steps.contains(id))
        {
            return Err(format!("the job has succeeded without the exit step of member {id}"));
        }
        for event in load::events(&rig.store, JOB).expect("a sound store") {
            let EventKind::AttemptFailed { failure, .. } = event.what else { continue };
            let attempt = self.known.get(&(failure.index, failure.attempt));
            let is_excused = |attempt: &AttemptId| self.silent.contains(attempt);
            if matches!(failure.fault, Fault::Silent(_)) && !attempt.is_some_and(is_excused) {
                return Err(format!("{failure}, though it kept calling"));
            }
        }
        Ok(())
    }
}
