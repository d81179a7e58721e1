//! What the routes have in common: reading a request, refusing it, and streaming a reply.

mod extract;
mod refusal;
mod streaming;

pub use extract::{
    DefinitionPath, DigestPath, JobPath, MeasuredPayload, NodePath, Params, Payload, QueuePath,
    TokenPath, WebhookPath,
};
pub use refusal::{Refusals, Refused, Reply};
pub use streaming::{Lines, stream, stream_of};
