//! The shell under which text runs.

use crate::{JobSpec, Signal, TaskSpec};

/// Programs that run others and do not pass a signal on to them.
pub const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"];
/// The shells that read the language of `sh` as POSIX has it.
const POSIX_SHELLS: [&str; 4] = ["sh", "bash", "dash", "ash"];

/// Without `--norc`, Debian's bash reads `~/.bashrc` for a submitter who came in by ssh.
const BASH: [&str; 5] = ["bash", "--norc", "-e", "-o", "pipefail"];
const SH: [&str; 2] = ["sh", "-e"];

/// The shell that runs a command which is text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shell<'a> {
    /// Bash if there is one, and otherwise `sh`, set to stop at the first failure.
    Default,
    /// A command line, which is used as it is written.
    Named(&'a str),
}

impl<'a> Shell<'a> {
    pub fn of(task: &'a TaskSpec, job: &'a JobSpec) -> Self {
        task.shell.as_deref().or(job.shell.as_deref()).into()
    }

    pub fn name(self) -> Option<&'a str> {
        match self {
            Self::Default => None,
            Self::Named(line) => Some(line),
        }
    }

    /// The words that run `text` on any machine or image. They are not escaped, and any that are
    /// added become the script's `$0`, `$1` and so on.
    pub fn words(self, text: &str) -> Vec<String> {
        let Self::Named(line) = self else {
            let bash = BASH.join(" ");
            let sh = SH.join(" ");
            let choice =
                format!(r#"command -v bash >/dev/null && exec {bash} -c "$@"; exec {sh} -c "$@""#);
            return ["sh", "-c", &choice, "sh", text].map(String::from).into();
        };
        let mut words = match shlex::split(line) {
            Some(words) if !words.is_empty() => words,
            _ => vec![line.into()],
        };
        words.extend(["-c".into(), text.into()]);
        words
    }

    /// The words that run `text`, for a caller that can look for bash itself. That saves a
    /// program's start, and keeps the functions that bash exports, which `sh` would drop.
    pub fn local_words(self, text: &str, has_bash: impl FnOnce() -> bool) -> Vec<String> {
        if self != Self::Default {
            return self.words(text);
        }
        let shell: &[&str] = if has_bash() { &BASH } else { &SH };
        shell.iter().chain(&["-c", text]).map(|word| word.to_string()).collect()
    }

    /// `text`, made to end at `stop_signal`. Left to itself, bash ignores SIGQUIT, and goes on to
    /// the next line after a SIGINT that the running command has handled.
    pub fn ending_at(self, stop_signal: Signal, text: &str) -> String {
        match (self, stop_signal.short_name()) {
            (Self::Default, "INT") => format!("trap 'exit 130' INT; {text}"),
            (Self::Default, "QUIT") => format!("trap 'exit 131' QUIT; {text}"),
            _ => text.into(),
        }
    }

    pub(crate) fn is_posix(self) -> bool {
        is_posix_shell(&self.words("")[0])
    }
}

impl<'a> From<Option<&'a str>> for Shell<'a> {
    fn from(name: Option<&'a str>) -> Self {
        name.map_or(Self::Default, Self::Named)
    }
}

/// The last part of a program's path, without the dash that marks a login shell.
pub fn program_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path).trim_start_matches('-')
}

pub fn is_shell(program: &str) -> bool {
    SHELLS.contains(&program_name(program))
}

pub fn is_posix_shell(program: &str) -> bool {
    POSIX_SHELLS.contains(&program_name(program))
}
