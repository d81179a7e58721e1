//! What the operator needs of the server that it runs in.

use ganger_api::{Error, Queue, ReplicaState};
use ganger_engine::Remains;
use ganger_spec::{JobId, JobSpec, Name, QueueSpec};
use serde_json::Value;
use tokio::sync::watch;

use crate::progress::Progress;

/// What the operator can ask of a live job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Cancel,
    Suspend,
    Resume,
    SetPriority(i32),
}

/// A job that has not ended, and that was submitted with a key.
#[derive(Debug, Clone)]
pub struct LiveJob {
    pub id: JobId,
    pub key: String,
    pub namespace: String,
    /// An owner reference to its object.
    pub owner: Value,
}

/// Tells of changes to one job, which does not expire while the subscription lasts.
pub trait Subscription: Send + Sync {
    fn changed(&mut self) -> impl Future<Output = ()> + Send;
}

/// The server's jobs and queues, as the operator uses them. A change is on disk by the time that
/// its call returns.
pub trait Scheduler: Send + Sync {
    type Subscription: Subscription;

    /// `Invalid` is the job's own fault. A `Conflict`, as with a closed queue, may pass.
    fn submit(&self, job: JobSpec, key: String) -> impl Answer<JobId>;
    /// Like `submit`, for a job of which an earlier store has left something.
    fn take_over(&self, job: JobSpec, key: String, remains: Remains) -> impl Answer<JobId>;
    fn find(&self, key: String) -> impl Answer<Option<JobId>>;
    /// The live jobs, or only those of one name.
    fn live(&self, name: Option<Name>) -> impl Answer<Vec<LiveJob>>;
    fn spec(&self, job: JobId) -> impl Answer<JobSpec>;
    fn progress(&self, job: JobId) -> impl Answer<Progress>;
    /// The indexes of the replicas in that state, in rising order within each task.
    fn indexes(&self, job: JobId, state: ReplicaState) -> impl Answer<Vec<u32>>;
    /// An order does nothing to a job whose verdict is known, or that is gone.
    fn order(&self, job: JobId, order: Order) -> impl Answer<()>;
    /// Gives a live job the sizes of `spec`. The errors are as for [`Self::submit`].
    fn resize(&self, job: JobId, spec: JobSpec) -> impl Answer<()>;
    fn subscribe(&self, job: JobId) -> Self::Subscription;
    fn subscribe_to_all(&self) -> watch::Receiver<()>;

    /// Settings for which a Queue object has no field stay as they are.
    fn apply_queues(&self, queues: Vec<QueueSpec>) -> impl Answer<()>;
    fn queue(&self, name: Name) -> impl Answer<Queue>;
    fn remove_queue(&self, name: Name) -> impl Answer<()>;
}

/// The future of a call to the [`Scheduler`].
pub trait Answer<T>: Future<Output = Result<T, Error>> + Send {}

impl<T, F: Future<Output = Result<T, Error>> + Send> Answer<T> for F {}
