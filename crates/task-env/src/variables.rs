//! The variables that describe an attempt on any engine.

use ganger_engine::{ITEMS_FILE, ITEMS_FOLDER, Origin, Start};
use ganger_spec::{Env, Name};
use ganger_task::wire::INVITATION_VARIABLE;

use crate::{
    inheritance,
    names::{ITEMS_VARIABLE, TASK_VARIABLE},
    token,
};

/// The replica's parameters, and the `GANGER_*` variables that need no engine.
pub fn variables(start: &Start) -> Env {
    let parameters = start.plan.task(start.task).parameters(start.index);
    let mut env: Env =
        parameters.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    inheritance::note_parameters(&mut env);
    let mut set = |name: &str, value: String| env.insert(name.into(), value);
    let job = start.plan.submission.origin.and_then(Origin::notifies_of).unwrap_or(start.job);
    set("GANGER_JOB", job.to_string());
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
    if let Some(invitation) = token::invitation(start) {
        set(INVITATION_VARIABLE, invitation);
    }
    // An engine that runs the task outside a container replaces the path.
    if start.writes_items() {
        set(ITEMS_VARIABLE, format!("{ITEMS_FOLDER}/{ITEMS_FILE}"));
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
