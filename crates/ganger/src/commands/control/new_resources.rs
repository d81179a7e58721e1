//! The options with which `retry` and `update` give tasks other resources.

use ganger_api::UpdatedJob;
use ganger_spec::{Bytes, Milli, Name, Resources};

use crate::args::named_resource;

#[derive(clap::Args)]
#[group(skip)]
pub struct NewResources {
    /// CPUs to reserve for each replica
    #[arg(long, value_name = "N")]
    cpu: Option<Milli>,
    /// Memory to reserve for each replica, which is also its limit, such as 8Gi
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// GPUs to reserve for each replica, or a fraction of one
    #[arg(long, value_name = "N")]
    gpu: Option<Milli>,
    /// A named resource to reserve for each replica
    #[arg(long, value_name = "NAME=N", value_parser = named_resource)]
    resource: Vec<(Name, Milli)>,
}

impl From<NewResources> for Resources {
    fn from(NewResources { cpu, memory, gpu, resource }: NewResources) -> Self {
        Self { cpu, memory, gpu, named: resource.into_iter().collect() }
    }
}

/// Says which tasks have got the resources. `None` if none were given.
pub fn describe(given: &Resources, updated: &UpdatedJob) -> Option<String> {
    let tasks = Vec::from_iter(updated.changed_tasks.iter().map(Name::as_str));
    (!tasks.is_empty()).then(|| format!("{given} for {}", tasks.join(", ")))
}
