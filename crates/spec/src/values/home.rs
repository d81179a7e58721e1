//! `~` at the start of a path, which is the submitter's home.

/// What follows the `~`, if the path is `~` or begins with `~/`.
pub fn in_home(path: &str) -> Option<&str> {
    let rest = path.strip_prefix('~')?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
}
