//! What `--dependency` says.

use std::fmt;

use super::{Elapsed, JobName, number};

/// The conditions on a job's start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Dependencies {
    pub join: Join,
    pub on_jobs: Vec<Dependency>,
    /// The user's earlier jobs of the same name must have ended.
    pub singleton: bool,
}

/// How many of the conditions must hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Join {
    #[default]
    All,
    Any,
}

/// A condition on another job, or on an array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependency {
    pub kind: Kind,
    pub job: JobName,
    /// How much longer to wait, once the job has started.
    pub delay: Elapsed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    After,
    AfterAny,
    AfterOk,
    AfterNotOk,
    AfterCorr,
}

const KINDS: [(&str, Kind); 6] = [
    ("after", Kind::After),
    ("afterany", Kind::AfterAny),
    ("afterok", Kind::AfterOk),
    ("afternotok", Kind::AfterNotOk),
    ("aftercorr", Kind::AfterCorr),
    // There is no burst buffer to be emptied after the job's end.
    ("afterburstbuffer", Kind::AfterAny),
];

impl Dependencies {
    /// Reads conditions that are joined by `,` or by `?`. An empty text, or `0`, is none.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parsed = Self::default();
        if matches!(text, "" | "0") {
            return Some(parsed);
        }
        let separator = if text.contains('?') { '?' } else { ',' };
        if separator == '?' {
            parsed.join = Join::Any;
        }
        // Ids alone go on with the kind before them: `afterok:1,2`.
        let mut kind = Kind::AfterAny;
        for condition in text.split(separator) {
            if condition.eq_ignore_ascii_case("singleton") {
                parsed.singleton = true;
                continue;
            }
            let mut jobs = condition;
            if let Some((name, rest)) = condition.split_once(':') {
                kind = KINDS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known))?.1;
                jobs = rest;
            }
            for job in jobs.split(':') {
                let (job, minutes) = job.split_once('+').unwrap_or((job, "0"));
                let job = JobName::parse(job).filter(|job| job.step.is_none())?;
                let delay = Elapsed(60 * u64::from(number::<u32>(minutes)?));
                parsed.on_jobs.push(Dependency { kind, job, delay });
            }
        }
        Some(parsed)
    }

    pub fn is_empty(&self) -> bool {
        self.on_jobs.is_empty() && !self.singleton
    }
}

/// One condition for each job, as `scontrol` shows them. The alternate form says of each that it is
/// unfulfilled.
impl fmt::Display for Dependencies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut conditions = Vec::new();
        for Dependency { kind, job, delay } in &self.on_jobs {
            let name = KINDS.iter().find(|(_, known)| known == kind).map_or("", |(name, _)| name);
            conditions.push(match delay.0 / 60 {
                0 => format!("{name}:{job}"),
                minutes => format!("{name}:{job}+{minutes}"),
            });
        }
        if self.singleton {
            conditions.push("singleton".into());
        }
        if f.alternate() {
            for condition in &mut conditions {
                condition.push_str("(unfulfilled)");
            }
        }
        f.write_str(&conditions.join(if self.join == Join::Any { "?" } else { "," }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_are_joined_in_one_way() {
        for (text, expected) in [
            ("7", "afterany:7"),
            ("afterok:1:2_3,singleton", "afterok:1,afterok:2_3,singleton"),
            ("AfterOK:1,2", "afterok:1,afterok:2"),
            ("after:1+10?afternotok:2", "after:1+10?afternotok:2"),
        ] {
            assert_eq!(Dependencies::parse(text).unwrap().to_string(), expected);
        }
        for text in ["afterok", "afterok:", "before:1", "afterok:1,after:2?after:3", "after:1+x"] {
            assert_eq!(Dependencies::parse(text), None, "{text}");
        }
    }
}
