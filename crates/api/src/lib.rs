//! The types of the HTTP API, shared by the server and its clients. Fields and reason codes may
//! be added, never changed.

mod definition;
mod job;
mod node;
mod output;
mod queue;
mod replica;
mod request;
mod server;
mod token;

pub use definition::Definition;
pub use job::{Counts, Event, Job, JobDetail, JobState, Reason, Task, TaskState, Update, Why};
pub use node::{Drain, Node, NodeState};
pub use output::{Chunk, Output, Stream};
pub use queue::{Applied, AppliedKind, Apply, ApplyOutcome, Queue};
pub use replica::{Attempt, Failure, Replica, ReplicaPage, ReplicaState};
pub use request::{
    Cancel, EventsQuery, JobQuery, JobUpdate, ListQuery, LogsQuery, Part, ReplicasQuery, Submit,
    WaitQuery,
};
pub use server::{EngineKind, Error, ErrorKind, Resource, Server, ServerRole};
pub use token::{AccessRole, IssuedToken, NewToken, Rights, Token};
