//! The rules for `framework`, which are checked before it is expanded.

use super::Checker;
use crate::{
    Command, Framework, JobSpec,
    derived::{tensorflow::TF_CONFIG, worlds::World},
    kubernetes::DNS_LABEL_BYTES,
    limits,
};

impl Checker<'_> {
    pub(super) fn frameworks(&mut self) {
        let job = self.job;
        let worlds = job.worlds();
        let fault = unclear_ranks(job, &worlds)
            .or_else(|| too_many_ranks(&worlds))
            .or_else(|| shell_too_long(job, &worlds))
            .or_else(|| tf_config_too_long(job, &worlds));
        if let Some(fault) = fault {
            self.report(&["framework"], fault);
        }
    }
}

fn unclear_ranks(job: &JobSpec, worlds: &[World]) -> Option<String> {
    if job.framework.is_some() && worlds.is_empty() {
        return Some("it is not clear which tasks are ranks: move it into them".into());
    }
    None
}

fn too_many_ranks(worlds: &[World]) -> Option<String> {
    // Each TensorFlow rank takes one of the job's ports, whichever world it is in.
    let listening = worlds.iter().filter(|world| world.framework == Framework::TensorFlow);
    let listening = listening.map(World::size).fold(0, u32::saturating_add);
    let ranks = worlds.iter().map(World::size).fold(listening, u32::max);
    if u64::from(ranks) > limits::PORTS {
        return Some(format!("{ranks} ranks are over the limit of {}", limits::PORTS));
    }
    None
}

/// Each MPI task that runs text under the job's `shell` gets a copy of that shell.
fn shell_too_long(job: &JobSpec, worlds: &[World]) -> Option<String> {
    let copies_shell = |world: &&World| {
        let task = &job.tasks[world.first_task()];
        world.framework == Framework::Mpi
            && task.shell.is_none()
            && matches!(task.run, Command::Shell(_))
    };
    let copies = worlds.iter().filter(copies_shell).count();
    if copies > 1 && job.shell.as_ref()?.len() > limits::MPI_SHELL_BYTES {
        return Some(format!(
            "several MPI tasks cannot share a `shell` of more than {} bytes; put it in a script",
            limits::MPI_SHELL_BYTES
        ));
    }
    None
}

/// Refuses a `TF_CONFIG` only if it is sure to be too long for a program.
fn tf_config_too_long(job: &JobSpec, worlds: &[World]) -> Option<String> {
    if job.env.contains_key(TF_CONFIG) {
        return None;
    }
    let world = worlds.iter().find(|world| {
        world.framework == Framework::TensorFlow
            && least_address_bytes(job, world) > limits::ARGUMENT_BYTES
            && world.tasks.iter().any(|(name, _)| !job.tasks[name].env.contains_key(TF_CONFIG))
    })?;
    Some(format!(
        "with the host names of {} ranks, {TF_CONFIG} would have more than the {} bytes that \
         Linux allows; give their tasks shorter names",
        world.size(),
        limits::ARGUMENT_BYTES
    ))
}

/// A lower bound on the list of the ranks' addresses. In containers, a rank's host name is made
/// from its task's.
fn least_address_bytes(job: &JobSpec, world: &World) -> usize {
    let mut bytes = 0;
    for (name, replicas) in &world.tasks {
        let task = &job.tasks[name];
        if task.has_image() && !job.on_host && task.hostnames.is_empty() {
            let host = (name.as_str().chars().count() + "-0".len()).min(DNS_LABEL_BYTES);
            bytes += *replicas as usize * (host + r#"":10000","#.len());
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::{Framework, JobSpec, validate};

    #[test]
    fn tensorflow_worlds_that_cannot_all_have_ports_are_refused_before_they_are_expanded() {
        let mut job: JobSpec =
            from_value(json!({"name": "j", "framework": "tensorflow", "tasks": {
                "a": {"run": "x", "replicas": 3000},
                "b": {"run": "x", "replicas": 3000, "after": {"a": "succeeded"}},
            }}))
            .unwrap();
        assert_eq!(
            validate(&job)[0].to_string(),
            "framework: 6000 ranks are over the limit of 4000"
        );
        job.framework = Some(Framework::PyTorch);
        assert_eq!(validate(&job), []);
    }
}
