//! Telling whether a task is ready, and whether it still works.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Command, Port, Span};

/// A test of a running task. For readiness, it is tried until it passes once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// This port on the task's machine accepts a connection.
    #[schema(value_type = String)]
    Tcp(Port),
    /// A GET of this `http://` URL answers with a status from 200 to 399.
    Http(String),
    /// This command exits with 0.
    Run(Command),
}

/// How to tell that a task which has been ready still works. One that does not is stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Liveness {
    pub probe: Probe,
    /// The time between tries.
    pub every: Span,
    /// The longest that one try may take.
    pub timeout: Span,
    /// How many tries in a row must fail.
    pub failures: u32,
}

impl Liveness {
    /// The probe with the default settings.
    pub fn of(probe: Probe) -> Self {
        Self { probe, every: Span::secs(10), timeout: Span::secs(5), failures: 3 }
    }
}
