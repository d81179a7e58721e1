//! The types of the HTTP API, shared by the server and its clients. Fields and reason codes may be
//! added, never changed.
//!
//! The doc comments of these types become the descriptions in the OpenAPI document, so they are
//! written for users.
//!
//! Each file has the types of one subject. From the bottom up:
//!
//! - `error`, `state` and `resource` are shared by the rest.
//! - `replica`, `job` and `parent` describe work, and `request` has the requests about jobs.
//! - `output`, `session` and `snapshot` carry a job's logs, terminals and files.
//! - `definition`, `queue`, `node`, `load`, `top` and `usage` describe the cluster, and `apply`
//!   changes it.
//! - `server`, `token`, `restriction` and `webhook` are for admins.

mod apply;
mod brief;
mod definition;
mod error;
mod job;
mod load;
mod node;
mod output;
mod parent;
mod queue;
mod replica;
mod request;
mod resource;
mod restriction;
mod server;
mod session;
mod snapshot;
mod state;
mod token;
mod top;
mod usage;
mod webhook;

pub use apply::{Applied, AppliedKind, Apply, ApplyOutcome};
pub use brief::JobBrief;
pub use definition::Definition;
pub use error::{Error, ErrorKind};
pub use job::{
    BindingLimit, Event, Holder, Job, JobDetail, Kind, TASKS_WATCHED, Task, TaskUse, Team, Update,
    UpdatedJob, Why,
};
pub use load::Load;
pub use node::{Drain, Node, NodeState};
pub use output::{ATTACHED_HEADER, Chunk, Output, Stream};
pub use parent::{
    Bounce, Instance, InstanceFailure, InstanceState, Lapse, Operation, Outcome, Parent,
    ParentEvent, ParentEventsQuery, ParentWaitQuery, Revision, Rollback, Scale, Service, Template,
    Trigger,
};
pub use queue::Queue;
pub use replica::{Attempt, Failure, PastAttempt, Replica, ReplicaPage, ReplicaState};
pub use request::{
    AttemptsQuery, Cancel, EventsQuery, JobQuery, JobUpdate, ListFacts, ListQuery, LogsQuery, Part,
    ReplicasQuery, Retry, Submit, SubmitQuery, SuspendQuery, WaitQuery,
};
pub use resource::Resource;
pub use restriction::{Freeze, Restrict, RestrictedAction, Restrictions};
pub use server::{EngineKind, MemoryLimits, Server, ServerRole, Supervision, Warning};
pub use session::{Data, Opening, SessionInput, SessionOutput, Size, session_line};
pub use snapshot::{OutputsQuery, Snapshot};
pub use state::{Counts, JobState, Reason, TaskState, word};
pub use token::{AccessRole, Identity, IssuedToken, NewToken, Rights, Token};
pub use top::{Gpu, GpuHolder, GpuProcess, GpuReading, RunningJob, Top, WaitingJob};
pub use usage::{Usage, UsageQuery};
pub use webhook::{NewWebhook, Webhook};
