//! What is stored of a team.

use std::collections::BTreeMap;

use ganger_spec::Name;
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Time};

/// The part of a team that its run's record holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TeamRecord {
    pub epoch: u64,
    /// A number that rises with each change that a member may be waiting for.
    pub version: u64,
    /// The version at which the epoch last changed, or a member ended the job.
    pub turned: u64,
    #[serde(rename = "parting")]
    pub ending: Option<TeamEnding>,
}

/// A member has ended the job, and all are at their exit steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TeamEnding {
    pub by: u32,
    /// The member's words if it ended the job as failed, and `None` if as succeeded.
    pub failure: Option<String>,
    pub deadline: Time,
}

/// One id of a team. At most one attempt holds it at a time, and it outlasts its holders.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TeamMember {
    pub holder: Option<Holder>,
    /// The version at which it was last taken or left. Members tell a holder from its successor by
    /// it.
    pub term: u64,
    /// A holder has exited with 0, so nobody takes it again.
    pub is_done: bool,
    /// The epoch at whose barrier it waits.
    pub arrived: Option<u64>,
    /// The latest flag that it has raised on each link.
    pub flags: BTreeMap<Name, Flag>,
}

/// The attempt that holds a member's id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub attempt: AttemptId,
    /// Where it serves its data.
    pub address: String,
}

/// A small value that a member has raised on a link, for its neighbours to see.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub epoch: u64,
    pub version: u64,
    pub value: String,
}

/// What a member has saved for its successor. The core writes it, and never reads it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub epoch: u64,
    pub base64: String,
}
