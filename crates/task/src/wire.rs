//! What passes between a member and the controller. Programs that were built against one release
//! speak it to every later one, so fields may be added, never changed. They cannot read a variant
//! that they do not know, so a new one may only answer a new call.

#![allow(missing_docs, missing_debug_implementations, reason = "it is public only for the server")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const ROUTE: &str = "/v1/team";
/// Holds an [`Invitation`] as JSON.
pub const INVITATION_VARIABLE: &str = "GANGER_TEAM";
/// The name by which peers reach this attempt, where its sockets cannot tell.
pub const HOST_VARIABLE: &str = "GANGER_TEAM_HOST";
/// The longest value of a flag, or of a member's words for failing its job.
pub const FLAG_BYTES: usize = 256;
pub const CHECKPOINT_BYTES: usize = 64 << 10;

/// How an attempt reaches the controller, and proves who it is. There is no `Debug`, so that the
/// token cannot get into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    /// `unix:PATH`, or an HTTP or HTTPS URL.
    pub url: String,
    pub token: String,
    /// The authorities to trust, in PEM. Without any, the connection is plain.
    pub authorities: Option<String>,
    /// The name in the certificate, if it is not the URL's host.
    pub name: Option<String>,
}

/// The body of every call.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct TeamRequest {
    /// The latest `version` that the caller has. The reply leaves out what is no newer.
    pub seen: u64,
    pub call: TeamCall,
}

/// What a member asks for. All calls but `watch` count as heartbeats.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum TeamCall {
    /// A standby's call is answered when it has an id, or after a while without one.
    Join {
        address: String,
    },
    /// Answered when there is news, or after a while.
    Watch,
    Heartbeat,
    Advance {
        epoch: u64,
    },
    Arrive {
        epoch: u64,
    },
    Flag {
        epoch: u64,
        link: String,
        value: String,
    },
    Save(Saved),
    Load,
    End {
        failure: Option<String>,
    },
}

/// A member's checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Saved {
    pub epoch: u64,
    pub base64: String,
}

/// The reply to every call: what has changed in the team since the version that the caller has
/// seen.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct TeamNews {
    /// Why the call had no effect.
    pub denied: Option<Denied>,
    pub version: u64,
    pub epoch: u64,
    pub is_ending: bool,
    /// Why a member ended the job as failed.
    pub failure: Option<String>,
    /// The caller's own place in the team, if it has seen nothing yet.
    #[serde(rename = "charter")]
    pub membership: Option<Membership>,
    /// The members whose ids have been taken or left.
    #[serde(rename = "seats")]
    pub members: Vec<MemberNews>,
    /// The flags of this epoch that were raised for the caller.
    pub flags: Vec<FlagNews>,
    /// The answer to `load`.
    pub checkpoint: Option<Saved>,
}

/// Why a call had no effect.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Denied {
    EpochOver,
    MemberDone(u32),
}

/// What a member is told once, when it has taken an id.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema), schema(as = Charter))]
pub struct Membership {
    pub id: u32,
    /// The term of the id, when this member took it.
    pub term: u64,
    pub members: u32,
    pub neighbours: BTreeMap<String, Vec<u32>>,
    /// On each link, the members that have this one as a neighbour.
    pub senders: BTreeMap<String, Vec<u32>>,
    pub heartbeat_millis: Option<u64>,
    /// The secret that members show to one another.
    pub key: String,
}

/// The state of one member.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema), schema(as = SeatNews))]
pub struct MemberNews {
    pub id: u32,
    /// Rises whenever the id is taken or left.
    pub term: u64,
    pub address: Option<String>,
    pub is_done: bool,
}

/// A flag that a member has raised on a link.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct FlagNews {
    pub from: u32,
    pub link: String,
    pub value: String,
}
