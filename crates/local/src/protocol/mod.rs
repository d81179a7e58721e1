//! What the engine, the supervisor, keepers and runners send to one another, and the journal that
//! a keeper leaves for the engine.

mod channel;
pub mod journal;
mod keeper_dir;
mod keeper_request;
mod launch;
mod messages;
mod runner;

pub use self::{
    channel::{Channel, Received},
    keeper_dir::KeeperDir,
    keeper_request::{KeeperConfig, KeeperRequest},
    launch::{Launch, ReportStart, Template, Work},
    messages::{Order, Progress, Running, Status},
    runner::{Assignment, Outcome, RUNNER_ARG, RunnerEvent, RunnerOrder},
};

/// The version of the messages and of the journal. Every later release must take over this one's
/// keepers, so all that an adopted keeper hears and says is frozen: see `frozen.rs`. An adopted
/// keeper is given no `Template` or `Launch`, which may therefore change freely.
pub const VERSION: u32 = 5;
