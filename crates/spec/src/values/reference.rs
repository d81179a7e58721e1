//! Values that only an engine knows, written as `$(@...)` in a task's `env`, words, probes,
//! host names and files.

use std::{fmt, num::NonZeroU64, str::FromStr};

use crate::Name;

/// A value that is known only once an attempt is placed, such as a peer's address.
///
/// A job holds references as text, `$(@...)`, and the engine replaces them when it starts an
/// attempt. Printing a reference and parsing it back gives the same one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reference {
    /// `@index`, or `@index+N`.
    Index { plus: u32 },
    /// `@job`: the job's id.
    Job,
    /// `@tag`: a few letters and digits that differ for each attempt.
    Tag,
    /// `@retries`: how many attempts of the replica came before this one.
    Retries,
    /// `@restarts`: how often policies have restarted the job or a part of it.
    Restarts,
    /// `@node`: the name of the node that the attempt runs on.
    Node,
    /// `@ip`: the replica's own address.
    Ip,
    /// `@host` for the replica's own, or `@host TASK/INDEX`: the name by which peers reach it.
    Host(Option<Peer>),
    /// `@alias NAME`: any name of a replica, as it is written. On the host it is 127.0.0.1.
    Alias(String),
    /// `@machine millicpus/N`: the machine's CPUs, in units of N thousandths, rounded up.
    MachineCpus { unit: NonZeroU64 },
    /// `@machine bytes/N`: the machine's memory, in units of N bytes, rounded up.
    MachineMemory { unit: NonZeroU64 },
    /// `@port NAME` for the replica's own, or `@port TASK/INDEX/NAME`.
    Port(Option<Peer>, Name),
    /// `@ssh private` and `@ssh public`: a key pair made for this job alone.
    SshKey { private: bool },
    /// `@dollar`: a `$` that does not escape the reference after it.
    Dollar,
    /// `@slash`: a `/` that is never taken for the start of a mount's path, on the host.
    Slash,
}

/// One replica of a task in the same job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub task: Name,
    pub index: u32,
}

impl Reference {
    pub const OPENING: &str = "$(@";
    pub const INDEX: Self = Self::Index { plus: 0 };

    pub fn host(task: &Name, index: u32) -> Self {
        Self::Host(Some(Peer { task: task.clone(), index }))
    }

    pub fn port(task: &Name, index: u32, port: &Name) -> Self {
        Self::Port(Some(Peer { task: task.clone(), index }), port.clone())
    }

    /// Replaces the references that `value` knows. `$$(@` stands for `$(@`, and nothing else is
    /// touched.
    pub fn replace(text: &str, value: impl FnMut(&Self) -> Option<String>) -> String {
        Self::replace_within(text, usize::MAX, value).expect("no text is that long")
    }

    /// Replaces references as [`Self::replace`] does, with values that may be long. Returns `None`
    /// if the result would have more than `limit` bytes; no value is asked for after that is known.
    pub fn replace_within(
        text: &str,
        limit: usize,
        mut value: impl FnMut(&Self) -> Option<String>,
    ) -> Option<String> {
        let mut replaced = String::new();
        Self::scan(text, |written, reference| {
            if replaced.len() <= limit {
                let found = reference.and_then(|reference| value(&reference));
                replaced.push_str(found.as_deref().unwrap_or(written));
            }
        });
        (replaced.len() <= limit).then_some(replaced)
    }

    /// Visits the text piece by piece, each with the reference that it spells, if it spells one.
    /// The first `$` of a `$$(@` is left out.
    pub fn scan(mut rest: &str, mut visit: impl FnMut(&str, Option<Self>)) {
        while let Some(start) = rest.find(Self::OPENING) {
            let (before, opened) = rest.split_at(start);
            let escaped = before.strip_suffix('$');
            visit(escaped.unwrap_or(before), None);
            if escaped.is_none()
                && let Some((reference, length)) = Self::leading(opened)
            {
                visit(&opened[..length], Some(reference));
                rest = &opened[length..];
            } else {
                visit(Self::OPENING, None);
                rest = &opened[Self::OPENING.len()..];
            }
        }
        visit(rest, None);
    }

    /// Whether its value depends on an engine's machines and addresses.
    pub fn needs_engine(&self) -> bool {
        matches!(
            self,
            Self::Ip
                | Self::Host(_)
                | Self::Alias(_)
                | Self::Port(..)
                | Self::MachineCpus { .. }
                | Self::MachineMemory { .. }
        )
    }

    /// The reference that the text starts with, and its length.
    fn leading(text: &str) -> Option<(Self, usize)> {
        let inside = text.strip_prefix(Self::OPENING)?;
        // No reference holds a `$`. To look past one would read a text of openings over and over.
        let (words, tail) = inside.split_at(inside.find([')', '$'])?);
        let tail = tail.strip_prefix(')')?;
        Some((Self::parse(words)?, text.len() - tail.len()))
    }

    /// Text that [`replace`](Self::replace) turns back into `text`.
    pub fn escape(text: &str) -> String {
        text.replace(Self::OPENING, "$$(@")
    }

    fn parse(words: &str) -> Option<Self> {
        let peer = |task: &str, index: &str| {
            Some(Peer { task: task.parse().ok()?, index: index.parse().ok()? })
        };
        let words: Vec<_> = words.splitn(5, [' ', '/', '+']).collect();
        Some(match words[..] {
            ["index"] => Self::INDEX,
            ["index", plus] => Self::Index { plus: plus.parse().ok()? },
            ["job"] => Self::Job,
            ["tag"] => Self::Tag,
            ["retries"] => Self::Retries,
            ["restarts"] => Self::Restarts,
            ["node"] => Self::Node,
            ["ip"] => Self::Ip,
            ["host"] => Self::Host(None),
            ["host", task, index] => Self::Host(Some(peer(task, index)?)),
            ["alias", name] => Self::Alias(name.into()),
            ["machine", "millicpus", unit] => Self::MachineCpus { unit: unit.parse().ok()? },
            ["machine", "bytes", unit] => Self::MachineMemory { unit: unit.parse().ok()? },
            ["port", name] => Self::Port(None, name.parse().ok()?),
            ["port", task, index, name] => Self::Port(Some(peer(task, index)?), name.parse().ok()?),
            ["ssh", half @ ("private" | "public")] => Self::SshKey { private: half == "private" },
            ["dollar"] => Self::Dollar,
            ["slash"] => Self::Slash,
            _ => return None,
        })
    }
}

/// Parses what stands between the brackets, such as `@index`.
impl FromStr for Reference {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        name.strip_prefix('@').and_then(Self::parse).ok_or(())
    }
}

/// Prints the reference with its brackets, as it is written in a job.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::OPENING)?;
        match self {
            Self::Index { plus: 0 } => f.write_str("index"),
            Self::Index { plus } => write!(f, "index+{plus}"),
            Self::Job => f.write_str("job"),
            Self::Tag => f.write_str("tag"),
            Self::Retries => f.write_str("retries"),
            Self::Restarts => f.write_str("restarts"),
            Self::Node => f.write_str("node"),
            Self::Ip => f.write_str("ip"),
            Self::Host(None) => f.write_str("host"),
            Self::Host(Some(Peer { task, index })) => write!(f, "host {task}/{index}"),
            Self::Alias(name) => write!(f, "alias {name}"),
            Self::MachineCpus { unit } => write!(f, "machine millicpus/{unit}"),
            Self::MachineMemory { unit } => write!(f, "machine bytes/{unit}"),
            Self::Port(None, name) => write!(f, "port {name}"),
            Self::Port(Some(Peer { task, index }), name) => write!(f, "port {task}/{index}/{name}"),
            Self::SshKey { private: true } => f.write_str("ssh private"),
            Self::SshKey { private: false } => f.write_str("ssh public"),
            Self::Dollar => f.write_str("dollar"),
            Self::Slash => f.write_str("slash"),
        }?;
        f.write_str(")")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replace(text: &str) -> String {
        Reference::replace(text, |reference| match reference {
            Reference::Node => None,
            _ => Some(format!("<{reference}>")),
        })
    }

    #[test]
    fn only_known_references_are_replaced() {
        for (text, replaced) in [
            ("$(@index+1):$(@port a-b/2/tf)", "<$(@index+1)>:<$(@port a-b/2/tf)>"),
            ("$(@host) $(@ssh public)", "<$(@host)> <$(@ssh public)>"),
            ("$$(@index)", "$(@index)"),
            ("$(@host $(@job)) $(@$(@", "$(@host <$(@job)>) $(@$(@"),
            ("$(@node) $(@what) $(A) $$(A) $(@index", "$(@node) $(@what) $(A) $$(A) $(@index"),
        ] {
            assert_eq!(replace(text), replaced);
        }
    }

    #[test]
    fn escaped_text_comes_back_as_it_was() {
        for text in ["$(@index)", "$$(@index)", "$$$(@job)$(@"] {
            assert_eq!(replace(&Reference::escape(text)), text);
        }
    }
}
