//! What makes an ordinary job one of Slurm's: its labels, and what its task is told.
//!
//! Such a job has one task, which runs the supervisor of [`crate::allocation`]. What anybody may
//! see in `squeue` is in the job's [`Labels`]. What only the supervisor needs is in the task's
//! variables, as [`Settings`]. Both are stored, so later releases must go on reading them.

mod labels;
mod layout;
mod settings;
pub mod variables;

use ganger_spec::Name;

pub use self::{
    labels::{Element, Label, Labels, Origin},
    layout::{Layout, Share},
    settings::{Batch, Settings, Work, script_from, script_in_pieces, script_variables},
};

/// What `SLURM_CLUSTER_NAME` and the like say.
pub const CLUSTER: &str = "ganger";

/// The name of the job's one task.
pub fn task_name() -> Name {
    Name::resembling("main")
}
