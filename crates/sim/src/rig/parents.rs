//! Services and stored jobs on the rig.

use ganger_api::{self as api, Error};
use ganger_controller::{Admitted, ParentCommand, ParentDefinition};
use ganger_core::Submission;
use ganger_jobfile::{Document, Purpose};
use ganger_services::{service, template};
use ganger_spec::{JobId, Name, TemplateSpec};

use crate::rig::{Rig, user};

fn definition_of(document: Document) -> Option<ParentDefinition> {
    let TemplateSpec { mut job, max_runs } = match document {
        Document::Service(spec) => {
            return Some(ParentDefinition::Service(service::Definition {
                submission: Submission::bare(spec.instance()),
                replicas: spec.replicas(),
                deploy: spec.deploy,
                balancer: spec.balancer,
            }));
        }
        Document::Template(spec) => *spec,
        other => TemplateSpec { job: other.job()?, max_runs: None },
    };
    let schedule = job.schedule.take();
    Some(ParentDefinition::Template(template::Definition {
        submission: Submission::bare(job),
        schedule,
        max_runs,
    }))
}

impl Rig {
    pub fn apply(&mut self, yaml: &str) -> Result<Vec<api::Applied>, Error> {
        let documents = ganger_jobfile::parse_for(Purpose::Apply, yaml.as_bytes(), "web.yaml");
        let all =
            documents.map_err(Error::invalid)?.into_iter().filter_map(definition_of).collect();
        let now = self.engine.clock();
        self.controller().apply(now, api::Apply::default(), Admitted { owner: user(), all })
    }

    pub fn command_parent(
        &mut self,
        name: &str,
        command: ParentCommand,
    ) -> Result<Option<u32>, Error> {
        let now = self.engine.clock();
        let controller = self.controller();
        let parent = controller.find_parent(&user(), &Name::resembling(name).into())?;
        controller.command_parent(now, &user(), &parent, command)
    }

    pub fn trigger(&mut self, name: &str, trigger: api::Trigger) -> Result<JobId, Error> {
        let now = self.engine.clock();
        let controller = self.controller();
        let parent = controller.find_parent(&user(), &Name::resembling(name).into())?;
        controller.trigger(now, &user(), &parent, trigger)
    }

    /// A service or a stored job as a client would see it, with this operation if one is named.
    pub fn parent(&mut self, name: &str, operation: Option<u32>) -> Option<api::Parent> {
        let now = self.engine.clock();
        let controller = self.controller();
        let parent = controller.find_parent(&user(), &Name::resembling(name).into()).ok()?;
        controller.describe_parent(now, parent.id, operation).ok()
    }
}
