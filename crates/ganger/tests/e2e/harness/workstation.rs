//! A sandbox whose user has Slurm's commands.

use std::{
    thread,
    time::{Duration, Instant},
};

use ganger_api::JobState;

use super::{Finished, Running, Sandbox, wait_for, wait_until};

/// Clients poll ever more slowly, so a stall can take them past the harness's own deadline.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(300);

/// A machine of four CPUs and two GPUs, whose user has Slurm's commands first on their `PATH`.
pub struct Workstation {
    pub g: Sandbox,
    /// The shell's commands that set up that user's environment.
    pub profile: String,
}

impl Workstation {
    pub fn new() -> Self {
        let g = Sandbox::with_server("--cpus 4 --memory 8Gi --gpus 2");
        g.ok("generate slurm bin");
        Self { g, profile: r#"export PATH="$PWD/bin:$PATH""#.into() }
    }

    /// Starts a line of shell, in which `$0` is Ganger.
    pub fn spawn(&self, line: &str) -> Running {
        self.g.spawn_script(&format!("{}\n{line}", self.profile))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        Self::finish(self.spawn(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Finished {
        self.run(line).exits(0)
    }

    /// Waits for every job to end, and returns their states in the order of their ids.
    #[track_caller]
    pub fn final_states(&self) -> Vec<JobState> {
        let mut jobs = wait_for("every job to end", || {
            Some(self.g.jobs()).filter(|jobs| jobs.iter().all(|job| job.state.is_final()))
        });
        jobs.sort_by_key(|job| job.id);
        jobs.iter().map(|job| job.state).collect()
    }

    /// Submits with these arguments, and returns the job's id.
    #[track_caller]
    pub fn sbatch(&self, arguments: &str) -> String {
        self.ok(&format!("sbatch --parsable --quiet {arguments}")).text().trim_end().into()
    }

    /// Waits until a line of shell prints exactly this.
    #[track_caller]
    pub fn comes_to_print(&self, line: &str, expected: &str) {
        wait_until(&format!("`{line}` to print {expected:?}"), || {
            self.run(line).text() == expected
        });
    }

    #[track_caller]
    pub fn finish(mut client: Running) -> Finished {
        let deadline = Instant::now() + CLIENT_TIMEOUT;
        while client.is_running() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        client.finish()
    }
}
