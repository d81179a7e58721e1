//! What a command and the server that it starts agree on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The hidden command that runs [`serve`](super::serve).
pub const COMMAND: &str = "serve-in-background";

/// How long a server may hold its lock without listening, as it does when it recovers or leaves.
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

/// How a server in the background relates to the command that starts it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// The server keeps nothing of that command.
    #[default]
    Detached,
    /// The server serves that command alone, and has its environment, limits and GPUs.
    Ephemeral,
}

/// The one line that a new server sends to the command that started it.
#[derive(Serialize, Deserialize)]
pub enum Startup {
    Ready,
    AlreadyRunning,
    Failed(String),
}
