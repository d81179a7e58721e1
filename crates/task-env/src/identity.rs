//! What is known of an attempt wherever it runs.

use ganger_engine::{Origin, Start};
use ganger_spec::{JobId, Name, Peer, Reference};
use serde::{Deserialize, Serialize};

use crate::ssh;

/// The part of a [`Start`] that references such as `$(@index)` can ask for.
///
/// The local engine sends it to keepers through postcard, so the order of its fields is fixed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub job: JobId,
    pub task: Name,
    pub index: u32,
    /// The index in its service of an attempt that is an instance. In its own job it is replica 0.
    pub instance: Option<u32>,
    pub attempt: u64,
    /// Counts the replica's attempts from 1.
    pub number: u32,
    pub restarts: u32,
    pub node: Name,
    /// The job's secret, from which its SSH keys are derived.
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
