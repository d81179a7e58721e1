//! The types of the HTTP API, shared by the server and its clients. Fields and reason codes may
//! be added, never changed.

mod job;
mod output;
mod replica;
mod request;
mod server;

pub use job::{Counts, Event, Job, JobDetail, JobState, Reason, Task, TaskState, Update, Why};
pub use output::{Chunk, Output, Stream};
pub use replica::{Attempt, Failure, Replica, ReplicaPage, ReplicaState};
pub use request::{
    Cancel, EventsQuery, JobQuery, ListQuery, LogsQuery, Part, ReplicasQuery, Submit, WaitQuery,
};
pub use server::{Error, ErrorKind, Resource, Server};
