//! Slurm's commands and scripts. `slurm_peer` compares their output with a real Slurm's, so the
//! tests here are mostly about what is Ganger's own: its promises, its commands and its limits.

mod arrays;
mod batch;
mod files;
mod interactive;
mod steps;

use crate::harness::Workstation;

impl Workstation {
    /// Waits until `sacct` gives a job, or the elements of an array, these states.
    #[track_caller]
    fn accounts(&self, job: &str, states: &str) {
        let line = format!("sacct -X -n -P --array -o state -j {job} | cut -d' ' -f1 | xargs");
        self.comes_to_print(&line, &format!("{states}\n"));
    }
}
