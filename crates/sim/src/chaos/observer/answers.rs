//! What must hold of everything that a client is told.

use std::sync::Arc;

use ganger_api::{Job, JobState};
use ganger_core::{Command, NodeCommand, Time};
use ganger_spec::{Action, JobId, JobSpec, Role, TaskIx};

use super::{Check, Known, Observer, policies::may_do, require};
use crate::{
    engine::Excuse,
    rig::{Label, Request},
};

impl Observer {
    pub fn learn_of(&mut self, id: JobId, spec: Arc<JobSpec>) {
        let known = Known {
            spec,
            seen: None,
            cancelled: None,
            suspended: None,
            suspend_was_sent: false,
            removal_was_sent: false,
            final_until: Time::default(),
            was_trimmed: false,
            was_moved: false,
            was_throttled: false,
            was_amended: false,
        };
        self.jobs.entry(id).or_insert(known);
    }

    /// A request that was sent may take effect even if it is never acknowledged.
    pub fn sent(&mut self, request: &Request) {
        self.note_change(request);
        match request {
            Request::Queues(specs) => {
                for queue in specs.iter().filter(|queue| !queue.paused) {
                    self.paused.remove(&queue.name);
                }
            }
            Request::Node(node, NodeCommand::Uncordon) => {
                self.cordoned.remove(node);
            }
            Request::Resize(id, spec) => self.resizes.sent(*id, &self.jobs[id].spec, spec),
            _ => {}
        }
        let (Request::Command(id, _) | Request::Remove(id) | Request::Update(id, _)) = request
        else {
            return;
        };
        let Some(job) = self.jobs.get_mut(id) else { return };
        match request {
            Request::Command(_, Command::Suspend) => job.suspend_was_sent = true,
            Request::Command(_, Command::Resume) => job.suspended = None,
            Request::Remove(_) => job.removal_was_sent = true,
            Request::Update(_, update) => {
                job.was_moved |= update.queue.is_some();
                job.was_throttled |= update.parallelism.is_some();
            }
            Request::Command(_, Command::Cancel { .. }) => job.was_trimmed = true,
            _ => {}
        }
    }

    pub fn acknowledged(&mut self, request: &Request) {
        match request {
            Request::Queues(specs) => self
                .paused
                .extend(specs.iter().filter(|queue| queue.paused).map(|queue| queue.name.clone())),
            Request::Update(id, update) => self.timeouts.acknowledged(*id, update),
            Request::Retry(id, retry) if retry.job.is_some() => self.timeouts.forget(*id),
            Request::Node(_, NodeCommand::Uncordon) => {}
            Request::Node(node, _) => {
                self.cordoned.insert(node.clone());
            }
            _ => {}
        }
        let Request::Command(id, command) = request else { return };
        let Some(job) = self.jobs.get_mut(id) else { return };
        let run = job.seen.as_ref().map(|seen| seen.run);
        match command {
            Command::Cancel { part: None, .. } => job.cancelled = run,
            Command::Suspend => job.suspended = run,
            _ => {}
        }
    }

    /// Checks what a client `now` sees of the job against what it saw before. `clock` is the
    /// controller's.
    pub fn check_job(&mut self, id: JobId, now: Option<Job>, clock: Time) -> Check {
        let known = self.jobs.get_mut(&id).expect("a known job");
        let before = std::mem::replace(&mut known.seen, now.clone());
        known.final_until = known.final_until.max(clock);
        let known = &self.jobs[&id];
        let Some(job) = now else {
            let Some(before) = before else { return Ok(()) };
            let is_due = before
                .expires_at
                .is_some_and(|at| at.as_microsecond() as u64 <= known.final_until.0);
            require!(
                before.state.is_final() && (is_due || known.removal_was_sent),
                "job {id} was lost"
            );
            return Ok(());
        };
        let state = job.state;
        let total: u64 = known.spec.tasks.values().map(|task| task.replica_count()).sum();
        let was_resized = self.resizes.may_have_changed(id);
        // A replica that was taken away counts while it is being stopped.
        let surplus = if was_resized { job.replicas.running + job.replicas.pending } else { 0 };
        require!(
            (total..=total + surplus).contains(&job.replicas.total),
            "job {id} has lost count of its replicas"
        );
        require!(
            known.cancelled != Some(job.run) || job.verdict.is_some(),
            "job {id} forgot its cancel"
        );
        let heeds_suspend = matches!(job.why.reason.as_deref(), Some("suspended" | "suspending"));
        require!(
            known.suspended != Some(job.run) || heeds_suspend || job.verdict.is_some(),
            "job {id} forgot its suspend"
        );
        let has_timed_out =
            job.why.message.as_ref().is_some_and(|message| message.contains("it timed out"));
        require!(
            !(has_timed_out
                && known.spec.suspend_resets_timeout
                && known.suspended == Some(job.run)),
            "job {id} timed out while its clock was stopped"
        );
        require!(
            state != JobState::Pending || job.why.reason.is_some(),
            "job {id} waits without a reason"
        );
        if let Some(before) = before.as_ref().filter(|before| before.run >= job.run) {
            require!(before.run == job.run, "job {id} went back to an earlier run");
            require!(
                !before.state.is_final() || before.state == state,
                "job {id} changed its final state"
            );
            let stands = before.verdict.is_none_or(|verdict| {
                verdict == JobState::Succeeded || job.verdict == Some(verdict)
            });
            require!(stands, "job {id} changed its verdict");
            require!(
                before.replicas.succeeded <= job.replicas.succeeded
                    || was_resized
                    || known.spec.all_policies().any(|policy| policy.action.restarts()),
                "job {id} forgot a success"
            );
        }
        let has_changed =
            before.is_none_or(|before| (before.run, before.state) != (job.run, state));
        if has_changed && (state.is_final() || state == JobState::Suspended) {
            self.check_at_rest(&job, &known.spec)?;
        }
        Ok(())
    }

    /// What was cut short has not succeeded. Only a sidecar is meant to end so.
    fn check_successes(&self, job: &Job, spec: &JobSpec) -> Check {
        let mut most = 0;
        for (position, task) in (0..).zip(spec.tasks.values()) {
            let lives = self.lives_of_task(job.id, TaskIx(position));
            let clean = lives.filter(|life| life.exited_cleanly()).count() as u64;
            most +=
                if task.sidecar { task.replica_count() } else { clean.min(task.replica_count()) };
        }
        require!(
            job.replicas.succeeded <= most,
            "job {} counts a success that it never had",
            job.id
        );
        Ok(())
    }

    /// Done means done.
    fn check_at_rest(&self, job: &Job, spec: &JobSpec) -> Check {
        let id = job.id;
        for life in self.lives_of(id).filter(|life| life.is_alive()) {
            let is_named =
                job.why.message.as_ref().is_some_and(|message| message.contains("abandoned"));
            let is_excused = match life.excuse {
                Some(Excuse::NodeSilent) => true,
                Some(Excuse::Abandoned) => {
                    !job.state.is_final() || (is_named && job.state != JobState::Succeeded)
                }
                None => false,
            };
            require!(is_excused, "job {id} is at rest while {} is alive", Label(&life.start));
        }
        if job.state == JobState::Succeeded {
            for life in self.lives_of(id) {
                let counts = life.run == job.run && life.excuse.is_none();
                require!(
                    !(counts && life.is_unsynced),
                    "job {id} succeeded before the output of {} was on the disk",
                    Label(&life.start)
                );
            }
        }
        let counts = job.replicas;
        require!(
            !job.state.is_final() || counts.pending + counts.running == 0,
            "job {id} ended with work left"
        );
        self.check_successes(job, spec)?;
        if job.state != JobState::Succeeded || may_do(spec, Action::SucceedJob) {
            return Ok(());
        }
        require!(counts.total > 0, "job {id} succeeded by having no replicas");
        if !spec.succeed_when.is_empty() {
            let is_met = spec.succeed_when.iter().any(|rule| self.is_met(id, spec, rule));
            require!(is_met, "job {id} succeeded with no success rule met");
            let may_end_early = spec.succeed_when.iter().any(|rule| !rule.at_end);
            let has_only_main = spec.tasks.values().all(|task| task.role() == Role::Main);
            require!(
                may_end_early || !has_only_main || counts.succeeded + counts.failed == counts.total,
                "job {id} succeeded before its end"
            );
            return self.check_failures_were_heeded(job, spec);
        }
        // What nothing could have kept from running must have run, and succeeded.
        for (position, (name, task)) in spec.tasks.iter().enumerate() {
            let is_certain = task.after.is_empty()
                && task.after_any.is_empty()
                && !task.sidecar
                && !task.allow_failure;
            if !is_certain {
                continue;
            }
            for index in 0..task.replica_count() as u32 {
                let mut lives = self.lives_of_task(id, TaskIx(position as u32));
                let succeeded =
                    lives.any(|life| life.start.index == index && life.exited_cleanly());
                require!(succeeded, "job {id} succeeded without {name}/{index}");
            }
        }
        Ok(())
    }
}
