//! Telling the jobs on a GPU from the processes that are always there.

use std::fs;

use ganger_spec::Bytes;

/// A desktop's programs hold up to about 600 MiB each.
const MAX_DESKTOP_MEMORY: Bytes = Bytes(1 << 30);
/// An MPS server with no client holds a few tens of MiB.
const MAX_IDLE_MPS_MEMORY: Bytes = Bytes(128 << 20);
/// Names are as the kernel has them, cut to 15 bytes.
const MPS_SERVER: &str = "nvidia-cuda-mps";
/// Programs that encode the screen with CUDA, which the driver does not always list as drawing.
const REMOTE_DESKTOPS: [&str; 4] = ["gnome-remote-de", "sunshine", "nxnode.bin", "dcvagent"];

/// What the driver says of one device.
#[derive(Default)]
pub struct Users {
    pub computing: Vec<User>,
    /// The pids that have a graphics context.
    pub drawing: Vec<u32>,
    /// The pids that compute through an MPS server. `None` if the driver cannot list them.
    pub mps_clients: Option<Vec<u32>>,
}

/// A process that computes on a device.
pub struct User {
    pub pid: u32,
    pub memory: Option<Bytes>,
}

impl Users {
    /// The pids that would be in a task's way.
    pub fn jobs(&self) -> Vec<u32> {
        let direct = self.computing.iter().filter(|user| self.is_job(user)).map(|user| user.pid);
        direct.chain(self.mps_clients.iter().flatten().copied()).collect()
    }

    fn is_job(&self, user: &User) -> bool {
        let name = fs::read_to_string(format!("/proc/{}/comm", user.pid)).unwrap_or_default();
        let name = name.trim_end();
        let holds_over = |most| user.memory.is_some_and(|memory| memory > most);
        if name == MPS_SERVER {
            // The MPS server stands for its clients only where they cannot be seen.
            return self.mps_clients.is_none() && holds_over(MAX_IDLE_MPS_MEMORY);
        }
        // A simulation may both draw and compute in little memory.
        let may_be_desktop = self.drawing.contains(&user.pid) && !name.starts_with("python");
        if may_be_desktop || REMOTE_DESKTOPS.contains(&name) {
            return holds_over(MAX_DESKTOP_MEMORY);
        }
        true
    }
}
