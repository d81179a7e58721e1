//! The labels in which a job keeps what Slurm would show of it, and Ganger has no field for.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use ganger_spec::{JobId, limits};
use serde::{Deserialize, Serialize};

use crate::values::number;

/// The command that made a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Sbatch,
    Srun,
    Salloc,
    /// The job only stands for a part of another's dependencies, and Slurm's commands hide it.
    Gate,
}

const ORIGINS: [(&str, Origin); 4] = [
    ("sbatch", Origin::Sbatch),
    ("srun", Origin::Srun),
    ("salloc", Origin::Salloc),
    ("gate", Origin::Gate),
];

/// A job's place in an array.
///
/// The elements are submitted together, so their ids follow one another. The last one's is the
/// array's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Element {
    pub index: u32,
    /// How many elements come before this one, and how many after.
    pub before: u32,
    pub after: u32,
}

impl Element {
    pub fn array(self, own: JobId) -> JobId {
        JobId(own.0 + u64::from(self.after))
    }

    pub fn first(self, own: JobId) -> JobId {
        JobId(own.0.saturating_sub(self.before.into()))
    }
}

/// A label that is left out if it would only say the default.
#[derive(Debug, Clone, Copy)]
pub enum Label {
    Origin,
    /// The name, if it is not the job's own.
    Name,
    /// The partition that was asked for, if there is no such queue.
    Partition,
    Account,
    Comment,
    Dependency,
    Begin,
    NoRequeue,
    Index,
    /// The element's position from 1, and the size of its array, as in `3/10`.
    Position,
    Throttle,
    Nodes,
    Tasks,
    CpusPerTask,
    MemoryPerCpu,
}

impl Label {
    pub fn key(self) -> &'static str {
        match self {
            Self::Origin => "slurm",
            Self::Name => "slurm.name",
            Self::Partition => "slurm.partition",
            Self::Account => "slurm.account",
            Self::Comment => "slurm.comment",
            Self::Dependency => "slurm.dependency",
            Self::Begin => "slurm.begin",
            Self::NoRequeue => "slurm.no-requeue",
            Self::Index => "slurm.index",
            Self::Position => "slurm.position",
            Self::Throttle => "slurm.throttle",
            Self::Nodes => "slurm.nodes",
            Self::Tasks => "slurm.tasks",
            Self::CpusPerTask => "slurm.cpus-per-task",
            Self::MemoryPerCpu => "slurm.mem-per-cpu",
        }
    }

    /// As much of a text as a label has room for.
    pub fn cut(text: &str) -> &str {
        &text[..text.floor_char_boundary(limits::LABEL_BYTES)]
    }
}

/// A job's labels, read and written as Slurm's.
pub trait Labels {
    fn text(&self, label: Label) -> Option<&str>;

    fn set(&mut self, label: Label, value: Option<impl Display>);

    fn parsed<T: FromStr>(&self, label: Label) -> Option<T> {
        self.text(label)?.parse().ok()
    }

    /// `None` for a job that was submitted in Ganger's own way.
    fn origin(&self) -> Option<Origin> {
        let text = self.text(Label::Origin)?;
        ORIGINS.iter().find(|(name, _)| *name == text).map(|(_, origin)| *origin)
    }

    fn set_origin(&mut self, origin: Origin) {
        let name = ORIGINS.iter().find(|(_, known)| *known == origin).map(|(name, _)| name);
        self.set(Label::Origin, name);
    }

    fn element(&self) -> Option<Element> {
        let (position, count) = self.text(Label::Position)?.split_once('/')?;
        let (position, count): (u32, u32) = (number(position)?, number(count)?);
        Some(Element {
            index: self.parsed(Label::Index)?,
            before: position.checked_sub(1)?,
            after: count.checked_sub(position)?,
        })
    }

    fn set_element(&mut self, Element { index, before, after }: Element) {
        self.set(Label::Index, Some(index));
        self.set(Label::Position, Some(format!("{}/{}", before + 1, before + 1 + after)));
    }
}

impl Labels for BTreeMap<String, String> {
    fn text(&self, label: Label) -> Option<&str> {
        self.get(label.key()).map(String::as_str)
    }

    fn set(&mut self, label: Label, value: Option<impl Display>) {
        if let Some(value) = value {
            self.insert(label.key().into(), Label::cut(&value.to_string()).into());
        }
    }
}
