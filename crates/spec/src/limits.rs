//! The stated bounds on a job.

/// The size of a job file, and of a job sent to the API.
pub const FILE_BYTES: usize = 64 << 20;
/// Named tasks in one job.
pub const TASKS: usize = 200_000;
/// Replicas in one job, over all its tasks.
pub const REPLICAS: u64 = 100_000_000;
/// Replicas that have to start together: those of a gang, or all of a job's servers.
pub const TOGETHER: u64 = 10_000;
/// The size of a name.
pub const NAME_BYTES: usize = 128;
/// One argument or one `NAME=value`: the most that Linux passes to a program.
pub const ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// Labels on one job.
pub const LABELS: usize = 64;
/// The size of a label's name or value.
pub const LABEL_BYTES: usize = 256;
/// Jobs that one job can wait for.
pub const JOBS_AWAITED: usize = 500;
/// Named ports in one job, over all its replicas.
pub const PORTS: u64 = 4_000;
/// Policies in one list, success rules in a job, and processes or mounts in a task.
pub const LIST: usize = 64;
/// Named tasks in a job with policies or success rules.
pub const TASKS_UNDER_RULES: usize = 10_000;
/// Replicas in a job whose policies can restart those that have ended.
pub const REPLICAS_REVIVED: u64 = 100_000;
/// Members and standbys in a team.
pub const TEAM: u64 = 1_024;
/// Queues inside each other.
pub const QUEUE_DEPTH: usize = 8;
/// A snapshot, compressed.
pub const SNAPSHOT_BYTES: usize = 128 << 20;
/// The files of a snapshot, or of one attempt's outputs.
pub const UNPACKED_BYTES: u64 = 1 << 30;
/// The number of those.
pub const PACKED_FILES: u64 = 100_000;
/// Problems reported at once. More would bury the first, and looking for suggestions is not free.
pub const PROBLEMS: usize = 20;
