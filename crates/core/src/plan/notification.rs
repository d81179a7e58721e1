//! The plan of the job that runs another job's `notify`.

use ganger_spec::{JobId, Name, Span};

use crate::{Origin, Plan, Submission};

/// A message can quote what a task has said, and has to fit in a variable.
const LONGEST_MESSAGE: usize = 4096;

/// A run that has ended, with the settings that its job had by then.
pub(crate) struct EndedRun {
    pub job: JobId,
    pub run: u32,
    pub queue: Name,
    pub priority: i32,
    pub ttl: Span,
    pub verdict: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Plan {
    /// The plan of the job that tells of this run's end, if the job has `notify`.
    pub(crate) fn notification(&self, ended: EndedRun) -> Option<Self> {
        let EndedRun { job, run, queue, priority, ttl, verdict, reason, message } = ended;
        let own = &*self.submission;
        let mut spec = own.spec.notification()?;
        if let Some(task) = &own.notify_task {
            spec.tasks[0].clone_from(task);
        }
        spec.queue = Some(queue);
        spec.priority = Some(priority);
        spec.ttl = Some(ttl);
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        for (name, value) in [
            ("GANGER_JOB_NAME", own.spec.name.as_str()),
            ("GANGER_VERDICT", verdict),
            ("GANGER_REASON", reason),
            ("GANGER_MESSAGE", message),
        ] {
            spec.env.insert(name.into(), value.replace('\0', " "));
        }
        Some(Self::new(Submission {
            folder: own.folder.clone(),
            captured: own.captured.clone(),
            secret: own.secret,
            origin: Some(Origin::Notification { job, run }),
            run_as: own.run_as.clone(),
            groups: own.groups.clone(),
            snapshot: own.snapshot.clone(),
            settings: own.settings.clone(),
            ..Submission::bare(spec)
        }))
    }
}
