//! A Python module for the ranks of JAX and XGBoost, which read no rank from the environment.

use crate::{Command, Env, File, JobSpec, Mount, Name, Shell};

const MODULE: &str = include_str!("sitecustomize.py");
/// The variable that names the module's folder, which on the host is not where it is in a
/// container.
const FOLDER_VARIABLE: &str = "GANGER_PYTHON_HOOK";
const FOLDER: &str = "/ganger/python";

/// Has the Python programs that the task's `run` starts import the module.
pub(crate) fn add(job: &mut JobSpec, task: &Name) {
    // Only a shell in the task knows the `PYTHONPATH` that its image or its submitter has.
    let export = format!(r#"export PYTHONPATH="${FOLDER_VARIABLE}${{PYTHONPATH:+:$PYTHONPATH}}""#);
    let under_sh = |words: Vec<String>| {
        let start = ["sh", "-c", &format!(r#"{export}; exec "$@""#), "sh"].map(String::from);
        Command::Argv(start.into_iter().chain(words).collect())
    };
    let shell = Shell::of(&job.tasks[task], job);
    let run = match &job.tasks[task].run {
        Command::Shell(text) if shell.is_posix() => Command::Shell(format!("{export}; {text}")),
        Command::Shell(text) => {
            under_sh(shell.words(text).iter().map(|word| Command::escape(word)).collect())
        }
        Command::Argv(words) if words.is_empty() => return,
        Command::Argv(words) => under_sh(words.clone()),
    };
    let task = &mut job.tasks[task];
    task.run = run;
    task.env.insert(FOLDER_VARIABLE.into(), FOLDER.into());
    task.mounts.push(mount());
    job.files.entry(file_set()).or_insert_with(|| {
        [("sitecustomize.py".into(), File { text: MODULE.into(), ..File::default() })].into()
    });
}

/// The one mount that a task may have without an image.
pub(crate) fn mount() -> Mount {
    Mount { at: FOLDER.into(), files: Some(file_set()), read_only: true, ..Mount::default() }
}

fn file_set() -> Name {
    Name::resembling("ganger-python")
}

/// Takes the module out of variables that were captured inside a task that has it.
pub fn forget_python_hook(env: &mut Env) {
    let Some(folder) = env.remove(FOLDER_VARIABLE) else { return };
    let Some(search_path) = env.remove("PYTHONPATH") else { return };
    let others: Vec<_> = search_path.split(':').filter(|entry| *entry != folder).collect();
    if !others.is_empty() {
        env.insert("PYTHONPATH".into(), others.join(":"));
    }
}
