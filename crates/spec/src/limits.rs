//! The stated bounds on a job.

/// The size of a job file, and of the files that one process mounts.
pub const FILE_BYTES: usize = 64 << 20;
/// The JSON of one request.
pub const REQUEST_BYTES: usize = 2 * FILE_BYTES;
/// The maps in the JSON of one request. Each takes about a kilobyte once it is decoded.
pub const REQUEST_MAPS: usize = 2_000_000;
/// Keys and values in a file or a request.
pub const VALUES: usize = 20_000_000;
/// Jobs and other documents in a file or a request.
pub const JOBS: usize = 10_000;
/// Named tasks in a file or a request, over all its jobs.
pub const TASKS_AT_ONCE: usize = 1_000_000;
/// Entries of `after` and `after_any`, over all of a job's tasks.
pub const DEPENDENCIES: usize = 1_000_000;
/// Named tasks in one job.
pub const TASKS: usize = 200_000;
/// Replicas in one job, over all its tasks.
pub const REPLICAS: u64 = 100_000_000;
/// The items that one task finds for others, over all its replicas.
pub const FOUND_ITEMS: usize = 1_000_000;
/// The size of those items.
pub const FOUND_BYTES: usize = FILE_BYTES;
/// Replicas that have to start together: those of a gang, or all of a job's helpers.
pub const TOGETHER: u64 = 10_000;
/// The size of a name.
pub const NAME_BYTES: usize = 128;
/// One argument or one `NAME=value`: the most that Linux passes to a program.
pub const ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// The arguments and variables that a job gives to one process, counted as Linux counts them.
/// Linux takes 2 MiB under the usual stack limit. The rest is left for the submitter's variables
/// and Ganger's own.
pub const EXEC_BYTES: usize = (2 << 20) - (64 << 10);
/// The arguments and variables that Linux takes under the highest stack limit.
pub const KERNEL_EXEC_BYTES: usize = 6 << 20;
/// The copies that are made of what is written once: of a task's settings for its processes, or
/// of a trigger's arguments for its tasks.
pub const COPIED_BYTES: usize = 16 << 20;
/// A job's `shell`, if several of its tasks run it under `mpirun`. Each has a copy.
pub const MPI_SHELL_BYTES: usize = 256;
/// The size of a host name, which is the most that DNS allows.
pub const HOST_NAME_BYTES: usize = 253;
/// The size of a task's `log` as it is written, which is the most that Linux allows a path.
pub const PATH_BYTES: usize = 4096;
/// The time that a job's `notify` may be given, in seconds. It reserves nothing, so it must be brief.
pub const NOTIFY_SECONDS: u64 = 3600;
/// Labels on one job.
pub const LABELS: usize = 64;
/// The size of a label's name or value.
pub const LABEL_BYTES: usize = 256;
/// Jobs in a job's `after`, and in its `after_any`.
pub const JOBS_AWAITED: usize = 500;
/// Named ports in one job, over all its replicas.
pub const PORTS: u64 = 4_000;
/// Policies in one list, success rules in a job, and a task's processes, mounts, host names or
/// matrix variables.
pub const LIST: usize = 64;
/// Named tasks in a job with policies or success rules.
pub const TASKS_UNDER_RULES: usize = 10_000;
/// Replicas in a job whose policies can restart those that have ended.
pub const REPLICAS_RESTARTABLE: u64 = 100_000;
/// Replicas that one request cancels by their indexes.
pub const REPLICAS_CANCELLED: u64 = 10_000;
/// Members and standbys in a team.
pub const TEAM: u64 = 1_024;
/// Queues inside each other.
pub const QUEUE_DEPTH: usize = 8;
/// A snapshot, compressed.
pub const SNAPSHOT_BYTES: usize = 128 << 20;
/// The files of a snapshot, or of one attempt's outputs.
pub const UNPACKED_BYTES: u64 = 1 << 30;
/// The number of files in a snapshot, or in one attempt's outputs.
pub const PACKED_FILES: u64 = 100_000;
/// Problems reported at once. More would bury the first, and looking for suggestions is not free.
pub const PROBLEMS: usize = 20;
