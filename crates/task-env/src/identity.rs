//! What is known of an attempt wherever it runs.

use ganger_engine::{Origin, Start};
use ganger_spec::{Env, JobId, Name, Peer, Reference};
use serde::{Deserialize, Serialize};

use crate::{inheritance, ssh};

pub const TASK_VARIABLE: &str = "GANGER_TASK";
pub(crate) const PORT_PREFIX: &str = "GANGER_PORT_";
pub(crate) const ADDRESS_PREFIX: &str = "GANGER_ADDR_";

/// The replica's parameters, and the `GANGER_*` variables that need no engine.
pub fn variables(start: &Start) -> Env {
    let parameters = start.plan.task(start.task).parameters(start.index);
    let mut env: Env = parameters.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
    inheritance::note_parameters(&mut env);
    let mut set = |name: &str, value: String| env.insert(name.into(), value);
    set("GANGER_JOB", start.job.to_string());
    set(TASK_VARIABLE, start.plan.task_name(start.task).to_string());
    let (index, replicas) = match start.plan.submission.origin {
        Some(Origin::Instance { index, replicas, revision, .. }) => {
            set("GANGER_SERVICE", start.plan.spec().name.to_string());
            set("GANGER_REVISION", revision.to_string());
            (index, replicas)
        }
        _ => {
            set("GANGER_SLOT", start.slot.to_string());
            (start.index, start.replicas)
        }
    };
    set("GANGER_INDEX", index.to_string());
    set("GANGER_REPLICAS", replicas.to_string());
    set("GANGER_ATTEMPT", start.number.to_string());
    set("GANGER_CPUS", start.cpu.rounded_up().to_string());
    if start.memory.0 > 0 {
        set("GANGER_MEMORY", start.memory.0.to_string());
    }
    let gpus = start.plan.task(start.task).resources.gpu.unwrap_or_default();
    set("GANGER_GPUS", gpus.rounded_up().to_string());
    if let Some(invitation) = crate::pass::invitation(start) {
        set(crate::INVITATION_VARIABLE, invitation);
    }
    if let Some(verdict) = start.verdict {
        set("GANGER_VERDICT", verdict.as_str().into());
    }
    env
}

/// The port at which an instance of a service takes requests. `None` for any other attempt.
pub fn service_port(start: &Start) -> Option<&Name> {
    start.plan.submission.origin.filter(|origin| origin.is_instance())?;
    start.plan.task(start.task).ports.keys().next()
}

/// Whether it is one of those that [`Resolver::port_variables`](crate::Resolver) gives.
pub(crate) fn is_port_variable(name: &str) -> bool {
    name.starts_with(PORT_PREFIX) || name.starts_with(ADDRESS_PREFIX)
}

/// The part of a [`Start`] that references can ask for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub job: JobId,
    pub task: Name,
    pub index: u32,
    /// Its index in its service, if it is an instance. In its own job it is replica 0.
    pub instance: Option<u32>,
    pub attempt: u64,
    /// Counts the replica's attempts from 1.
    pub number: u32,
    pub restarts: u32,
    pub node: Name,
    pub secret: Option<[u8; 32]>,
}

impl Identity {
    pub fn of(start: &Start) -> Self {
        Self {
            job: start.job,
            task: start.plan.task_name(start.task).clone(),
            index: start.index,
            instance: match start.plan.submission.origin {
                Some(Origin::Instance { index, .. }) => Some(index),
                _ => None,
            },
            attempt: start.attempt.0,
            number: start.number,
            restarts: start.restarts,
            node: start.node.clone(),
            secret: start.plan.submission.secret,
        }
    }

    pub fn peer(&self) -> Peer {
        Peer { task: self.task.clone(), index: self.index }
    }

    /// The index that the task is told.
    pub fn told_index(&self) -> u32 {
        self.instance.unwrap_or(self.index)
    }

    /// Five characters that are fit for any name. They repeat only after 2^25 attempts.
    pub fn tag(&self) -> String {
        const ALPHABET: &[u8; 32] = b"0123456789bcdfghjklmnpqrstuvwxyz";
        // An odd factor permutes the low bits.
        let bits = self.attempt.wrapping_mul(0x9e37_79b9);
        (0..5).map(|place| char::from(ALPHABET[(bits >> (5 * place)) as usize % 32])).collect()
    }

    /// The value of a reference that has nothing to do with the network.
    pub fn value(&self, reference: &Reference) -> Option<String> {
        Some(match reference {
            Reference::Index { plus } => {
                (u64::from(self.told_index()) + u64::from(*plus)).to_string()
            }
            Reference::Job => self.job.to_string(),
            Reference::Tag => self.tag(),
            Reference::Retries => self.number.saturating_sub(1).to_string(),
            Reference::Restarts => self.restarts.to_string(),
            Reference::Node => self.node.to_string(),
            Reference::SshKey { private: true } => ssh::private_key(self.secret.as_ref()?)?,
            Reference::SshKey { private: false } => ssh::public_key(self.secret.as_ref()?)?,
            Reference::Dollar => "$".into(),
            Reference::Slash => "/".into(),
            Reference::Ip
            | Reference::Host(_)
            | Reference::Alias(_)
            | Reference::Port(..)
            | Reference::MachineCpus { .. }
            | Reference::MachineMemory { .. } => return None,
        })
    }

    /// The names of a replica of the same job, given its task's `hostnames` and size. There is
    /// at least one, and peers are told the first.
    pub fn hostnames(&self, peer: &Peer, patterns: &[String], replicas: u64) -> Vec<String> {
        if patterns.is_empty() {
            let is_fit = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let task = peer.task.as_str().replace(|c| !is_fit(c), "-");
            let numbered = format!("{task}-{}", peer.index);
            return if replicas == 1 { vec![numbered, task] } else { vec![numbered] };
        }
        let other = Self { index: peer.index, ..self.clone() };
        let value = |reference: &Reference| Some(other.value(reference).unwrap_or_default());
        patterns.iter().map(|pattern| Reference::replace(pattern, value)).collect()
    }
}
