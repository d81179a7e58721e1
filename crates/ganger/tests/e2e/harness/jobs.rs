//! Submitting jobs and looking at them.

use ganger_api::{Job, JobDetail, JobState, Reason, Replica, Task};

use super::{Sandbox, assert_mentions, poll};

impl Sandbox {
    /// Submits a job file, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, yaml: &str) -> String {
        self.write("job.yaml", yaml);
        self.submit_with("job.yaml")
    }

    #[track_caller]
    pub fn submit_with(&self, arguments: &str) -> String {
        self.ok(&format!("submit {arguments}")).text().trim_end().into()
    }

    #[track_caller]
    pub fn status(&self, job: &str) -> JobDetail {
        self.ok(&format!("status {job} --json")).json()
    }

    #[track_caller]
    pub fn state(&self, job: &str) -> JobState {
        self.status(job).job.state
    }

    #[track_caller]
    pub fn jobs(&self) -> Vec<Job> {
        self.ok("ls --json").json()
    }

    #[track_caller]
    pub fn task(&self, job: &str, name: &str) -> Task {
        self.status(job).tasks.into_iter().find(|task| task.name.as_str() == name).unwrap()
    }

    #[track_caller]
    pub fn replicas(&self, part: &str) -> Vec<Replica> {
        self.ok(&format!("tasks {part} --json")).json()
    }

    /// The only replica of a job or of `JOB/TASK`.
    #[track_caller]
    pub fn replica(&self, part: &str) -> Replica {
        let [replica] = self.replicas(part).try_into().unwrap();
        replica
    }

    #[track_caller]
    pub fn reaches(&self, job: &str, state: JobState) -> Job {
        poll(|| Some(self.state(job)).filter(|&now| now == state || now.is_final()));
        let detail = self.status(job);
        assert_eq!(detail.job.state, state, "{detail:#?}");
        detail.job
    }

    /// Runs `ganger wait`, whose exit status must agree with the final state.
    #[track_caller]
    pub fn ends(&self, job: &str, state: JobState) -> Job {
        let wait = self.run(&format!("wait {job}"));
        let detail = self.status(job);
        assert_eq!(detail.job.state, state, "{}\n{detail:#?}", wait.output);
        wait.exits(i32::from(state != JobState::Succeeded));
        detail.job
    }

    #[track_caller]
    pub fn assert_nothing_is_reserved(&self) {
        let resources = self.server().resources;
        assert!(resources.iter().all(|resource| resource.used == 0.0), "{resources:?}");
    }
}

/// The reason has this code, and its message mentions all of `parts`.
#[track_caller]
pub fn assert_reason(why: &Reason, code: &str, parts: &[&str]) {
    assert_eq!(why.reason.as_deref(), Some(code), "{why:?}");
    assert_mentions(why.message.as_deref().unwrap_or_default(), parts);
}
