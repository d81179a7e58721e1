//! Where a task's `log` is, for one attempt.

use ganger_api::Error;
use ganger_engine::{Start, Submission};
use ganger_spec::{Env, PathTemplate, Reference, TaskSpec};
use ganger_task_env::Identity;

use crate::{pod::job_folder, state::within, variables::inherited};

/// The variables of Ganger's that every attempt has, and that a path may name.
const OWN_VARIABLES: [&str; 5] =
    ["GANGER_JOB", "GANGER_TASK", "GANGER_INDEX", "GANGER_REPLICAS", "GANGER_ATTEMPT"];

/// Refuses a job if a task's `log` names a variable that the task will not have.
pub fn check_log_paths(submission: &Submission) -> Result<(), Error> {
    let job = &submission.spec;
    let mut captured = None;
    for (name, task) in &job.tasks {
        let Some(template) = template(task) else { continue };
        let captured = captured.get_or_insert_with(|| inherited(submission));
        let parameters = task.parameters(0);
        let is_set = |variable: &str| {
            OWN_VARIABLES.contains(&variable)
                // A task whose items another has yet to find has no parameters so far.
                || (variable == "GANGER_ITEM" && task.source().is_some())
                || task.matrix.contains_key(variable)
                || parameters.iter().any(|(parameter, _)| *parameter == variable)
                || [&task.env, &job.env, &*captured].iter().any(|env| env.contains_key(variable))
        };
        if let Some(unset) = template.variables().find(|variable| !is_set(variable)) {
            return Err(Error::invalid(format!(
                "{}: tasks.{name}.log: {unset} is not among the variables that it can use",
                job.name
            )));
        }
    }
    Ok(())
}

/// The absolute path of the attempt's `log`, if its task has one. `own` has the attempt's own
/// variables.
pub fn log_path(start: &Start, own: &Env) -> Option<String> {
    let submission = &start.plan.submission;
    let task = start.plan.task(start.task);
    let template = template(task)?;
    let identity = Identity::of(start);
    let captured = inherited(submission);
    let path = template.expand(|name| {
        if let Some(value) = own.get(name) {
            without_parents(value)
        } else if let Some(value) = task.env.get(name) {
            Reference::replace(value, |reference| identity.value(reference))
        } else {
            submission.spec.env.get(name).or(captured.get(name)).cloned().unwrap_or_default()
        }
    });
    // Under an image, a task's `workdir` is not on the host.
    let is_contained = task.has_image() && !submission.spec.on_host;
    let workdir = if is_contained { None } else { task.workdir.as_deref() };
    Some(within(&within(&job_folder(submission), workdir), Some(&path)))
}

fn template(task: &TaskSpec) -> Option<PathTemplate<'_>> {
    PathTemplate::parse(task.log.as_ref()?).ok()
}

/// An item is data, and must not lead out of the folder that the path's author has named.
fn without_parents(value: &str) -> String {
    let segments = value.split('/').map(|segment| if segment == ".." { "__" } else { segment });
    Vec::from_iter(segments).join("/")
}
