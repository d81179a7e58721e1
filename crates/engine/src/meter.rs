//! What running attempts really use.

use std::{collections::BTreeMap, sync::Arc};

use ganger_api::GpuReading;
use ganger_spec::{Bytes, JobId};

/// Takes a measurement. It blocks for a moment, since the use of CPUs is a rate.
pub type Meter = Arc<dyn Fn() -> Measurement + Send + Sync>;

/// The real use of a machine, at about one moment.
#[derive(Debug, Clone, Default)]
pub struct Measurement {
    /// The jobs that run, but for those whose processes cannot all be found.
    pub jobs: BTreeMap<JobId, JobUse>,
    /// The GPUs that have a driver to ask, by id.
    pub gpus: BTreeMap<String, GpuReading>,
}

/// What all of a job's processes use together.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobUse {
    /// How many CPUs they keep busy.
    pub cpu: f64,
    pub memory: Bytes,
}
