//! Turning the pods that a kind has prepared into a valid job.

mod guards;
mod origin;

use ganger_spec::{Action, JobSpec, validate};

use crate::{
    builder::JobBuilder,
    pod::{Peers, Pod, Service},
    task::to_task,
};

/// Makes a task of each pod that has replicas, or may get some. `None` if the manifest has an error.
pub fn finish<'a>(mut builder: JobBuilder<'a>, pods: Vec<Pod<'a>>) -> Option<JobSpec> {
    let spec = builder.spec.clone();
    let (mut pods, empty): (Vec<_>, Vec<_>) =
        pods.into_iter().partition(|pod| pod.replicas > 0 || builder.is_resizable);
    for pod in &empty {
        pod.template.skip();
    }
    if pods.is_empty() && !spec.state().has_errors() {
        return spec.refuse("has no replicas to run");
    }
    guards::apply(&mut builder, &pods);
    let services = services(&builder, &pods);
    for pod in &mut pods {
        pod.complete_names(&services, builder.id.namespace());
    }
    builder.recreates_pods = pods.iter().flat_map(|pod| &pod.task.policies).any(|policy| {
        matches!(policy.action, Action::RestartJob | Action::RestartTask | Action::RestartPartition)
    });
    let peers = Peers::among(&pods, &services, builder.id.namespace());
    for pod in &pods {
        spec.charge(0)?;
        let task = to_task(pod, &peers, &mut builder);
        builder.job.tasks.insert(pod.task_name.clone(), task);
    }
    if spec.state().has_errors() {
        return None;
    }

    let job = builder.into_job();
    for problem in validate(&job) {
        origin::report(&problem, &job, &pods, &spec);
    }
    if spec.state().has_errors() { None } else { Some(job) }
}

/// The Services that lead to one of the pods: the job's own, and those among the manifests.
fn services(builder: &JobBuilder, pods: &[Pod]) -> Vec<Service> {
    let selects = |service: &Service| pods.iter().any(|pod| service.selects(pod).is_some());
    let own = builder.objects.iter().filter(|object| object["kind"] == "Service");
    let mut services: Vec<_> = own.filter_map(Service::read).filter(selects).collect();
    for service in &mut services {
        service.is_named_after_job = service.name == builder.id.base_name;
    }
    services.extend(builder.catalog.use_services(builder.id.namespace(), selects));
    services
}
