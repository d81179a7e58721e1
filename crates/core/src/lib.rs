//! Ganger's lifecycle and scheduler, as a pure state machine.

mod amounts;
mod engine;
mod plan;
mod time;

pub use amounts::{Amounts, Dimension};
pub use engine::{
    AttemptId, Effect, Ending, Exit, Incarnation, NodeInfo, Report, SlotId, Start, Stop, Usage,
    Verdict,
};
pub use plan::{Plan, Submission};
pub use time::Time;
