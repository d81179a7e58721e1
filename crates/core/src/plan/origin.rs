//! Which service or stored job made a job.

use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use crate::Date;

/// The parent that made a job, and as what.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// An instance of a service. `replicas` is how many the service had then.
    Instance { service: JobId, index: u32, replicas: u32, revision: u32 },
    /// A run of a template or a schedule. `due` is `None` if somebody triggered it.
    Run { template: JobId, due: Option<Date> },
}

impl Origin {
    /// The id of the service or the stored job.
    pub fn parent(self) -> JobId {
        match self {
            Self::Instance { service: id, .. } | Self::Run { template: id, .. } => id,
        }
    }

    pub fn is_instance(self) -> bool {
        matches!(self, Self::Instance { .. })
    }
}
