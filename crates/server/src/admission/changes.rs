//! Admitting the changes that a retry or an update makes to a job.

use ganger_api::Error;
use ganger_controller::Admission;
use ganger_core::Submission;
use ganger_spec::{Env, JobSpec, TaskIx, validate_request};

use super::fit::fit;
use crate::{access::Caller, server_state::ServerState};

/// Admits one caller's changes. It may block.
pub struct ChangeAdmission<'a> {
    pub caller: &'a Caller,
    pub server: &'a ServerState,
}

impl Admission for ChangeAdmission<'_> {
    /// The caller must be the job's owner, as the job is fitted to the caller's account.
    fn admit_edited(&self, mut spec: JobSpec, old: &Submission) -> Result<Submission, Error> {
        // On a cluster the job stays in its namespace, unless the file names another.
        if let Some(namespace) =
            old.spec.kubernetes.as_ref().and_then(|part| part.namespace.clone())
        {
            spec.kubernetes.get_or_insert_default().namespace.get_or_insert(namespace);
        }
        validate_request(std::iter::once(&spec), &Env::new()).map_err(Error::invalid)?;
        let new = fit(spec, &old.folder, old.captured.clone(), self.caller, self.server)?;
        Ok(Submission {
            secret: old.secret.or(new.secret),
            origin: old.origin,
            snapshot: old.snapshot.clone(),
            settings: old.settings.clone(),
            ..new
        })
    }

    fn admit_resized(&self, submission: &mut Submission, tasks: &[TaskIx]) -> Result<(), Error> {
        let engine = &self.server.engine;
        // Only a cluster derives anything from a task's resources.
        if engine.runs_tasks_here() {
            return Ok(());
        }
        for task in tasks {
            let (name, spec) =
                submission.spec.tasks.get_index(task.at()).expect("a task of the job");
            if spec.kubernetes.as_ref().is_some_and(|part| part.pod.is_some()) {
                return Err(Error::invalid(format!(
                    "on Kubernetes, {name} has the resources of its pod template; edit the manifest, \
                     and pass it to `retry --file`"
                )));
            }
        }
        engine.admit(submission).map(drop)
    }
}
