//! The request that creates or changes queues, definitions, services and stored jobs.

use ganger_spec::{JobId, Name, QueueSpec, ServiceSpec, TemplateSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::definition::Definition;

/// Things to create or change. They are applied all together or not at all, and each replaces
/// whatever has its name.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    #[serde(default)]
    pub queues: Vec<QueueSpec>,
    #[serde(default)]
    pub definitions: Vec<Definition>,
    #[serde(default)]
    pub services: Vec<ServiceSpec>,
    /// Stored jobs, with or without a schedule.
    #[serde(default)]
    pub templates: Vec<TemplateSpec>,
    /// The absolute path in which the services and stored jobs run. The default is the home of the
    /// server's account.
    #[serde(default)]
    pub folder: Option<String>,
}

impl Apply {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
            && self.definitions.is_empty()
            && self.services.is_empty()
            && self.templates.is_empty()
    }
}

/// What an apply did with one of its items.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub kind: AppliedKind,
    pub name: Name,
    pub outcome: ApplyOutcome,
    /// The id of a service, a schedule or a template.
    pub id: Option<JobId>,
    /// The number of a service's deploy that is under way.
    pub operation: Option<u32>,
}

/// The kind of an item that was applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AppliedKind {
    Queue,
    Definition,
    Service,
    Schedule,
    Template,
}

/// Whether an item was new, differed from the one with its name, or was the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApplyOutcome {
    Created,
    Changed,
    Unchanged,
}
