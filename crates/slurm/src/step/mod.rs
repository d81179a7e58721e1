//! Running a step: the tasks of one `srun`.
//!
//! An `srun` inside its job starts the tasks itself. One outside, as in `salloc`'s shell, is not
//! under the job's keeper. So it hands its streams to the supervisor, which runs another for it.

mod demand;
mod input;
mod inside;
mod outside;
mod streams;
mod tasks;
mod terminal;
mod variables;

pub use self::{inside::run_inside, outside::run_outside};

use crate::values::Signal;

/// The signals that `srun` passes on to its tasks.
pub const FORWARDED: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
];
