//! The request that creates or changes what lasts, and its outcome.

use ganger_spec::{JobId, Name, QueueSpec, ServiceSpec, TemplateSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Definition;

/// Taken all together or not at all. Each replaces whatever has its name.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    #[serde(default)]
    pub queues: Vec<QueueSpec>,
    #[serde(default)]
    pub definitions: Vec<Definition>,
    #[serde(default)]
    pub services: Vec<ServiceSpec>,
    /// Schedules too.
    #[serde(default)]
    pub templates: Vec<TemplateSpec>,
    /// Where those run, an absolute path. The default is the home of the server's account.
    #[serde(default)]
    pub folder: Option<String>,
}

impl Apply {
    pub fn is_empty(&self) -> bool {
        self.queues.len() + self.definitions.len() + self.services.len() + self.templates.len() == 0
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub kind: AppliedKind,
    pub name: Name,
    pub outcome: ApplyOutcome,
    /// Of a service, a schedule or a template.
    pub id: Option<JobId>,
    /// The number of a service's deploy that is under way.
    pub operation: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AppliedKind {
    Queue,
    Definition,
    Service,
    Schedule,
    Template,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApplyOutcome {
    Created,
    Changed,
    Unchanged,
}
