//! Making a team into the gang that the scheduler places.

use crate::{Gang, JobSpec, Restart, TaskIx};

impl JobSpec {
    /// Makes the team a gang, as no part of it gets far without the rest. Returns its task.
    pub fn form_team(&mut self) -> Option<TaskIx> {
        let position = self.tasks.values().position(|task| task.team.is_some())?;
        let task = &mut self.tasks[position];
        let min = Some(task.members());
        task.gang = Some(Gang { name: None, min, restart: Restart::Member, tolerant: true });
        Some(TaskIx(position as u32))
    }
}
