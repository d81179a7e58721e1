//! What `sacct` can print of a job or a step.

use jiff::Timestamp;

use crate::{
    allocation::StepRecord,
    job::{CLUSTER, Label},
    records::{Record, Row, State},
    table::Column,
    values::{Elapsed, Mebibytes, Status, StepId, TimeLimit, format_date, hosts},
};

/// What one line is about.
pub enum Part {
    Job,
    Batch,
    Step(StepRecord),
}

impl Part {
    pub fn step(&self) -> Option<StepId> {
        match self {
            Self::Job => None,
            Self::Batch => Some(StepId::Batch),
            Self::Step(step) => Some(StepId::Numbered(step.step)),
        }
    }
}

pub struct Entry {
    pub row: Row,
    pub part: Part,
    /// The unit for sizes: K, M, G or T.
    pub unit: Option<char>,
}

impl Entry {
    fn record(&self) -> &Record {
        &self.row.record
    }

    /// A value that only the job's own line has.
    fn of_job(&self, value: impl FnOnce(&Record) -> String) -> String {
        if matches!(self.part, Part::Job) { value(self.record()) } else { String::new() }
    }

    fn with_step(&self, id: String) -> String {
        self.part.step().map_or(id.clone(), |step| format!("{id}.{step}"))
    }

    fn name(&self) -> String {
        match &self.part {
            Part::Job => self.record().name().into(),
            Part::Batch => "batch".into(),
            Part::Step(step) => step.name.clone(),
        }
    }

    fn cpus(&self) -> u64 {
        if let Part::Step(step) = &self.part { step.cpus.into() } else { self.record().cpus() }
    }

    fn tasks(&self) -> String {
        match &self.part {
            Part::Job => String::new(),
            Part::Batch => "1".into(),
            Part::Step(step) => step.tasks.to_string(),
        }
    }

    fn nodes(&self) -> Vec<u32> {
        match &self.part {
            Part::Job => (0..self.record().nodes()).collect(),
            Part::Batch => vec![0],
            Part::Step(step) => step.nodes.clone(),
        }
    }

    fn started(&self) -> Option<Timestamp> {
        if let Part::Step(step) = &self.part { Some(step.started) } else { self.record().started() }
    }

    fn ended(&self) -> Option<Timestamp> {
        match &self.part {
            Part::Step(StepRecord { ended: Some((time, _)), .. }) => Some(*time),
            _ => self.record().job.ended_at,
        }
    }

    fn elapsed(&self) -> Elapsed {
        Elapsed::between(self.started(), self.ended())
    }

    fn status(&self) -> Status {
        match (&self.part, self.record().state) {
            (Part::Step(step), _) => step.ended.map_or(Status::SUCCESS, |(_, status)| status),
            // The signal was Ganger's doing, and is shown for the script.
            (Part::Job, State::Cancelled | State::Timeout) => Status::SUCCESS,
            _ => self.record().status(),
        }
    }

    fn state(&self) -> String {
        let record = self.record();
        let state = match (&self.part, record.state, self.status()) {
            (Part::Step(StepRecord { ended: Some(_), .. }), _, Status::SUCCESS) => State::Completed,
            (Part::Step(StepRecord { ended: Some(_), .. }), _, Status::Exited(_)) => State::Failed,
            (Part::Step(StepRecord { ended: Some(_), .. }), ..) => State::Cancelled,
            // Clients that read this do not know that it is no end.
            (_, State::Completing, _) => State::Running,
            (Part::Job, State::Cancelled, _) => return cancelled(record),
            (Part::Job, state, _) | (_, state @ (State::Running | State::OutOfMemory), _) => state,
            (Part::Batch, state @ (State::Completed | State::Failed), Status::Exited(_)) => state,
            _ => State::Cancelled,
        };
        state.long().into()
    }

    /// The most memory of all the job's processes together, which is shown for its script.
    fn peak_memory(&self) -> String {
        let bytes = self.record().attempt().and_then(|attempt| attempt.peak_memory_bytes);
        let is_shown = matches!(self.part, Part::Batch);
        bytes
            .filter(|_| is_shown)
            .map(|bytes| size(bytes, self.unit.unwrap_or('K')))
            .unwrap_or_default()
    }

    fn memory(&self, memory: Mebibytes) -> String {
        self.unit.map_or(memory.to_string(), |unit| size(memory.bytes().0, unit))
    }

    fn cpu_time(&self) -> String {
        let seconds = self.record().attempt().and_then(|attempt| attempt.cpu_seconds);
        match (&self.part, seconds.unwrap_or(0.0)) {
            (Part::Step(_), _) => Elapsed(0).padded(),
            (_, seconds @ ..3600.0) => {
                format!("{:02}:{:06.3}", seconds as u64 / 60, seconds % 60.0)
            }
            (_, seconds) => Elapsed(seconds as u64).padded(),
        }
    }

    fn tres(&self) -> String {
        let mut parts: Vec<_> = self.record().tres().split(',').map(String::from).collect();
        parts.sort();
        parts.join(",")
    }

    fn label(&self, label: Label) -> String {
        self.record().label(label).unwrap_or_default().into()
    }
}

fn cancelled(record: &Record) -> String {
    let account = record
        .job
        .cancelled_by
        .as_ref()
        .and_then(|name| ganger_linux::Account::named(name.as_str()).ok());
    account.map_or("CANCELLED".into(), |account| format!("CANCELLED by {}", account.uid()))
}

fn size(bytes: u64, unit: char) -> String {
    let (unit, power) =
        "KMGTP".chars().zip(1..).find(|(known, _)| *known == unit).unwrap_or(('K', 1));
    match 1 << (10 * power) {
        each if power == 1 || bytes.is_multiple_of(each) => format!("{}{unit}", bytes / each),
        each => format!("{:.2}{unit}", bytes as f64 / each as f64),
    }
}

fn date(time: Option<Timestamp>) -> String {
    time.map_or("Unknown".into(), format_date)
}

fn minutes(limit: TimeLimit) -> String {
    limit.format(|Elapsed(seconds)| (seconds / 60).to_string())
}

/// In the order in which a name that is cut short is looked for.
pub const COLUMNS: &[Column<Entry>] = &[
    Column::new("Account", 10, |entry| entry.label(Label::Account)),
    Column::new("AllocCPUS", 10, |entry| entry.cpus().to_string()),
    Column::new("AllocNodes", 10, |entry| {
        entry.started().map_or(0, |_| entry.nodes().len()).to_string()
    }),
    Column::new("AllocTRES", 10, |entry| entry.started().map(|_| entry.tres()).unwrap_or_default()),
    Column::new("Cluster", 10, |_| CLUSTER.into()),
    Column::new("Comment", 14, |entry| entry.of_job(|_| entry.label(Label::Comment))),
    Column::new("CPUTime", 10, |entry| Elapsed(entry.elapsed().0 * entry.cpus()).padded()),
    Column::new("CPUTimeRAW", 10, |entry| (entry.elapsed().0 * entry.cpus()).to_string()),
    Column::new("DerivedExitCode", 15, |entry| entry.of_job(|_| Status::SUCCESS.to_string())),
    Column::new("Elapsed", 10, |entry| entry.elapsed().padded()),
    Column::new("ElapsedRaw", 10, |entry| entry.elapsed().0.to_string()),
    Column::new("Eligible", 19, |entry| format_date(entry.record().job.submitted_at)),
    Column::new("End", 19, |entry| date(entry.ended())),
    Column::new("ExitCode", 8, |entry| entry.status().to_string()),
    Column::new("Group", 9, |entry| entry.of_job(|record| record.group().unwrap_or_default())),
    Column::new("JobID", -12, |entry| entry.with_step(entry.row.id())),
    Column::new("JobIDRaw", -12, |entry| entry.with_step(entry.record().id().to_string())),
    Column::new("JobName", 10, Entry::name),
    Column::new("MaxRSS", 10, Entry::peak_memory),
    Column::new("AveRSS", 10, Entry::peak_memory),
    // Ganger does not measure these, and neither does Slurm unless it is set up to.
    Column::new("AveCPU", 10, |_| String::new()),
    Column::new("MaxDiskRead", 12, |_| String::new()),
    Column::new("MaxDiskWrite", 12, |_| String::new()),
    Column::new("MaxVMSize", 10, |_| String::new()),
    Column::new("NCPUS", 10, |entry| entry.cpus().to_string()),
    Column::new("NNodes", 8, |entry| entry.nodes().len().to_string()),
    Column::new("NodeList", 15, |entry| {
        entry.started().map_or("None assigned".into(), |_| hosts::list(entry.nodes()))
    }),
    Column::new("NTasks", 8, Entry::tasks),
    Column::new("Partition", 10, |entry| entry.of_job(|record| record.partition().into())),
    Column::new("Priority", 10, |entry| entry.of_job(|record| record.job.priority.to_string())),
    Column::new("QOS", 10, |entry| entry.of_job(|_| "normal".into())),
    Column::new("Reason", 22, |entry| entry.of_job(|record| record.reason().into())),
    Column::new("ReqCPUS", 8, |entry| entry.cpus().to_string()),
    Column::new("ReqMem", 10, |entry| entry.of_job(|record| entry.memory(record.memory()))),
    Column::new("ReqNodes", 8, |entry| entry.nodes().len().to_string()),
    Column::new("ReqTRES", 10, |entry| entry.of_job(|_| entry.tres())),
    Column::new("Restarts", 8, |entry| entry.of_job(|record| record.restarts().to_string())),
    Column::new("Start", 19, |entry| date(entry.started())),
    Column::new("State", 10, Entry::state),
    Column::new("Submit", 19, |entry| format_date(entry.record().job.submitted_at)),
    Column::new("Timelimit", 10, |entry| {
        entry.of_job(|record| record.time_limit().format(Elapsed::padded))
    }),
    Column::new("TimelimitRaw", 10, |entry| entry.of_job(|record| minutes(record.time_limit()))),
    Column::new("TotalCPU", 10, Entry::cpu_time),
    Column::new("UID", 6, |entry| entry.of_job(|record| record.uid().unwrap_or_default())),
    Column::new("User", 9, |entry| entry.of_job(|record| record.user().into())),
    Column::new("WorkDir", 20, |entry| {
        entry.of_job(|record| record.folder().unwrap_or_default().into())
    }),
];
