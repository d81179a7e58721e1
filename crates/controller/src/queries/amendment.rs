//! Makes a job's new plan out of the changes that come with a retry or an update. Checking and
//! lowering take time in proportion to the job, so none of this should run on the controller's thread.

use std::sync::Arc;

use ganger_api::{Error, Retry};
use ganger_core::{Amendment, Date, Job, Plan, Submission, TaskState};
use ganger_spec::{JobSpec, Name, Problem, Resources, Role, Span, TaskIx, validate};

use super::part::find_part;
use crate::error::refused;

/// The most tasks whose new resources get an event each.
const MOST_NOTED: usize = 20;

/// What the caller's rights and the engine have to say of a changed job.
pub trait Admission {
    /// Makes a submission of an edited job, with what was captured for the `old` one.
    fn admit_edited(&self, spec: JobSpec, old: &Submission) -> Result<Submission, Error>;

    /// Fits the job to the engine again, now that these tasks have other resources.
    fn admit_resized(&self, submission: &mut Submission, tasks: &[TaskIx]) -> Result<(), Error>;
}

/// Admits every change as it is, for a controller that runs without a real engine.
pub struct AsWritten;

impl Admission for AsWritten {
    fn admit_edited(&self, spec: JobSpec, old: &Submission) -> Result<Submission, Error> {
        Ok(Submission { spec, ..old.clone() })
    }

    fn admit_resized(&self, _: &mut Submission, _: &[TaskIx]) -> Result<(), Error> {
        Ok(())
    }
}

/// Writes into the submitted job what `update` has changed beside it for this and later runs.
pub fn take_in_updates(spec: &mut JobSpec, job: &Job) {
    let record = job.record();
    if spec.queue() != record.queue {
        spec.queue = Some(record.queue.clone());
    }
    if spec.priority.unwrap_or(0) != record.priority {
        spec.priority = Some(record.priority);
    }
    if spec.ttl() != record.ttl {
        spec.ttl = Some(record.ttl);
    }
    spec.timeout = record.timeout.or(spec.timeout);
    spec.labels.clone_from(&record.labels);
    spec.concurrency.clone_from(&record.concurrency);
    if record.is_at_updated {
        spec.at = record.run.not_before.map(Date::timestamp);
    }
    if record.is_after_updated {
        let listed = |any| {
            let entries = job.awaited().iter().filter(|awaited| awaited.any == any);
            entries.map(|awaited| (awaited.job.into(), awaited.condition)).collect()
        };
        (spec.after, spec.after_any) = (listed(false), listed(true));
    }
    for (task, spec) in job.plan().tasks().zip(spec.tasks.values_mut()) {
        spec.timeout = job.task_record(task).timeout.or(spec.timeout);
    }
}

/// A submission on its way to becoming an [`Amendment`].
struct Draft {
    basis: Arc<Plan>,
    submission: Submission,
    resized: Vec<TaskIx>,
    notes: Vec<(Option<TaskIx>, String)>,
}

impl Draft {
    fn of(plan: &Arc<Plan>) -> Self {
        let submission = plan.submission.clone();
        Self { basis: Arc::clone(plan), submission, resized: Vec::new(), notes: Vec::new() }
    }

    fn refuse(&self, problem: Problem) -> Error {
        Error::invalid(format!("{}: {problem}", self.submission.spec.name))
    }

    fn replace(&mut self, mut spec: JobSpec, admission: &impl Admission) -> Result<(), Error> {
        let old = &self.submission;
        spec.inherit_from(&old.spec).map_err(|problem| self.refuse(problem))?;
        let mut new = admission.admit_edited(spec, old)?;
        new.spec.align_tasks_with(&old.spec).map_err(|problem| self.refuse(problem))?;
        new.spec.keep_found_items(&old.spec).map_err(|problem| self.refuse(problem))?;
        self.submission = new;
        self.notes.push((None, "file replaced".into()));
        Ok(())
    }

    fn set_resources(&mut self, tasks: Vec<TaskIx>, given: &Resources) {
        for task in &tasks {
            self.submission.spec.tasks[task.at()].override_resources(given);
        }
        let note = |task| (task, format!("resources set to {given}"));
        if tasks.len() <= MOST_NOTED {
            self.notes.extend(tasks.iter().copied().map(Some).map(note));
        } else {
            self.notes.push(note(None));
        }
        self.resized = tasks;
    }

    fn set_timeout(&mut self, task: Option<TaskIx>, timeout: Span) {
        match task {
            Some(task) => self.submission.spec.tasks[task.at()].timeout = Some(timeout),
            None => self.submission.spec.timeout = Some(timeout),
        }
        self.notes.push((task, format!("timeout set to {timeout}")));
    }

    fn finish(mut self, admission: &impl Admission) -> Result<Amendment, Error> {
        let spec = &self.submission.spec;
        if self.basis.spec().kubernetes.as_ref().is_some_and(|part| part.owner.is_some()) {
            let message = format!("{} belongs to an object in the cluster; change that", spec.name);
            return Err(Error::conflict(message));
        }
        if let Some(problem) = validate(spec).into_iter().next() {
            return Err(self.refuse(problem));
        }
        if !self.resized.is_empty() {
            admission.admit_resized(&mut self.submission, &self.resized)?;
        }
        let Self { basis, submission, resized, notes } = self;
        Ok(Amendment { basis, plan: Arc::new(Plan::new(submission)), resized, notes })
    }
}

/// The plan for a retry of the job, or of `only` one of its tasks, with the request's changes.
pub(super) fn for_retry(
    job: &Job,
    only: Option<TaskIx>,
    request: &Retry,
    admission: &impl Admission,
) -> Result<Amendment, Error> {
    let mut draft = Draft::of(job.plan());
    take_in_updates(&mut draft.submission.spec, job);
    if let Some(spec) = &request.job {
        draft.replace(JobSpec::clone(spec), admission)?;
    }
    if !request.env.is_empty() {
        let checked = draft.submission.spec.check_no_parameter_among(&request.env);
        checked.map_err(|problem| draft.refuse(problem))?;
        draft.submission.spec.override_env(&request.env);
        // Everybody can read events, and variables are private.
        draft.notes.push((None, "variables changed".into()));
    }
    if !request.resources.is_empty() {
        let tasks = only.map_or_else(|| tasks_to_mend(job), |task| vec![task]);
        draft.set_resources(tasks, &request.resources);
    }
    if only.is_some() && request.timeout.is_some() && request.task_timeout.is_some() {
        return Err(Error::invalid("with a task, both timeouts mean the same; give one"));
    }
    if let Some(timeout) = request.timeout {
        draft.set_timeout(only, timeout);
    }
    match (request.task_timeout, only) {
        (Some(timeout), Some(_)) => draft.set_timeout(only, timeout),
        (Some(timeout), None) => {
            draft.submission.spec.override_task_timeout(timeout);
            draft.notes.push((None, format!("timeout of each attempt set to {timeout}")));
        }
        (None, _) => {}
    }
    draft.finish(admission)
}

/// The tasks that failed; or else those that were cut short; or else those that never began. What
/// comes later in a pipeline has needs of its own.
fn tasks_to_mend(job: &Job) -> Vec<TaskIx> {
    let plan = job.plan();
    let failed: Vec<_> = plan.tasks().filter(|task| job.task_record(*task).failed > 0).collect();
    if !failed.is_empty() {
        return failed;
    }
    let is_left = |task: &TaskIx| {
        plan.role(*task) == Role::Main && job.task_state(*task) != TaskState::Succeeded
    };
    let (cut_short, never_began): (Vec<_>, Vec<_>) =
        plan.tasks().filter(is_left).partition(|task| job.task_record(*task).started.is_some());
    if cut_short.is_empty() { never_began } else { cut_short }
}

/// The tasks of a live job that an update gives other resources.
pub struct ResourceChange {
    plan: Arc<Plan>,
    tasks: Vec<TaskIx>,
}

impl ResourceChange {
    /// Chooses the task that is named, or else every main task, if it has replicas waiting. This part
    /// is brief.
    pub fn of(job: &Job, task: Option<&Name>) -> Result<Self, Error> {
        let plan = job.plan();
        let only = find_part(plan, task, None)?.map(|part| part.task);
        let is_meant = |task| only.map_or(plan.role(task) == Role::Main, |only| only == task);
        let waits = |task| job.task_counts(task).pending > 0;
        let tasks: Vec<_> = plan.tasks().filter(|task| is_meant(*task) && waits(*task)).collect();
        if tasks.is_empty() {
            let advice = match job.record().run.ended {
                Some(_) => "it has ended; `retry` takes resources too",
                None => {
                    "no replica has yet to start, and one that runs keeps what it has; suspend the job first"
                }
            };
            return Err(refused("update", job.record(), advice));
        }
        Ok(Self { plan: Arc::clone(plan), tasks })
    }

    pub fn plan(self, given: &Resources, admission: &impl Admission) -> Result<Amendment, Error> {
        let mut draft = Draft::of(&self.plan);
        draft.set_resources(self.tasks, given);
        draft.finish(admission)
    }
}
