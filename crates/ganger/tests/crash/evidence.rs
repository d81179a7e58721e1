//! What the tasks wrote down, which owes nothing to Ganger's own records.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::Path,
};

use ganger_spec::JobId;

/// As a task sees it in `GANGER_KEEPER`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KeeperId(pub String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptKey {
    pub job: JobId,
    pub task: String,
    pub index: u32,
    pub number: u32,
}

impl AttemptKey {
    pub fn parse<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        Some(Self {
            job: words.next()?.parse().ok()?,
            task: words.next()?.into(),
            index: words.next()?.parse().ok()?,
            number: words.next()?.parse().ok()?,
        })
    }

    /// What the attempt prints before it ends.
    pub fn output(&self) -> String {
        format!("output of {} {} {} {}.", self.job, self.task, self.index, self.number)
    }
}

/// One attempt's lines. Their numbers serve as a clock.
#[derive(Debug)]
pub struct Trace {
    pub first_line: usize,
    pub last_line: usize,
    pub keeper: KeeperId,
    pub verdict: Option<String>,
    /// `None` if it was cut short.
    pub exit_code: Option<u8>,
}

pub struct Evidence(BTreeMap<AttemptKey, Trace>);

impl Evidence {
    /// The attempts of a job that has ended, none of which may have overlapped or run twice.
    pub fn read(folder: &Path, job: JobId) -> Self {
        let text = fs::read_to_string(folder.join("evidence")).unwrap_or_default();
        let prefix = format!("{job} ");
        let mut traces = BTreeMap::new();
        for (at, line) in text.lines().enumerate().filter(|(_, line)| line.starts_with(&prefix)) {
            let mut words = line.split_whitespace();
            let key = AttemptKey::parse(&mut words).expect(line);
            match words.next() {
                Some("start") => {
                    let trace = Trace {
                        first_line: at,
                        last_line: at,
                        keeper: KeeperId(words.next().expect(line).into()),
                        verdict: words.next().map(String::from),
                        exit_code: None,
                    };
                    assert!(traces.insert(key, trace).is_none(), "it started twice: {line}");
                }
                Some("end") => {
                    // A sidecar can be stopped before it has noted its start.
                    if let Some(trace) = traces.get_mut(&key) {
                        trace.last_line = at;
                        trace.exit_code = Some(words.next().expect(line).parse().unwrap());
                    }
                }
                _ => panic!("an earlier attempt was still alive: {line}"),
            }
        }
        Self(traces)
    }

    pub fn get(&self, key: &AttemptKey) -> Option<&Trace> {
        self.0.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = (&AttemptKey, &Trace)> {
        self.0.iter()
    }

    pub fn of_task(&self, task: &str) -> impl Iterator<Item = &Trace> {
        self.all().filter(move |(key, _)| key.task == task).map(|(_, trace)| trace)
    }
}

/// Requires that no process holds the lock of any of the job's replicas.
pub fn assert_locks_are_free(folder: &Path, job: JobId) {
    let prefix = format!("{job}.");
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if name.starts_with(&prefix) {
            let free = File::open(entry.path()).unwrap().try_lock_shared().is_ok();
            assert!(free, "wait returned while a process held {name}");
        }
    }
}
