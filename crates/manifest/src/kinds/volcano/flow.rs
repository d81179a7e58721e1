//! JobFlows: a job for each flow step, joined by `after`.

use std::collections::BTreeMap;

use ganger_spec::{JobCondition, JobSpec, Name};

use super::order::in_order;
use crate::{
    builder::JobBuilder,
    catalog::{Catalog, Template},
    identity::Identity,
    read::Field,
    text::memory_size,
    translation::Severity,
};

pub fn flow<'a>(root: &Field<'a>, catalog: &'a Catalog<'a>) -> Option<Vec<JobSpec>> {
    let id = Identity::of(root, catalog.context.namespace)?;
    let spec = root.get("spec").required()?;
    let retain = spec.get("jobRetainPolicy");
    if retain.one_of(&["retain", "delete"]) == Some("delete") {
        retain.warn("is ignored: finished jobs and their logs are kept until they expire");
    }
    let flow_steps = spec.get("flows").required()?.items();
    spec.get("flows").require(!flow_steps.is_empty(), "needs at least one step");
    let mut names = Vec::new();
    let mut positions = BTreeMap::new();
    for (position, flow_step) in flow_steps.iter().enumerate() {
        let field = flow_step.get("name");
        let name = field.required_text()?;
        field.require(positions.insert(name, position).is_none(), "another step has this name");
        names.push(name);
    }
    let needs_of = |flow_step: &Field| -> Vec<usize> {
        flow_step.get("patch").ignore("is ignored, as it is upstream");
        flow_step.get("dependsOn").get("probe").ignore("is ignored, as it is upstream");
        let position = |(name, field): (&str, Field)| {
            positions.get(name).copied().or_else(|| field.refuse("the flow has no such step"))
        };
        flow_step.get("dependsOn").get("targets").texts().into_iter().filter_map(position).collect()
    };
    let needs: Vec<_> = flow_steps.iter().map(needs_of).collect();
    let order = match in_order(&needs) {
        Ok(order) => order,
        Err(position) => {
            let field = flow_steps[position].get("dependsOn");
            return field.refuse("leads to steps that wait for each other");
        }
    };

    let job = |position: usize| {
        let mut job =
            job_of_step(&id, names[position], &flow_steps[position].get("name"), catalog)?;
        for needed in &needs[position] {
            job.after.insert(job_name(&id, names[*needed]).into(), JobCondition::Succeeded);
        }
        Some(job)
    };
    // Every step is looked at, so that all missing templates are named at once.
    order.into_iter().map(job).collect::<Vec<_>>().into_iter().collect()
}

fn job_name(flow: &Identity, template: &str) -> Name {
    Name::resembling(&format!("{}-{template}", flow.name))
}

fn job_of_step(flow: &Identity, name: &str, field: &Field, catalog: &Catalog) -> Option<JobSpec> {
    let Some(Template { manifest, is_stored }) = catalog.template(name, flow.namespace()) else {
        field.block(format!(
            "there is no JobTemplate {name:?}; give its file too, or store it with `ganger apply`"
        ));
        return None;
    };
    // Each step reads its template anew, and copies the flow's metadata.
    field.charge(0)?;
    field.charge(memory_size(manifest) + flow.memory_size())?;
    let mut id = Identity {
        api_version: super::API_VERSION.into(),
        kind: "Job".into(),
        name: job_name(flow, name),
        base_name: format!("{}-{name}", flow.base_name),
        ..flow.clone()
    };
    for (key, creator) in [("JobFlow", flow.name.as_str()), ("JobTemplate", name)] {
        let creator = format!("{}.{creator}", flow.namespace());
        id.labels.insert(format!("volcano.sh/createdBy{key}"), creator);
    }

    let state = field.state().for_other_manifest();
    let template = Field::root(manifest, &state);
    template.accept(&["apiVersion", "kind", "metadata", "status"]);
    let spec = template.get("spec").required();
    let job = spec.and_then(|spec| super::job(JobBuilder::new(id, spec, catalog)));
    // A template of this file has had its own warnings.
    let diagnostics = state.conclude(manifest).into_iter();
    for diagnostic in
        diagnostics.filter(|diagnostic| is_stored || diagnostic.severity > Severity::Warning)
    {
        let message = format!("in the JobTemplate, {}: {}", diagnostic.path, diagnostic.message);
        field.report(diagnostic.severity, diagnostic.only_off_cluster, message);
    }
    job
}
