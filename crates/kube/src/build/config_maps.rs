//! A job's ConfigMaps as they are for no attempt in particular.

use ganger_engine::Plan;
use ganger_spec::{ByteBudget, JobId, Name, TaskIx, TooLarge};
use ganger_task_env::{Identity, Resolver};
use serde_json::Value;

use super::{Layout, MAX_TEXT_BYTES, network::PodNetwork, resolve};

/// The ConfigMaps that the job brings, with their references resolved as for its first replica.
pub fn config_maps(id: JobId, plan: &Plan) -> Result<Vec<Value>, TooLarge> {
    let job = plan.spec();
    let identity = Identity {
        job: id,
        task: plan.task_name(TaskIx(0)).clone(),
        index: 0,
        instance: None,
        attempt: 0,
        number: 1,
        restarts: 0,
        node: Name::default(),
        secret: plan.submission.secret,
    };
    let network = PodNetwork { job, identity: &identity, layout: &Layout::of(job) };
    let room = ByteBudget::new("the texts of the job's ConfigMaps", MAX_TEXT_BYTES);
    let resolver = Resolver::new(&identity, &network, room);

    let objects = job.kubernetes.iter().flat_map(|part| &part.objects);
    let mut found: Vec<_> = objects.filter(|each| each["kind"] == "ConfigMap").cloned().collect();
    for config_map in &mut found {
        resolve(config_map, &resolver)?;
    }
    Ok(found)
}
