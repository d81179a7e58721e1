//! The names of Slurm's commands.

/// The commands that are provided. Called by one of these names, the binary is that command.
pub const NAMES: [&str; 10] = [
    "sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun",
    "sshare",
];

/// The release of Slurm that they pass for. Clients choose their options by it.
pub const VERSION: &str = "25.05.0";
