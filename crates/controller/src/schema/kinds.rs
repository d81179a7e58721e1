//! Every type that is stored as a record of its own.

use std::{collections::BTreeMap, sync::Arc};

use ganger_core as core;
use ganger_services::{service, template};
use ganger_spec::{Digest, JobId, Name, QueueSpec};
use serde::{Serialize, de::DeserializeOwned};

use super::records;

/// A type that may be written to the store. Only the types in the list below implement it, so none
/// escapes the migrations or goes without a sample.
pub trait Stored: Serialize + DeserializeOwned {
    const KIND: Kind;
}

macro_rules! stored {
    ($($kind:ident: $type:ty,)*) => {
        /// Names a stored type, for migrations and samples.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Kind {
            $($kind,)*
        }

        $(impl Stored for $type {
            const KIND: Kind = Kind::$kind;
        })*

        #[cfg(test)]
        pub fn visit_every_type(visitor: &mut impl super::samples::TypeVisitor) {
            $(visitor.visit::<$type>();)*
        }
    };
}

stored! {
    Attempt: core::AttemptRecord,
    Awaited: Vec<core::Awaited>,
    UserUsage: ((Name, Name), core::UserUsage),
    UsageRecord: core::UsageRecord,
    Checkpoint: core::Checkpoint,
    Counters: core::Counters,
    Dates: core::Dates,
    Definition: ganger_api::Definition,
    Digest: Digest,
    Disabled: BTreeMap<ganger_api::RestrictedAction, String>,
    EnvironmentPiece: records::StoredPiece,
    EnvironmentUses: records::UseCount,
    Event: core::Event,
    Freeze: core::Freeze,
    Heard: core::Awaited,
    Hold: Option<core::Hold>,
    Installation: records::InstallationId,
    Items: ganger_spec::ItemList,
    Job: core::JobRecord,
    JobId: JobId,
    DurationEstimate: core::DurationEstimate,
    CarriedMarks: Vec<core::MarkedRange>,
    MarkedRange: core::MarkedRange,
    Node: (Name, core::NodeRecord),
    Notification: records::Notification,
    Parked: core::Parked,
    Queue: QueueSpec,
    Schema: records::Progress,
    TeamMember: core::TeamMember,
    ServiceDefinition: Arc<service::Definition>,
    Allocation: core::Allocation,
    Parent: records::ParentRecord,
    ParentEvent: ganger_api::ParentEvent,
    Submission: core::Submission,
    Succession: records::Succession,
    Task: core::TaskRecord,
    TemplateDefinition: Arc<template::Definition>,
    PendingReplicas: core::PendingReplicas,
    Token: records::TokenRecord,
    Webhook: records::WebhookRecord,
}
