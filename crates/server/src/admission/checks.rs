//! Checks of a request's own fields. No error quotes a key or a variable.

use ganger_api::{Error, Submit};
use ganger_spec::{Name, Problem};

const LONGEST_KEY: usize = 256;

/// Checks the key with which a client makes a request safe to repeat.
pub fn check_key(key: Option<&str>) -> Result<(), Error> {
    if key.is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY || key.contains('\0')) {
        return Err(Error::invalid(format!("key: must have 1 to {LONGEST_KEY} bytes, and no NUL")));
    }
    Ok(())
}

pub fn check_folder(folder: Option<&str>) -> Result<(), Error> {
    if folder.is_some_and(|folder| !folder.starts_with('/') || folder.contains('\0')) {
        return Err(Error::invalid("folder: must be an absolute path"));
    }
    Ok(())
}

pub fn check_request(Submit { jobs, folder, env, key, .. }: &Submit) -> Result<(), Error> {
    check_folder(folder.as_deref())?;
    check_key(key.as_deref())?;
    if jobs.is_empty() {
        return Err(Error::invalid("jobs: there is no job"));
    }
    if env.iter().any(|(name, value)| name.contains(['=', '\0']) || value.contains('\0')) {
        return Err(Error::invalid(
            "env: a name cannot hold `=`, and neither it nor a value a NUL",
        ));
    }
    Ok(())
}

/// Fails with all the problems of the job `name` in one message, if it has any.
pub fn refuse_problems(
    name: &Name,
    problems: impl IntoIterator<Item = Problem>,
) -> Result<(), Error> {
    let lines: Vec<_> = problems.into_iter().map(|problem| problem.to_string()).collect();
    if lines.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("{name}: {}", lines.join("; "))))
}
