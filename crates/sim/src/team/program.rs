//! What each process of the team does: flag, save, move on, and at last its exit step.

use ganger_core::{AttemptId, Checkpoint, Exit, MemberCall};
use ganger_spec::Name;

use super::{Check, JOB, Run};
use crate::random::chance;

const LAST_EPOCH: u64 = 6;

/// One process of the team: its faults, and what it last heard.
#[derive(Debug, Clone, Copy, Default)]
pub struct Program {
    pub is_frozen: bool,
    pub is_stopping: bool,
    /// The process never finishes its exit step.
    pub hangs_at_exit: bool,
    id: Option<u32>,
    epoch: u64,
    is_ending: bool,
    calls_done: u32,
}

impl Run {
    pub(super) fn let_programs_act(&mut self) -> Check {
        let mut callers: Vec<_> = self.rig.engine.running().map(|(id, _)| id).collect();
        self.rng.shuffle(&mut callers);
        let ghost = self
            .rng
            .choice(self.programs.keys().copied())
            .filter(|attempt| !callers.contains(attempt));
        for attempt in callers {
            self.act(attempt)?;
        }
        if let Some(ghost) = ghost
            && self.strikes("a call from the past")
        {
            self.step(Some((ghost, self.next_call(ghost))))?;
        }
        Ok(())
    }

    fn next_call(&self, attempt: AttemptId) -> MemberCall {
        let Program { id, epoch, is_ending, calls_done, .. } = self.programs[&attempt];
        let mark = format!("{} at {}", attempt.0, self.history.len());
        match (id, calls_done) {
            (None, _) => MemberCall::Join { address: attempt.0.to_string() },
            _ if is_ending => MemberCall::Heartbeat,
            (_, 0) => MemberCall::Flag { epoch, link: Name::resembling("all"), value: mark },
            (_, 1) => MemberCall::Save(Checkpoint { epoch, base64: mark }),
            _ if epoch >= LAST_EPOCH => {
                MemberCall::End { failure: attempt.0.is_multiple_of(7).then_some(mark) }
            }
            _ if self.observer.uses_barrier => MemberCall::Arrive(epoch),
            _ => MemberCall::Advance(epoch),
        }
    }

    fn act(&mut self, attempt: AttemptId) -> Check {
        let program = *self.programs.entry(attempt).or_default();
        let node = self.rig.engine.held.get(&attempt).map(|held| &held.start.node);
        let is_cut_off =
            node.is_none_or(|node| self.rig.engine.nodes[node].cut_off_since.is_some());
        // A node that its orchestrator cannot reach may reach the controller all the same.
        if program.is_frozen || (is_cut_off && attempt.0.is_multiple_of(2)) {
            self.observer.note_silence(attempt);
            return Ok(());
        }
        let is_through = program.is_ending && !program.hangs_at_exit && !program.is_stopping;
        if let Some(id) = program.id
            && is_through
            && chance(&mut self.rng, 30)
        {
            self.note(format_args!("{attempt:?} finishes the exit step of member {id}"));
            self.observer.note_exit_step(id);
            self.observer.note_silence(attempt);
            self.rig.engine.end(attempt, Exit::Code(0));
            return Ok(());
        }
        let is_taken = self.step(Some((attempt, self.next_call(attempt))))?;
        let hangs_at_exit = program.hangs_at_exit
            || (program.id.is_none() && self.rng.u8(..) < 20 && self.strikes("a slow exit step"));
        let mut next = Program { hangs_at_exit, ..self.programs[&attempt] };
        next.calls_done += u32::from(is_taken && program.id.is_some());
        let core = self.rig.controller().core();
        if let Some(job) = core.job(JOB)
            && core.team_of(attempt).is_ok()
        {
            let team = job.record().run.team.clone().unwrap_or_default();
            if is_taken {
                next.id = next.id.or(job.member_of(attempt));
            }
            if program.id.is_none() || self.rng.bool() {
                if next.epoch != team.epoch {
                    next.calls_done = 0;
                }
                next.epoch = team.epoch;
                next.is_ending = team.ending.is_some();
            }
        }
        if let Some(id) = next.id
            && program.id.is_none()
        {
            self.observer.check_join(&self.rig.engine, attempt, id, &mut self.tally)?;
        }
        self.programs.insert(attempt, next);
        Ok(())
    }
}
