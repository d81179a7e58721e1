//! The rules for a job's own fields.

use super::Checker;
use crate::{Bytes, Calendar, Role, Span, TaskSpec, limits};

impl Checker<'_> {
    pub(super) fn job(&mut self) {
        let job = self.job;
        let named_like_id = job.name.looks_like_job_id();
        self.require(!named_like_id, &["name"], "a name of digits alone would look like a job id");
        let has_main = job.tasks.values().any(|task| task.role() == Role::Main);
        self.require(has_main, &["tasks"], "a job needs a task that is no sidecar or `finally`");
        let replicas = job.tasks.values().map(TaskSpec::replica_count);
        let allowed = replicas.filter(|count| *count <= limits::REPLICAS).sum();
        self.at_most(allowed, limits::REPLICAS, &["tasks"], "replicas");
        self.require(job.max_failures != Some(0), &["max_failures"], "must be at least 1");
        self.launch_settings(&job.env, &job.shell, &job.workdir, job.timeout);
        let keeps_enough = job.log_limit.is_none_or(|limit| limit >= Bytes::MIB);
        self.require(keeps_enough, &["log_limit"], "must be at least 1Mi");
        if let Some(Err((field, fault))) = job.schedule.as_ref().map(Calendar::of) {
            self.report(&["schedule", field], fault.0);
        }
        let applies = job.timeout.is_some() || !job.suspend_resets_timeout;
        self.require(applies, &["suspend_resets_timeout"], "has no effect without `timeout`");

        self.notify();

        if let Some(key) = &job.supersede {
            self.key(key, &["supersede"]);
        }
        self.settings();
    }

    pub(super) fn settings(&mut self) {
        let job = self.job;
        if let Some(concurrency) = &job.concurrency {
            self.key(&concurrency.key, &["concurrency", "key"]);
        }
        self.at_most(job.labels.len() as u64, limits::LABELS as u64, &["labels"], "labels");
        for (name, value) in &job.labels {
            let field = ["labels", name];
            let plain = !name.is_empty() && !name.contains(['=', ',']);
            self.require(plain, &field, "a label's name cannot be empty or hold `=` or `,`");
            let size = name.len().max(value.len());
            self.at_most(size as u64, limits::LABEL_BYTES as u64, &field, "bytes");
        }

        for (field, jobs) in [("after", &job.after), ("after_any", &job.after_any)] {
            self.at_most(jobs.len() as u64, limits::JOBS_AWAITED as u64, &[field], "jobs");
        }
    }

    fn key(&mut self, key: &str, field: &[&str]) {
        self.require(!key.is_empty(), field, "cannot be empty");
        self.at_most(key.len() as u64, limits::LABEL_BYTES as u64, field, "bytes");
    }

    fn notify(&mut self) {
        let job = self.job;
        let Some(command) = &job.notify else {
            let message = "has no effect without `notify`";
            self.require(job.notify_timeout.is_none(), &["notify_timeout"], message);
            return self.require(job.notify_image.is_none(), &["notify_image"], message);
        };
        self.command(command, &["notify"]);
        let longest = Span::secs(limits::NOTIFY_SECONDS);
        if job.notify_timeout.is_some_and(|limit| limit == Span::ZERO || limit > longest) {
            self.report(
                &["notify_timeout"],
                format!("must be more than zero, and at most {longest}"),
            );
        }
        let is_image = job.notify_image.as_ref().is_none_or(|image| !image.trim().is_empty());
        self.require(is_image, &["notify_image"], "cannot be empty");
    }
}
