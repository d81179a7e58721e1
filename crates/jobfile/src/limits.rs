//! The stated bounds on a job file. Those on a job are in [`ganger_spec::limits`].

/// The size of a file, and also of its text once every alias is written out.
pub const BYTES: usize = ganger_spec::limits::FILE_BYTES;
/// Keys, texts, lists and maps in a file once every alias is written out.
pub const VALUES: usize = 20_000_000;
/// Lists and maps inside each other.
pub const NESTING: usize = 32;
/// Jobs in one file.
pub const JOBS: usize = 10_000;
/// Named tasks in one file, over all its jobs.
pub const TASKS: usize = 1_000_000;
/// Problems in one rejection.
pub const PROBLEMS: usize = ganger_spec::limits::PROBLEMS;
/// Warnings about one file.
pub const WARNINGS: usize = 1000;
