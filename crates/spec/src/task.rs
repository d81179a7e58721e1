//! A task: one command, run once or as an array of replicas.

use std::{collections::BTreeMap, fmt, str::FromStr};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadValue, Bytes, Container, Env, Framework, Gang, Item, MemoryLimit, Milli, Mount, Name,
    Placement, Policy, Port, PortNumber, Process, Signal, Span, text::as_text,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Under an image it replaces the entry point and arguments, and may be left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Command,
    /// For the image's own entry point, when there is no `run`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Relative to the job's `workdir`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// One replica for each item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Vec<Item>>,
    /// One replica for each combination; the last variable changes fastest.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub matrix: IndexMap<String, Vec<String>>,
    /// The most replicas that run at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<Gang>,
    /// Its replicas cooperate, in epochs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<crate::Team>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// All of these must hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<Name, Condition>,
    /// One of these must hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after_any: BTreeMap<Name, Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Probe>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<crate::Liveness>,
    /// Further attempts after the first, for each replica.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Retry only these exit codes. Death by signal N counts as 128 + N.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retry_on: Vec<ExitCodes>,
    /// The delay before the first retry; it doubles each time. The default is 1s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_lost: OnLost,
    /// For one attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// From the stop signal to SIGKILL. The default is 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_signal: Signal,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_scope: StopScope,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_failure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finally: bool,
    /// All replicas draw on one count of `retries`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub share_retries: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    /// How many neighbouring replicas `restart_partition` restarts. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_size: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framework: Option<Framework>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub ports: IndexMap<Name, PortNumber>,
    /// The names of a replica under an image. Peers are told the first. The default is
    /// `TASK-INDEX`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
    /// The default is the `memory` that it reserves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<MemoryLimit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// Paths or globs in the working folder, which are kept when an attempt ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Container,
    /// These run first, one after another, and each must succeed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init: Vec<Process>,
    /// These run beside `run`. All must succeed, and a failure stops the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<Process>,
    /// It only hosts processes that this other task starts, as MPI's workers do. On the host it
    /// is left out, and that task has its resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts_for: Option<Name>,
    /// Where its standard input comes from. It waits for a client to attach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    /// What the Kubernetes engine makes of a replica, in place of the fields that describe its
    /// processes. Nothing else looks inside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub kubernetes: Option<serde_json::Value>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl TaskSpec {
    pub fn role(&self) -> Role {
        match (self.sidecar, self.finally) {
            (true, _) => Role::Sidecar,
            (_, true) => Role::Finally,
            _ => Role::Main,
        }
    }

    pub fn grace(&self) -> Span {
        self.grace.unwrap_or(Span::secs(10))
    }

    /// The delay after a replica's `failures`-th failure, counted from 1.
    pub fn delay_after(&self, failures: u32) -> Span {
        let first = self.backoff.unwrap_or(Span::secs(1));
        let longest = first.max(Span::secs(600));
        first.times(1 << failures.saturating_sub(1).min(40)).min(longest)
    }

    /// Whether `retry_on` allows a retry after this exit code, or after a failure without one.
    pub fn retries_exit(&self, code: Option<u8>) -> bool {
        let listed = |code| self.retry_on.iter().any(|codes| codes.contains(code));
        self.retry_on.is_empty() || code.is_some_and(listed)
    }
}

/// The part that a task plays in the end of its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Main,
    Sidecar,
    Finally,
}

/// Text runs under the shell; a list is executed directly.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "text, or a list of text")]
pub enum Command {
    Shell(String),
    /// `$(NAME)` is replaced if NAME is set, and `$$(NAME)` escapes that.
    Argv(Vec<String>),
}

impl Command {
    pub fn is_empty(&self) -> bool {
        self.words().is_empty()
    }

    /// The list, or the text as one word.
    pub fn words(&self) -> &[String] {
        match self {
            Self::Shell(line) => std::slice::from_ref(line),
            Self::Argv(words) => words,
        }
    }

    /// A list whose words reach the program as they are, whatever they hold.
    pub fn verbatim(words: impl IntoIterator<Item = String>) -> Self {
        Self::Argv(words.into_iter().map(|word| word.replace("$(", "$$(")).collect())
    }

    /// One word of a list, with `$(NAME)` replaced by what `lookup` finds.
    pub fn expand<T: AsRef<str>>(word: &str, lookup: impl Fn(&str) -> Option<T>) -> String {
        let mut expanded = String::with_capacity(word.len());
        let mut rest = word;
        while let Some((before, after)) = rest.split_once("$(") {
            let escaped = before.strip_suffix('$');
            expanded.push_str(escaped.unwrap_or(before));
            let variable = after.split_once(')').filter(|_| escaped.is_none());
            let found = variable.and_then(|(name, tail)| Some((lookup(name)?, tail)));
            let (text, tail) =
                found.as_ref().map_or(("$(", after), |(it, tail)| (it.as_ref(), tail));
            expanded.push_str(text);
            rest = tail;
        }
        expanded + rest
    }
}

impl Default for Command {
    fn default() -> Self {
        Self::Argv(Vec::new())
    }
}

/// What one replica reserves. Any name but `cpu`, `memory` and `gpu` is a named resource.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Milli>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Milli>,
    #[serde(flatten)]
    pub named: BTreeMap<Name, Milli>,
}

/// What one task or job waits for in another.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Started,
    Ready,
    Succeeded,
    Failed,
    Ended,
}

impl Condition {
    pub const ALL: [Self; 5] =
        [Self::Started, Self::Ready, Self::Succeeded, Self::Failed, Self::Ended];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Ready => "ready",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Ended => "ended",
        }
    }

    /// Whether the one who waits runs beside the one waited for, rather than after it.
    pub fn runs_alongside(self) -> bool {
        matches!(self, Self::Started | Self::Ready)
    }
}

impl FromStr for Condition {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        Self::ALL.into_iter().find(|known| known.as_str() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str);
            BadValue(match crate::closest(text, known) {
                Some(meant) => format!("{text:?} is not a condition; did you mean `{meant}`?"),
                None => format!("{text:?} is not a condition; use {}", known.join(", ")),
            })
        })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A test of a running task. For readiness, it is tried until it passes once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// This port on the task's machine accepts a connection.
    #[schema(value_type = String)]
    Tcp(Port),
    /// A GET of this `http://` URL answers with a status from 200 to 399.
    Http(String),
    /// This command exits with 0.
    Run(Command),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Its output goes to its log, as usual.
    Pipe,
    /// Its output goes to the client alone.
    Terminal,
}

/// What follows an attempt whose outcome cannot be known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLost {
    #[default]
    Retry,
    Fail,
}

/// Who gets the stop signal first: the main process alone, or its whole tree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopScope {
    #[default]
    Main,
    Tree,
}

/// One exit code, such as `75`, or a range, such as `129-255`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "129-255")]
pub struct ExitCodes([u8; 2]);

impl ExitCodes {
    /// `None` unless both are from 1 and in order.
    pub fn between(first: u8, last: u8) -> Option<Self> {
        (1..=last).contains(&first).then_some(Self([first, last]))
    }

    pub fn contains(self, code: u8) -> bool {
        (self.0[0]..=self.0[1]).contains(&code)
    }
}

impl FromStr for ExitCodes {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self([first, last])),
            _ => Err(BadValue(format!(
                "{text:?} is not an exit code from 1 to 255, or a range such as `129-255`"
            ))),
        }
    }
}

impl fmt::Display for ExitCodes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            [first, last] if first == last => write!(f, "{first}"),
            [first, last] => write!(f, "{first}-{last}"),
        }
    }
}

as_text!(ExitCodes);

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(word: &str) -> String {
        Command::expand(word, |name| (name == "A").then_some("<$(A)>"))
    }

    #[test]
    fn only_variables_that_are_set_are_replaced() {
        for (word, expanded) in [
            ("$(A)$(A)", "<$(A)><$(A)>"),
            ("$$(A)", "$(A)"),
            ("$(B) $(date +%s) $A ${A} $$ $(A", "$(B) $(date +%s) $A ${A} $$ $(A"),
            ("$(cat $(A))", "$(cat <$(A)>)"),
        ] {
            assert_eq!(expand(word), expanded);
        }
    }

    #[test]
    fn verbatim_words_survive_expansion() {
        for word in ["$(A)", "$$(A)", "$$$(A)", "$(", "$(($(A)+1))", "$($(A)"] {
            let Command::Argv(words) = Command::verbatim([word.to_owned()]) else { panic!() };
            assert_eq!(expand(&words[0]), word);
        }
    }

    #[test]
    fn backoff_doubles_up_to_ten_minutes() {
        let task = TaskSpec { backoff: Some(Span::secs(100)), ..TaskSpec::default() };
        let delays = [1, 2, 3, 4, u32::MAX].map(|failures| task.delay_after(failures));
        assert_eq!(delays, [100, 200, 400, 600, 600].map(Span::secs));
    }
}
