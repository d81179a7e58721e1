//! Warnings about `$NAME` and `~` where no shell will see them.

use smol_str::{SmolStr, ToSmolStr};

use crate::{
    rejection::Faults,
    yaml::{Node, Value},
};

/// To these programs a `$` in an argument means something of its own, or they pass it to a shell.
const EXPANDERS: [&str; 14] = [
    "awk", "envsubst", "gawk", "grep", "jq", "make", "mawk", "parallel", "perl", "rsync", "sed",
    "ssh", "tmux", "watch",
];

/// Adds the warnings about a job, a template or a service.
pub fn warn(document: &Node, warnings: &mut Faults) {
    Walk { warnings, path: Vec::new() }.fields(document, false);
}

/// A walk through the fields that hold commands, variables and paths.
struct Walk<'w> {
    warnings: &'w mut Faults,
    path: Vec<SmolStr>,
}

impl Walk<'_> {
    fn within(&mut self, key: SmolStr, visit: impl FnOnce(&mut Self)) {
        if !self.warnings.is_full() {
            self.path.push(key);
            visit(self);
            self.path.pop();
        }
    }

    fn warn(&mut self, node: &Node, found: &str, advice: &str) {
        let message = format!("`{found}` is passed on as it is written; {advice}");
        self.warnings.add(node.at, &self.path, message);
    }

    /// Visits the fields of a job, a task, a process or a probe. The last three may be a bare
    /// command.
    fn fields(&mut self, holder: &Node, has_image: bool) {
        let has_image = has_image || holder.get("image").is_some();
        self.words(holder, has_image);
        for entry in holder.entries() {
            let node = &entry.node;
            self.within(entry.key.clone(), |walk| match entry.key.as_str() {
                "env" => walk.env(node),
                "run" | "args" => walk.words(node, has_image),
                "workdir" | "outputs" | "mounts" => walk.paths(node),
                "ready" | "live" | "probe" => walk.fields(node, has_image),
                "tasks" => {
                    for task in node.entries() {
                        // A converted task may hold a Secret's values, and is meant as it is.
                        if task.node.get("kubernetes").is_none() {
                            walk.within(task.key.clone(), |walk| walk.fields(&task.node, false));
                        }
                    }
                }
                "init" | "processes" => {
                    for (position, process) in node.one_or_many().iter().enumerate() {
                        walk.within(position.to_smolstr(), |walk| walk.fields(process, has_image));
                    }
                }
                _ => {}
            });
        }
    }

    fn env(&mut self, env: &Node) {
        for entry in env.entries() {
            if let Some(value) = entry.node.text() {
                self.variable(&entry.node, &entry.key, value);
            }
        }
        for item in env.one_or_many() {
            if let Some((name, value)) = item.text().and_then(|text| text.split_once('=')) {
                self.variable(item, name, value);
            }
        }
    }

    fn variable(&mut self, node: &Node, name: &str, value: &str) {
        let (found, for_shell) = if let Some(rest) = after_tilde(value) {
            ("~", format!("$HOME{rest}"))
        } else if let Some(variable) = find_variable(value) {
            (variable.written, value.to_owned())
        } else {
            return;
        };
        let advice = format!(
            "write the value in full, or begin a `run` that is text with \
             `export {name}=\"{for_shell}\"`"
        );
        self.within(name.into(), |walk| walk.warn(node, found, &advice));
    }

    fn words(&mut self, command: &Node, has_image: bool) {
        let Value::List(words) = &command.value else { return };
        let mut is_script = false;
        for (position, node) in words.iter().enumerate() {
            let word = node.text().unwrap_or_default();
            if EXPANDERS.contains(&word.rsplit('/').next().unwrap_or(word)) {
                return;
            }
            if !is_script && let Some((found, fixed)) = without_shell(word) {
                // An image's own variables are not known until it runs.
                let advice = if has_image {
                    "write `run` as text, so that the image's shell expands it".into()
                } else {
                    format!("in a list, write `{fixed}`")
                };
                self.within(position.to_smolstr(), |walk| walk.warn(node, found, &advice));
            }
            is_script = introduces_script(word, &words[..position]);
        }
    }

    fn paths(&mut self, field: &Node) {
        for item in field.one_or_many() {
            let node = item.get("host").unwrap_or(item);
            let Some(path) = node.text() else { continue };
            let Some(Variable { start, written, name }) = find_variable(path) else { continue };
            if name == "HOME" && start == 0 {
                self.warn(node, written, &format!("write `~{}`", &path[written.len()..]));
            } else {
                self.warn(node, written, "write the path in full");
            }
        }
    }
}

/// Whether the next word is a script, as after `sh -c`, `bash -ec` or `python -c`.
fn introduces_script(word: &str, earlier: &[Node]) -> bool {
    const INTERPRETERS: [&str; 8] =
        ["python", "ruby", "node", "php", "su", "flock", "script", "pwsh"];
    let is_interpreter = |node: &Node| {
        let program = node.text().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS.contains(&program) || (program.ends_with("sh") && !program.contains('.'))
    };
    let letters =
        word.strip_prefix('-').filter(|rest| rest.chars().all(|c| c.is_ascii_alphabetic()));
    let is_option =
        letters.is_some_and(|letters| letters.contains('c') || matches!(letters, "e" | "r"));
    // An interpreter's own options come soon after it.
    (is_option || word == "--command") && earlier.iter().rev().take(8).any(is_interpreter)
}

/// What in a list's word would need a shell, and the word as it would work.
fn without_shell(word: &str) -> Option<(&str, String)> {
    let value = word.split_once('=').map_or(word, |(_, value)| value);
    for tail in [word, value] {
        if let Some(rest) = after_tilde(tail) {
            return Some(("~", format!("{}$(HOME){rest}", &word[..word.len() - tail.len()])));
        }
    }
    let first = find_variable(word)?.written;
    let mut fixed = String::new();
    let mut rest = word;
    while let Some(Variable { start, written, name }) = find_variable(rest) {
        fixed.extend([&rest[..start], "$(", name, ")"]);
        rest = &rest[start + written.len()..];
    }
    Some((first, fixed + rest))
}

/// What follows the `~`, if the text is `~` or begins with `~/`.
fn after_tilde(text: &str) -> Option<&str> {
    text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A `$NAME` or `${NAME}` in some text.
struct Variable<'a> {
    start: usize,
    written: &'a str,
    name: &'a str,
}

/// The first variable in the text. Lower case is left out, since passwords and patterns are full
/// of it.
fn find_variable(text: &str) -> Option<Variable<'_>> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices('$').find_map(|(start, _)| {
        let (before, opened) = text.split_at(start);
        let inside = opened[1..].strip_prefix('{').unwrap_or(&opened[1..]);
        let (name, after) =
            inside.split_at(inside.find(|c| !is_in_name(c)).unwrap_or(inside.len()));
        let is_braced = opened[1..].starts_with('{');
        let after = if is_braced { after.strip_prefix('}')? } else { after };
        let is_name = name.len() > 1
            && name.starts_with(|c: char| c.is_ascii_uppercase())
            && !name.contains(|c: char| c.is_ascii_lowercase());
        let stands_apart =
            is_braced || !before.ends_with(|c: char| c.is_alphanumeric() || "$\\".contains(c));
        let written = &opened[..opened.len() - after.len()];
        (is_name && stands_apart).then_some(Variable { start, written, name })
    })
}
