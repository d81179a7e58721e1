//! Queues, and the request that makes them.

use std::collections::BTreeMap;

use ganger_spec::{Name, QueueSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub name: Name,
    pub paused: bool,
    pub closed: bool,
    /// As it would be applied. Fields that have their defaults are left out.
    pub spec: QueueSpec,
    /// What its jobs have reserved, by resource. Memory is in bytes.
    pub used: BTreeMap<String, f64>,
    /// The largest part that it has of any of the cluster's resources, from 0 to 1.
    pub share: f64,
    /// Jobs that are not final.
    pub jobs: u32,
    /// Those that have yet to start.
    pub waiting_jobs: u32,
}

/// Taken all together or not at all. Each replaces whatever has its name.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    #[serde(default)]
    pub queues: Vec<QueueSpec>,
    #[serde(default)]
    pub definitions: Vec<crate::Definition>,
    #[serde(default)]
    pub services: Vec<ganger_spec::ServiceSpec>,
    /// Schedules too.
    #[serde(default)]
    pub templates: Vec<ganger_spec::TemplateSpec>,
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
    pub id: Option<ganger_spec::JobId>,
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
