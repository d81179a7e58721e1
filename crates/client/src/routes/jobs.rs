//! The routes that describe jobs, and act on them.

use std::io::Write;

use ganger_api::{
    Cancel, Job, JobBrief, JobDetail, JobQuery, JobUpdate, ListQuery, OutputsQuery, Part, Replica,
    ReplicaPage, ReplicasQuery, SuspendQuery, UpdatedJob, WaitQuery, Why,
};
use ganger_spec::{JobId, JobRef, JobSpec, Name};
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, Retry},
    error::{Error, Result},
    transport::{Request, item_path, with_query},
};

/// The most jobs or replicas that the server sends in one reply.
pub const LARGEST_PAGE: usize = 10_000;

pub(crate) fn job_path(job: &JobRef, rest: &str) -> String {
    item_path("jobs", job.name(), rest)
}

/// By the second try a name could mean another job, which an id cannot.
fn retry_if_by_id(job: &JobRef) -> Retry {
    Retry::when(job.id().is_some())
}

impl Client {
    /// One page of jobs, newest first.
    pub async fn jobs(&self, query: &ListQuery) -> Result<Vec<Job>> {
        self.get("/v1/jobs".into(), query).await
    }

    /// The newest `count` jobs that match, from as many pages as that takes.
    pub async fn newest_jobs(&self, query: ListQuery, count: usize) -> Result<Vec<Job>> {
        self.newest("/v1/jobs", query, count, |job: &Job| job.id).await
    }

    /// The same in brief, with each job's first replica.
    pub async fn newest_briefs(&self, query: ListQuery, count: usize) -> Result<Vec<JobBrief>> {
        self.newest("/v1/briefs", query, count, |job: &JobBrief| job.id).await
    }

    async fn newest<T: DeserializeOwned>(
        &self,
        path: &str,
        mut query: ListQuery,
        count: usize,
        id_of: fn(&T) -> JobId,
    ) -> Result<Vec<T>> {
        let mut jobs = Vec::new();
        loop {
            let asked = LARGEST_PAGE.min(count - jobs.len());
            query.limit = Some(asked);
            let page: Vec<T> = self.get(path.into(), &query).await?;
            let is_last = page.len() < asked;
            query.before = page.last().map(id_of);
            if jobs.is_empty() {
                jobs = page
            } else {
                jobs.extend(page)
            }
            if is_last || jobs.len() >= count {
                return Ok(jobs);
            }
        }
    }

    /// A job, without its tasks.
    pub async fn job(&self, job: &JobRef) -> Result<Job> {
        Ok(self.job_detail(job, None, 0).await?.job)
    }

    /// A job with its failures, and with up to `most_tasks` of its tasks, or only the one named.
    pub async fn job_detail(
        &self,
        job: &JobRef,
        task: Option<Name>,
        most_tasks: usize,
    ) -> Result<JobDetail> {
        self.get(job_path(job, ""), &JobQuery { task, tasks: Some(most_tasks) }).await
    }

    pub async fn spec(&self, job: &JobRef) -> Result<JobSpec> {
        self.get(job_path(job, "/spec"), &()).await
    }

    /// The job as it is now, in a form that can be submitted again from any folder.
    pub async fn job_file(&self, job: &JobRef) -> Result<JobSpec> {
        self.get(job_path(job, "/file"), &()).await
    }

    pub async fn why(&self, job: &JobRef) -> Result<Why> {
        self.get(job_path(job, "/why"), &()).await
    }

    pub async fn replicas(&self, job: &JobRef, query: &ReplicasQuery) -> Result<ReplicaPage> {
        self.get(job_path(job, "/replicas"), query).await
    }

    /// The first replica of a part.
    pub async fn replica(&self, job: &JobRef, part: &Part) -> Result<Replica> {
        let Part { task, index } = part.clone();
        let query = ReplicasQuery { task, index, limit: Some(1), ..ReplicasQuery::default() };
        let first = self.replicas(job, &query).await?.replicas.into_iter().next();
        first.ok_or_else(|| Error::Input(format!("job {job} has no such replica")))
    }

    /// Writes the files that the job's tasks kept to `out`, as a tar archive.
    pub async fn outputs(&self, job: JobId, query: &OutputsQuery, out: impl Write) -> Result<()> {
        let request = Request::get(with_query(job_path(&job.into(), "/outputs"), query)?);
        self.open(&request).await?.copy_to(out, "them").await
    }

    /// Returns once the run that `job` is in has ended.
    pub async fn wait(&self, job: &Job) -> Result<JobDetail> {
        let query = WaitQuery { run: Some(job.run), after: None };
        self.get(job_path(&job.id.into(), "/wait"), &query).await
    }

    /// Returns once the cancellation is recorded, which may be before anything has stopped.
    pub async fn cancel(&self, job: &JobRef, part: &Part, force: bool) -> Result<Job> {
        let cancel = Cancel { task: part.task.clone(), index: part.index, indexes: None, force };
        self.cancel_with(job, &cancel).await
    }

    /// Like [`Self::cancel`], with any request.
    pub async fn cancel_with(&self, job: &JobRef, cancel: &Cancel) -> Result<Job> {
        self.call(&Request::post(job_path(job, "/cancel"), cancel)?, retry_if_by_id(job)).await
    }

    /// Opens a new run, for what did not succeed.
    pub async fn retry(&self, job: &JobRef, request: &ganger_api::Retry) -> Result<UpdatedJob> {
        self.call(&Request::post(job_path(job, "/retry"), request)?, Retry::Never).await
    }

    pub async fn suspend(&self, job: &JobRef) -> Result<Job> {
        self.call(&Request::post_empty(job_path(job, "/suspend")), Retry::Never).await
    }

    /// Suspends a job that waits, with no attempt running or starting. Any other is returned as it is.
    pub async fn suspend_if_waiting(&self, job: &JobRef) -> Result<Job> {
        let path = with_query(job_path(job, "/suspend"), &SuspendQuery { if_waiting: Some(true) })?;
        self.call(&Request::post_empty(path), Retry::Never).await
    }

    /// Has the job's attempts stopped, and run again at no cost in retries. Returns once that is
    /// recorded, which may be before anything has stopped.
    pub async fn requeue(&self, job: &JobRef) -> Result<Job> {
        self.call(&Request::post_empty(job_path(job, "/requeue")), Retry::Never).await
    }

    pub async fn resume(&self, job: &JobRef) -> Result<Job> {
        self.call(&Request::post_empty(job_path(job, "/resume")), Retry::Never).await
    }

    pub async fn update(&self, job: &JobRef, update: &JobUpdate) -> Result<UpdatedJob> {
        self.call(&Request::post(job_path(job, "/update"), update)?, retry_if_by_id(job)).await
    }

    /// Removes a job that has ended, and its logs.
    pub async fn remove(&self, job: &JobRef) -> Result<Job> {
        self.call(&Request::delete(job_path(job, "")), Retry::Never).await
    }
}
