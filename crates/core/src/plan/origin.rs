//! Which service, stored job or other job made a job.

use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use crate::Date;

/// What made a job, and as what.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// An instance of a service. `replicas` is how many the service had then.
    Instance { service: JobId, index: u32, replicas: u32, revision: u32 },
    /// A run of a template or a schedule. `due` is `None` if somebody triggered it.
    Run { template: JobId, due: Option<Date> },
    /// The `notify` of another job, for the end of one of its runs.
    Notification { job: JobId, run: u32 },
}

impl Origin {
    /// The id of the service or the stored job.
    pub fn parent(self) -> Option<JobId> {
        match self {
            Self::Instance { service: id, .. } | Self::Run { template: id, .. } => Some(id),
            Self::Notification { .. } => None,
        }
    }

    /// The id of the job whose end a notification tells of.
    pub fn notifies_of(self) -> Option<JobId> {
        if let Self::Notification { job, .. } = self { Some(job) } else { None }
    }

    pub fn is_notification(self) -> bool {
        self.notifies_of().is_some()
    }

    pub fn is_instance(self) -> bool {
        matches!(self, Self::Instance { .. })
    }
}
