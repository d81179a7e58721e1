//! JobFlows: a job for each step, joined by `after`.

use std::collections::BTreeMap;

use ganger_spec::{Condition, JobSpec, Name};

use super::order::in_order;
use crate::{
    Severity,
    catalog::{Catalog, Template},
    draft::Draft,
    identity::Identity,
    read::Field,
    text::weight,
};

pub fn flow<'a>(root: &Field<'a>, catalog: &'a Catalog<'a>) -> Option<Vec<JobSpec>> {
    let id = Identity::of(root, catalog.context.namespace)?;
    let spec = root.get("spec").required()?;
    let retain = spec.get("jobRetainPolicy");
    if retain.one_of(&["retain", "delete"]) == Some("delete") {
        retain.warn("is ignored: finished jobs and their logs are kept until they expire");
    }
    let steps = spec.get("flows").required()?.items();
    spec.get("flows").require(!steps.is_empty(), "needs at least one step");
    let mut names = Vec::new();
    let mut positions = BTreeMap::new();
    for (position, step) in steps.iter().enumerate() {
        let field = step.get("name");
        let name = field.required_text()?;
        field.require(positions.insert(name, position).is_none(), "another step has this name");
        names.push(name);
    }
    let needs_of = |step: &Field| -> Vec<usize> {
        step.get("patch").ignore("is ignored, as it is upstream");
        step.get("dependsOn").get("probe").ignore("is ignored, as it is upstream");
        let position = |(name, field): (&str, Field)| {
            positions.get(name).copied().or_else(|| field.refuse("the flow has no such step"))
        };
        step.get("dependsOn").get("targets").texts().into_iter().filter_map(position).collect()
    };
    let needs: Vec<_> = steps.iter().map(needs_of).collect();
    let order = in_order(&needs).map_or_else(
        |position| {
            steps[position].get("dependsOn").refuse("leads to steps that wait for each other")
        },
        Some,
    )?;

    let job = |position: usize| {
        let mut job = step(&id, names[position], &steps[position].get("name"), catalog)?;
        for needed in &needs[position] {
            job.after.insert(job_name(&id, names[*needed]).into(), Condition::Succeeded);
        }
        Some(job)
    };
    // Every step is looked at, so that all missing templates are named at once.
    order.into_iter().map(job).collect::<Vec<_>>().into_iter().collect()
}

fn job_name(flow: &Identity, template: &str) -> Name {
    Name::resembling(&format!("{}-{template}", flow.name))
}

fn step(flow: &Identity, name: &str, field: &Field, catalog: &Catalog) -> Option<JobSpec> {
    let Some(Template { manifest, is_stored }) = catalog.template(name, flow.namespace()) else {
        field.block(format!(
            "there is no JobTemplate {name:?}; give its file too, or store it with `ganger apply`"
        ));
        return None;
    };
    // Each step reads its template anew, and copies the flow's metadata.
    field.afford(0)?;
    field.afford(weight(manifest) + flow.weight())?;
    let mut id = Identity {
        api_version: super::API_VERSION.into(),
        kind: "Job".into(),
        name: job_name(flow, name),
        stem: format!("{}-{name}", flow.stem),
        ..flow.clone()
    };
    for (key, creator) in [("JobFlow", flow.name.as_str()), ("JobTemplate", name)] {
        let creator = format!("{}.{creator}", flow.namespace());
        id.labels.insert(format!("volcano.sh/createdBy{key}"), creator);
    }

    let notes = field.notes().aside();
    let template = Field::root(manifest, &notes);
    template.accept(&["apiVersion", "kind", "metadata", "status"]);
    let spec = template.get("spec").required();
    let job = spec.and_then(|spec| super::job(Draft::new(id, spec, catalog)));
    // A template of this file has had its own warnings.
    let remarks = notes.conclude(manifest).into_iter();
    for remark in remarks.filter(|remark| is_stored || remark.severity > Severity::Warning) {
        let message = format!("in the JobTemplate, {}: {}", remark.path, remark.message);
        field.remark(remark.severity, remark.only_off_cluster, message);
    }
    job
}
