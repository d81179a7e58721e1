//! What `squeue` can print of a job.

use std::path::Path;

use ganger_client::Client;
use jiff::Timestamp;

use crate::{
    job::{Batch, CLUSTER, Label, Settings, Work},
    records::{Record, Row, State},
    table::Field,
    values::{Elapsed, FileName, Names, StepId, TimeLimit, format_date, hosts},
};

const NULL: &str = "(null)";

/// The fields that take a further request for each job.
pub const NEED_SETTINGS: [&str; 4] = ["COMMAND", "STDERR", "STDIN", "STDOUT"];

/// A row, with how its script is run if that is known.
pub struct Listed {
    pub row: Row,
    batch: Option<Box<Batch>>,
}

impl Listed {
    pub fn new(row: Row) -> Self {
        Self { row, batch: None }
    }

    /// Only a job's owner and the admins are told how its script is run.
    pub async fn with_settings(client: &Client, row: Row) -> Self {
        let spec = client.spec(&row.record.reference()).await.ok();
        let batch = match spec.as_ref().and_then(Settings::of_job) {
            Some(Settings { work: Work::Script(batch), .. }) => Some(batch.into()),
            _ => None,
        };
        Self { row, batch }
    }

    fn record(&self) -> &Record {
        &self.row.record
    }

    pub fn command(&self) -> String {
        let words = |batch: &Batch| {
            Some([std::slice::from_ref(batch.path.as_ref()?), &batch.arguments].concat().join(" "))
        };
        or_null(self.batch.as_deref().and_then(words))
    }

    pub fn stdin(&self) -> String {
        self.path(|batch| batch.files.input.clone().unwrap_or(FileName("/dev/null".into())))
    }

    pub fn stdout(&self) -> String {
        self.path(|batch| batch.files.script_output(self.record().element.is_some()))
    }

    pub fn stderr(&self) -> String {
        match self.batch.as_ref().and_then(|batch| batch.files.error.clone()) {
            Some(name) => self.path(|_| name),
            None => self.stdout(),
        }
    }

    fn path(&self, name_of: impl FnOnce(&Batch) -> FileName) -> String {
        let (record, Some(batch)) = (self.record(), &self.batch) else { return NULL.into() };
        let path = name_of(batch).expand(Names {
            job: record.id(),
            job_name: record.name(),
            user: record.user(),
            element: record.index().map(|index| (record.array(), index)),
            step: StepId::Batch,
            node: 0,
            task: 0,
        });
        Path::new(record.folder().unwrap_or_default()).join(path).display().to_string()
    }

    fn label(&self, label: Label) -> String {
        or_null(self.record().label(label))
    }
}

fn or_null(text: Option<impl Into<String>>) -> String {
    text.map_or(NULL.into(), Into::into)
}

fn date(time: Option<Timestamp>) -> String {
    time.map_or("N/A".into(), format_date)
}

fn nodes_or_reason(record: &Record) -> String {
    match record.state {
        State::Pending | State::Failed | State::Timeout | State::OutOfMemory => {
            format!("({})", record.reason())
        }
        _ => record.node_list().unwrap_or_default(),
    }
}

fn time_left(record: &Record) -> String {
    match record.time_limit() {
        TimeLimit::Of(limit) => Elapsed(limit.0.saturating_sub(record.elapsed().0)).brief(),
        TimeLimit::Unlimited => "UNLIMITED".into(),
    }
}

fn gres(record: &Record) -> String {
    if record.gpus() > 0 { format!("gres/gpu:{}", record.gpus()) } else { "N/A".into() }
}

pub const FIELDS: &[Field<Listed>] = &[
    Field::new("a Account", "ACCOUNT", |job| job.label(Label::Account)),
    Field::new("A JobID", "JOBID", |job| job.record().id().to_string()),
    Field::new("b tres-per-node gres", "TRES_PER_NODE", |job| gres(job.record())),
    Field::new("B BatchHost", "EXEC_HOST", |job| {
        job.record().started().map_or("n/a".into(), |_| hosts::this_host())
    }),
    Field::new("c MinCpus", "MIN_CPUS", |job| job.record().cpus_per_task().to_string()),
    Field::new("C NumCPUs", "CPUS", |job| job.record().cpus().to_string()),
    Field::new("d MinTmpDisk", "MIN_TMP_DISK", |_| "0".into()),
    Field::new("D NumNodes", "NODES", |job| job.record().nodes().to_string()),
    Field::new("e EndTime", "END_TIME", |job| date(job.record().end_or_limit())),
    Field::new("E Dependency", "DEPENDENCY", |job| or_null(job.record().dependency())),
    Field::new("f Feature", "FEATURES", |_| NULL.into()),
    Field::new("F ArrayJobID", "ARRAY_JOB_ID", |job| job.record().array().to_string()),
    Field::new("g GroupName", "GROUP", |job| or_null(job.record().group())),
    Field::new("G GroupID", "GROUP", |job| or_null(job.record().gid())),
    Field::new("i JobArrayID", "JOBID", |job| job.row.id()),
    Field::new("j Name", "NAME", |job| job.record().name().into()),
    Field::new("k Comment", "COMMENT", |job| job.label(Label::Comment)),
    Field::new("K ArrayTaskID", "ARRAY_TASK_ID", |job| {
        job.row.index_text().unwrap_or("N/A".into())
    }),
    Field::new("l TimeLimit", "TIME_LIMIT", |job: &Listed| {
        job.record().time_limit().format(Elapsed::brief)
    })
    .never_cut(),
    Field::new("L TimeLeft", "TIME_LEFT", |job: &Listed| time_left(job.record())).never_cut(),
    Field::new("m MinMemory", "MIN_MEMORY", |job| {
        job.record().memory_per_cpu().unwrap_or(job.record().memory()).to_string()
    }),
    Field::new("M TimeUsed", "TIME", |job: &Listed| job.record().elapsed().brief()).never_cut(),
    Field::new("n ReqNodes", "REQ_NODES", |_| String::new()),
    Field::new("N NodeList", "NODELIST", |job| job.record().node_list().unwrap_or_default()),
    Field::new("o Command", "COMMAND", Listed::command),
    Field::new("p Q Priority PriorityLong", "PRIORITY", |job| {
        job.record().job.priority.to_string()
    }),
    Field::new("P Partition", "PARTITION", |job| job.record().partition().into()),
    Field::new("q QOS", "QOS", |_| "normal".into()),
    Field::new("r Reason", "REASON", |job| job.record().reason().into()),
    Field::new("R ReasonList", "NODELIST(REASON)", |job| nodes_or_reason(job.record())),
    Field::new("S StartTime", "START_TIME", |job| date(job.record().start_or_begin())),
    Field::new("t StateCompact", "ST", |job| job.record().state.short().into()),
    Field::new("T State", "STATE", |job| job.record().state.long().into()),
    Field::new("u UserName", "USER", |job| job.record().user().into()),
    Field::new("U UserID", "UID", |job| or_null(job.record().uid())),
    Field::new("v Reservation", "RESERVATION", |_| NULL.into()),
    Field::new("V SubmitTime", "SUBMIT_TIME", |job| format_date(job.record().job.submitted_at)),
    Field::new("w WCKey", "WCKEY", |_| NULL.into()),
    Field::new("W Licenses", "LICENSES", |_| NULL.into()),
    Field::new("x ExcNodes", "EXC_NODES", |_| String::new()),
    Field::new("y Nice", "NICE", |job| job.record().job.priority.saturating_neg().to_string()),
    Field::new("Y SchedNodes", "SCHEDNODES", |_| NULL.into()),
    Field::new("Z WorkDir", "WORK_DIR", |job| or_null(job.record().folder())),
    Field::new("Cluster", "CLUSTER", |_| CLUSTER.into()),
    Field::new("cpus-per-task", "CPUS_PER_TASK", |job| job.record().cpus_per_task().to_string()),
    Field::new("exit_code", "EXIT_CODE", |job| job.record().status().raw().to_string()),
    Field::new("NumTasks", "TASKS", |job| job.record().tasks().to_string()),
    Field::new("RestartCnt", "RESTART_COUNT", |job| job.record().restarts().to_string()),
    Field::new("StdErr", "STDERR", Listed::stderr),
    Field::new("StdIn", "STDIN", Listed::stdin),
    Field::new("StdOut", "STDOUT", Listed::stdout),
    Field::new("tres-alloc tres", "TRES_ALLOC", |job| job.record().tres()),
];
