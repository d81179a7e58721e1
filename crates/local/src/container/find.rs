//! Choosing the runtime for a job.

use std::{collections::BTreeSet, path::Path, sync::Mutex, time::Duration};

use ganger_spec::Env;

use super::runtime::{Runtime, affects_client, captured_or_own};
use crate::{child::find_program, state::path_text};

const CHOICE_VARIABLE: &str = "GANGER_CONTAINER_RUNTIME";
const VERIFY_TIMEOUT: Duration = Duration::from_secs(20);

/// Programs that have answered, each with the variables that may have mattered to it.
static WORKING: Mutex<BTreeSet<(String, Env)>> = Mutex::new(BTreeSet::new());

/// The absolute path of a runtime that works with `env`, or with our own environment if that is
/// empty. The call blocks while the runtime is asked. The error says what was found instead.
///
/// For an account, the program is only looked for: the server runs nothing that a user chose.
pub fn find_runtime(env: &Env, account: Option<&ganger_linux::Account>) -> Result<String, String> {
    let env = captured_or_own(env);
    let chosen = env.get(CHOICE_VARIABLE).filter(|name| !name.is_empty());
    let names = chosen.map_or(vec!["podman", "docker"], |name| vec![name]);
    let search_path = env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
    let mut faults = Vec::new();
    for name in names {
        let look = || find_program(name, search_path, Path::new("/")).filter(|path| path.is_file());
        match account.map_or_else(look, |account| account.act(look)) {
            Some(path) if account.is_some() => return Ok(path_text(&path)),
            None if name.contains('/') => faults.push(format!("{name} does not exist")),
            None => faults.push(format!("{name} is not in PATH")),
            Some(path) => match verify(path_text(&path), &env) {
                Ok(path) => return Ok(path),
                Err(fault) => faults.push(format!("{} does not work ({fault})", path.display())),
            },
        }
    }
    let mut found = faults.join("; ");
    if chosen.is_some() {
        found += &format!(", and {CHOICE_VARIABLE} names it");
    }
    Err(found)
}

/// Asks the runtime a question, unless it has answered one before, and returns its path.
fn verify(path: String, env: &Env) -> std::io::Result<String> {
    let mut relevant = env.clone();
    relevant.retain(|name, _| affects_client(name));
    let key = (path.clone(), relevant);
    if !WORKING.lock().is_ok_and(|working| working.contains(&key)) {
        let runtime = Runtime::new(path.clone(), env);
        // Docker's `version` needs the daemon, and says so more plainly than `info`.
        let question = if runtime.is_podman() { "info" } else { "version" };
        runtime.run_within(runtime.command(&[question]), VERIFY_TIMEOUT)?;
        if let Ok(mut working) = WORKING.lock() {
            working.insert(key);
        }
    }
    Ok(path)
}
