//! Admitting parents: services, and jobs that are stored as templates or schedules.

use ganger_api::{Apply, Error};
use ganger_controller::{Admitted, ParentDefinition};
use ganger_core::Submission;
use ganger_services::{service, template};
use ganger_spec::{Balancer, Env, JobSpec, ServiceSpec, TemplateSpec};
use jiff::tz::TimeZone;

use super::{
    checks::{check_folder, refuse_problems},
    fit::{environment, fit, home_of},
};
use crate::{access::Caller, hooks::Url, server_state::ServerState};

/// Takes the services and templates out of the request, and checks them. This may block.
pub fn accept_parents(
    request: &mut Apply,
    caller: &Caller,
    server: &ServerState,
) -> Result<Admitted, Error> {
    check_folder(request.folder.as_deref())?;
    if !request.queues.is_empty() || !request.definitions.is_empty() {
        caller.check_is_admin("apply queues or definitions")?;
    }
    if !server.engine.runs_tasks_here()
        && let Some(queue) = request.queues.iter().find(|queue| queue.idle_gpu_timeout.is_some())
    {
        return Err(Error::invalid(format!(
            "{}: idle_gpu_timeout: on Kubernetes the use of GPUs is not measured",
            queue.name
        )));
    }
    let folder = request.folder.take().unwrap_or_else(|| home_of(caller));
    let admission = ParentAdmission { folder, caller, server };
    let mut all = Vec::new();
    for spec in request.services.drain(..) {
        all.push(ParentDefinition::Service(admission.service(spec)?));
    }
    for spec in request.templates.drain(..) {
        all.push(ParentDefinition::Template(admission.template(spec)?));
    }
    Ok(Admitted { owner: caller.name.clone(), all })
}

/// What the parents of one request have in common.
struct ParentAdmission<'a> {
    folder: String,
    caller: &'a Caller,
    server: &'a ServerState,
}

impl ParentAdmission<'_> {
    fn service(&self, spec: ServiceSpec) -> Result<service::Definition, Error> {
        refuse_problems(&spec.job.name, spec.problems())?;
        if let Some(balancer) = &spec.balancer {
            self.check_balancer(balancer)?;
        }
        let submission = self.fit(spec.instance())?;
        let replicas = spec.replicas();
        // Two instances cannot have the same port of one machine.
        let may_overlap = !(self.server.engine.runs_tasks_here() && spec.has_fixed_port());
        let mut deploy = spec.deploy;
        deploy.overlap.get_or_insert(may_overlap);
        Ok(service::Definition { submission, replicas, deploy, balancer: spec.balancer })
    }

    fn check_balancer(&self, balancer: &Balancer) -> Result<(), Error> {
        // Only a command can be run with an account's rights.
        if self.caller.account.is_none() || balancer.http.is_some() {
            self.caller
                .check_is_admin("give a service a balancer that the server itself would call")?;
        }
        if let Some(url) = &balancer.http {
            url.parse::<Url>().map_err(Error::invalid)?;
        }
        Ok(())
    }

    fn template(&self, mut spec: TemplateSpec) -> Result<template::Definition, Error> {
        let inherited = spec.job.inherit_replicas();
        refuse_problems(&spec.job.name, inherited.err())?;
        refuse_problems(&spec.job.name, spec.problems())?;
        let TemplateSpec { mut job, max_runs } = spec;
        let mut schedule = job.schedule.take();
        if let Some(schedule) = &mut schedule {
            schedule.time_zone.get_or_insert_with(own_time_zone);
        }
        Ok(template::Definition { submission: self.fit(job)?, schedule, max_runs })
    }

    /// A parent captures nothing of its submitter's environment.
    fn fit(&self, spec: JobSpec) -> Result<Submission, Error> {
        let environment = environment(Env::new(), self.caller, self.server);
        fit(spec, &self.folder, environment, self.caller, self.server)
    }
}

fn own_time_zone() -> String {
    TimeZone::system().iana_name().unwrap_or("UTC").to_owned()
}
