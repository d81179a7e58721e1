//! A stored job as its owner would write it: without what admission added for the server's own use.

use std::path::Path;

use ganger_api as api;
use ganger_controller::take_in_updates;
use ganger_core::{Job, Plan};
use ganger_engine::Engine;
use ganger_spec::{Command, JobSpec, KubernetesJob, StartFolder, TaskSpec, within};

use crate::server_state::ServerState;

/// A command may have megabytes, and is described again and again while its job is watched.
const LONGEST_COMMAND: usize = 4096;

/// The job as it is now, in a form that can be submitted from any folder unless it has a snapshot.
pub fn job_file(job: &Job, server: &ServerState) -> JobSpec {
    let submission = &job.plan().submission;
    let mut spec = submission.spec.clone();
    take_in_updates(&mut spec, job);
    for (position, task) in job.plan().tasks().zip(spec.tasks.values_mut()) {
        task.parallelism = job.task_record(position).parallelism.or(task.parallelism);
        server.engine.restore_task(task);
        remove_contact(task, server);
    }
    if let Some(part) = &mut spec.kubernetes {
        // A copy does not stand for the operator's object.
        *part = KubernetesJob {
            owner: None,
            run: None,
            digest: None,
            digest_without_sizes: None,
            resizable: false,
            ..part.clone()
        };
    }
    // An absolute path would lead out of a snapshot's copy, and into the live folder.
    if server.engine.runs_tasks_here() && submission.snapshot.is_none() {
        pin_to_folder(&mut spec, &submission.folder);
    }
    spec
}

/// Takes out the way to the controller that the containers of a team were given.
fn remove_contact(task: &mut TaskSpec, server: &ServerState) {
    if task.team.is_some() && task.image.is_some() && server.engine.runs_tasks_here() {
        let socket = server.task_socket();
        task.mounts.retain(|mount| mount.host.as_deref().map(Path::new) != socket.parent());
        task.env.remove(ganger_task_env::HOST_VARIABLE);
    }
}

/// Makes the paths absolute that are relative to the submitter's folder.
fn pin_to_folder(spec: &mut JobSpec, folder: &str) {
    let job_folder = within(folder, spec.workdir.as_deref());
    // In a container, the job's `workdir` is a path below the container's own working folder.
    let has_containers = spec.needs_containers();
    if !has_containers {
        spec.workdir = Some(job_folder.clone());
    }
    for task in spec.tasks.values_mut() {
        if has_containers && !task.has_image() {
            task.workdir = Some(within(&job_folder, task.workdir.as_deref()));
            for process in task.init.iter_mut().chain(&mut task.processes) {
                process.workdir = process.workdir.take().map(|own| within(&job_folder, Some(&own)));
            }
        }
        let processes = task.init.iter_mut().chain(&mut task.processes);
        for mount in processes.flat_map(|process| &mut process.mounts).chain(&mut task.mounts) {
            mount.host = mount.host.take().map(|host| within(folder, Some(&host)));
        }
    }
}

/// Fills in what each task runs, and in which folder. Only owners and admins may see that.
pub fn describe_commands(tasks: &mut [api::Task], plan: &Plan, engine: &dyn Engine) {
    for described in tasks {
        let Some(position) = plan.find_task(&described.name) else { continue };
        let task = plan.task(position);
        described.command = command_line(task, engine);
        described.image = task.image.clone();
        described.folder = folder_on(engine, plan.submission.start_folder(task));
    }
}

pub fn folder_on(engine: &dyn Engine, folder: StartFolder) -> Option<String> {
    if engine.runs_tasks_here() { folder.on_machine } else { folder.on_cluster }
}

/// The commands of a task's processes, which run side by side. `None` if they are the image's own.
fn command_line(task: &TaskSpec, engine: &dyn Engine) -> Option<String> {
    // The whole task is not copied, as it may have a million items.
    let mut own = TaskSpec { run: task.run.clone(), input: task.input, ..TaskSpec::default() };
    engine.restore_task(&mut own);
    let mut lines = vec![as_typed(&own.run, &task.args)];
    lines.extend(task.processes.iter().map(|process| as_typed(&process.run, &process.args)));
    lines.retain(|line| !line.is_empty());
    let mut line = lines.join(" & ");
    if line.len() > LONGEST_COMMAND {
        line.truncate(line.floor_char_boundary(LONGEST_COMMAND));
        line += "...";
    }
    (!line.is_empty()).then_some(line)
}

fn as_typed(command: &Command, args: &[String]) -> String {
    match command {
        Command::Shell(text) => text.trim_end().to_owned(),
        Command::Argv(words) => {
            Vec::from_iter(words.iter().chain(args).map(|word| quoted(word))).join(" ")
        }
    }
}

/// A word of a list, as it would be typed at a shell.
fn quoted(word: &str) -> String {
    let word = word.replace("$$(", "$(");
    let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pinned(job: Value) -> JobSpec {
        let mut job = from_value(job).unwrap();
        pin_to_folder(&mut job, "/home/ann");
        job
    }

    #[test]
    fn a_containers_working_folder_stays_and_its_mounts_are_pinned() {
        let job = |mounted: &str, beside: Value| {
            let mounts = json!([{"host": mounted, "at": "/data"}, {"host": "/opt", "at": "/opt"}]);
            let boxed = json!({"image": "i", "workdir": "in", "outputs": ["x"], "mounts": mounts});
            json!({"name": "j", "workdir": "src", "tasks": {"boxed": boxed, "beside": beside}})
        };
        let expected = job("/home/ann/data", json!({"workdir": "/home/ann/src"}));
        assert_eq!(pinned(job("./data", json!({}))), from_value(expected).unwrap());
    }

    #[test]
    fn only_words_that_a_shell_would_change_are_quoted() {
        let words = ["--lr=0.1", "", "it's $$(here)", "é"].map(quoted);
        assert_eq!(words, ["--lr=0.1", "''", r"'it'\''s $(here)'", "é"]);
    }
}
