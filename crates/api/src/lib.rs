//! The types of the HTTP API, shared by the server and its clients. Fields and reason codes may
//! be added, never changed.

mod apply;
mod definition;
mod error;
mod job;
mod load;
mod node;
mod output;
mod queue;
mod replica;
mod request;
mod restriction;
mod server;
mod session;
mod snapshot;
mod standing;
mod token;
mod usage;
mod webhook;

pub use apply::{Applied, AppliedKind, Apply, ApplyOutcome};
pub use definition::Definition;
pub use error::{Error, ErrorKind};
pub use job::{
    BindingLimit, Counts, Event, Job, JobDetail, JobState, Kind, Reason, TASKS_WATCHED, Task,
    TaskState, Team, Update, UpdatedJob, Why,
};
pub use load::Load;
pub use node::{Drain, Node, NodeState};
pub use output::{ATTACHED_HEADER, Chunk, Output, Stream};
pub use queue::Queue;
pub use replica::{Attempt, Failure, PastAttempt, Replica, ReplicaPage, ReplicaState};
pub use request::{
    AttemptsQuery, Cancel, EventsQuery, JobQuery, JobUpdate, ListQuery, LogsQuery, Part,
    ReplicasQuery, Submit, SubmitQuery, WaitQuery,
};
pub use restriction::{Freeze, Restrict, RestrictedAction, Restrictions};
pub use server::{EngineKind, MemoryLimits, Resource, Server, ServerRole, Supervision, Warning};
pub use session::{Data, Opening, SessionInput, SessionOutput, Size, session_line};
pub use snapshot::{OutputsQuery, Snapshot};
pub use standing::{
    Bounce, Instance, InstanceFailure, InstanceState, Lapse, Operation, Outcome, Parent,
    ParentEvent, ParentEventsQuery, ParentWaitQuery, Revision, Rollback, Scale, Service, Template,
    Trigger,
};
pub use token::{AccessRole, Identity, IssuedToken, NewToken, Rights, Token};
pub use usage::Usage;
pub use webhook::{NewWebhook, Webhook};

/// A state, a role or a kind, spelt as in JSON.
pub fn word(value: impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(word)) => word,
        _ => String::new(),
    }
}
