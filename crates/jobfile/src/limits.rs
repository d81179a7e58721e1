//! The stated bounds on a job file. Those on a job are in [`ganger_spec::limits`].

/// The size of a file, and also of its text once every alias is written out.
pub const BYTES: usize = ganger_spec::limits::FILE_BYTES;
/// Keys, texts, lists and maps in a file once every alias is written out.
pub const VALUES: usize = ganger_spec::limits::VALUES;
/// The values that a file may have beyond one for each of its bytes. Without aliases it cannot
/// have more than that, so this bounds what a small file can grow to.
pub const VALUES_BEYOND_SIZE: usize = 1_000_000;
/// Lists and maps inside each other.
pub const NESTING: usize = 32;
/// Files that are read together. The other limits hold for all of them as for one.
pub const FILES: usize = 10_000;
/// Jobs in one file.
pub const JOBS: usize = ganger_spec::limits::JOBS;
/// Named tasks in one file, over all its jobs.
pub const TASKS: usize = ganger_spec::limits::TASKS_AT_ONCE;
/// Rows in the sheets that are read together.
pub const ROWS: usize = 1_000_000;
/// Cells in those sheets. Each may be two variables, and so four of a request's values.
pub const CELLS: usize = 4_000_000;
/// Cells in one row of a sheet, which is as many as a spreadsheet has.
pub const COLUMNS: usize = 16_384;
/// Problems in one rejection.
pub const PROBLEMS: usize = ganger_spec::limits::PROBLEMS;
/// Warnings about one file.
pub const WARNINGS: usize = 1000;
