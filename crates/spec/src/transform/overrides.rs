//! Settings that are given with a command, and win over whatever the job itself says.

use serde_json::Value;

use crate::{Each, Env, Item, JobSpec, Role, Span};

impl JobSpec {
    /// Gives every process these variables. They become the job's, and whatever would hide them
    /// is taken out, so a matrix no longer multiplies by one of them.
    pub fn override_env(&mut self, given: &Env) {
        if given.is_empty() {
            return;
        }
        let remove_given = |env: &mut Env| env.retain(|name, _| !given.contains_key(name));
        for task in self.tasks.values_mut() {
            remove_given(&mut task.env);
            for process in task.init.iter_mut().chain(&mut task.processes) {
                remove_given(&mut process.env);
            }
            task.matrix.retain(|name, _| !given.contains_key(name));
            if let Some(Each::Items(items)) = &mut task.each {
                for item in items {
                    if let Item::Variables(variables) = item {
                        remove_given(variables);
                    }
                }
            }
            if let Some(pod) = task.kubernetes.as_mut().and_then(|part| part.pod.as_mut()) {
                remove_from_pod(pod, given);
            }
        }
        self.env.extend(given.clone());
    }

    /// Limits each attempt of every main task. A sidecar is there to last, and clean-up has a time
    /// of its own.
    pub fn override_task_timeout(&mut self, timeout: Span) {
        for task in self.tasks.values_mut().filter(|task| task.role() == Role::Main) {
            task.timeout = Some(timeout);
        }
    }

    /// Has the tasks that need no image run in this folder, or below it if their own `workdir` is
    /// relative.
    pub fn override_workdir(&mut self, folder: &str) {
        self.workdir = Some(folder.to_owned());
        let is_absolute =
            |path: &mut String| path.starts_with('/') || crate::in_home(path).is_some();
        for task in self.tasks.values_mut().filter(|task| !task.has_image()) {
            task.workdir.take_if(is_absolute);
            for process in task.init.iter_mut().chain(&mut task.processes) {
                process.workdir.take_if(is_absolute);
            }
        }
    }
}

/// Takes the variables out of a pod's template, since a pod gets only those of the job's variables
/// that it does not set itself.
fn remove_from_pod(pod: &mut Value, given: &Env) {
    let is_given =
        |entry: &Value| entry["name"].as_str().is_some_and(|name| given.contains_key(name));
    for list in ["/spec/initContainers", "/spec/containers"] {
        let Some(Value::Array(containers)) = pod.pointer_mut(list) else { continue };
        for container in containers {
            if let Some(Value::Array(env)) = container.get_mut("env") {
                env.retain(|entry| !is_given(entry));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::JobSpec;

    #[test]
    fn a_pods_own_variable_gives_way_to_the_jobs() {
        let part =
            |env| json!({"pod": {"spec": {"initContainers": [{"env": env}], "containers": [{}]}}});
        let own = part(json!([{"name": "A", "valueFrom": {}}, {"name": "B", "value": "$(A)"}]));
        let mut job: JobSpec =
            from_value(json!({"name": "j", "tasks": {"t": {"kubernetes": own}}})).unwrap();
        job.override_env(&[("A".into(), "typed".into())].into());
        let left = part(json!([{"name": "B", "value": "$(A)"}]));
        assert_eq!(job.tasks[0].kubernetes, Some(from_value(left).unwrap()));
        assert_eq!(job.env["A"], "typed");
    }
}
