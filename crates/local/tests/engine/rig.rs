//! An engine in a temporary folder, with the test in the part of the core.

use std::{
    collections::BTreeSet,
    fs, iter,
    path::PathBuf,
    process::Command,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use ganger_engine::{
    AllocationId, AttemptId, Clock, Context, Effect, Ending, Engine, NodeInfo, Plan, Quotas,
    Report, Reporter, RunningEngine, Start, Stop, Submission, log,
};
use ganger_local::{Capacity, LocalEngine};
use ganger_spec::{Bytes, JobId, Milli, Span, StopScope, TaskIx};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Longer than any test waits.
pub const FOREVER: Span = Span::secs(600);
/// Shell text that waits for [`Rig::open_gate`].
pub const GATE: &str = "until [ -e gate ]; do sleep 0.01; done";

type Reports = mpsc::Receiver<Vec<Report>>;

/// A local engine with a state folder of its own. Dropping it stops every attempt, and checks that
/// nothing is left behind.
pub struct Rig {
    engine: Option<(Box<dyn RunningEngine>, Reports)>,
    /// The reports of the present engine so far.
    pub reports: Vec<Report>,
    attempts: BTreeSet<AttemptId>,
    pub capacity: Capacity,
    pub runtime: Option<String>,
    pub log_dir: PathBuf,
    pub dir: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Self)) -> Self {
        // Too long for a socket's address.
        let dir = TempDir::with_prefix("long".repeat(30)).unwrap();
        let mut rig = Self {
            engine: None,
            reports: Vec::new(),
            attempts: BTreeSet::new(),
            capacity: Capacity::default(),
            runtime: None,
            log_dir: dir.path().join("logs"),
            dir,
        };
        adjust(&mut rig);
        rig.restart();
        rig
    }

    pub fn start_engine(&self, report: Reporter) -> std::io::Result<Box<dyn RunningEngine>> {
        let context = Context {
            run_dir: self.path("run"),
            log_dir: self.log_dir.clone(),
            users: None,
            quotas: Quotas::default(),
            clock: Clock::start(),
            installation: "test".into(),
            live_jobs: Vec::new(),
            may_act: std::sync::Arc::new(|| true),
            tenure: Default::default(),
        };
        LocalEngine { capacity: self.capacity.clone() }.start(context, report)
    }

    pub fn shut_down(&mut self) {
        self.engine = None;
    }

    /// Replaces the engine. Afterwards `reports` has what the new one remembered.
    pub fn restart(&mut self) {
        self.shut_down();
        let (sender, receiver) = mpsc::channel();
        let engine = self.start_engine(Box::new(move |batch| drop(sender.send(batch)))).unwrap();
        engine.apply(vec![Effect::Resync]);
        self.reports = receiver.recv_timeout(TIMEOUT).unwrap();
        assert!(matches!(self.reports.last(), Some(Report::Node(_))));
        self.engine = Some((engine, receiver));
    }

    pub fn engine(&self) -> &dyn RunningEngine {
        &*self.engine.as_ref().unwrap().0
    }

    pub fn apply(&mut self, effects: impl IntoIterator<Item = Effect>) {
        let effects: Vec<_> = effects.into_iter().collect();
        for effect in &effects {
            if let Effect::Start(start) = effect {
                self.attempts.insert(start.attempt);
            }
        }
        self.engine().apply(effects);
    }

    /// A start whose job has the same number as its attempt.
    pub fn describe(&mut self, attempt: u64, allocation: u64, task: Value) -> Start {
        let spec = json!({"name": "job", "env": {"A": "job", "B": "job"}, "tasks": {"t": task}});
        self.describe_job(attempt, allocation, spec)
    }

    /// Like [`Self::describe`], for the first task of a whole job.
    pub fn describe_job(&mut self, attempt: u64, allocation: u64, spec: Value) -> Start {
        let captured = [("A", "captured"), ("C", "captured"), ("GANGER_ITEM", "inherited")];
        let submission = Submission {
            is_resized: false,
            notify_task: None,
            snapshot: None,
            settings: None,
            contact: None,
            run_as: None,
            groups: Vec::new(),
            origin: None,
            spec: serde_json::from_value(spec).unwrap(),
            folder: self.dir.path().to_str().unwrap().into(),
            captured: captured.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            runtime: self.runtime.clone(),
            secret: Some([attempt as u8; 32]),
        };
        let NodeInfo { name, incarnation, .. } = self.expect(|report| match report {
            Report::Node(node) => Some(node.clone()),
            _ => None,
        });
        Start {
            slot: 0,
            restarts: 0,
            cpu: Milli::default(),
            memory: Bytes::default(),
            is_limited_to_memory: false,
            node_cpu: Milli::default(),
            has_started: false,
            spent: Default::default(),
            attempt: AttemptId(attempt),
            allocation: AllocationId(allocation),
            timeout: None,
            placing: None,
            node: name,
            incarnation,
            job: JobId(attempt),
            plan: Arc::new(Plan::new(submission)),
            task: TaskIx(0),
            index: 0,
            replicas: 1,
            number: 1,
            devices: Vec::new(),
            verdict: None,
        }
    }

    /// Starts a task in an allocation of its own.
    pub fn start(&mut self, attempt: u64, task: Value) {
        let start = self.describe(attempt, attempt, task);
        self.apply([Effect::Start(start)]);
    }

    pub fn run(&mut self, attempt: u64, task: Value) -> Ending {
        self.start(attempt, task);
        self.ended(attempt)
    }

    /// Queues a script in allocation 1.
    pub fn queue(&mut self, attempt: u64, script: &str) {
        let start = self.describe(attempt, 1, json!({"run": script}));
        self.apply([Effect::Start(start)]);
    }

    pub fn stop(&mut self, attempt: u64, scope: StopScope, grace: Span) {
        let stop = Stop { signal: Default::default(), scope, grace };
        self.apply([Effect::Stop(AttemptId(attempt), stop)]);
    }

    pub fn expect<T>(&mut self, pick: impl Fn(&Report) -> Option<T>) -> T {
        loop {
            if let Some(found) = self.reports.iter().rev().find_map(&pick) {
                return found;
            }
            match self.engine.as_ref().unwrap().1.recv_timeout(TIMEOUT) {
                Ok(batch) => self.reports.extend(batch),
                Err(_) => panic!("the report never came; these did: {:#?}", self.reports),
            }
        }
    }

    /// Waits for the attempt's end. Returns `None` if it was withdrawn.
    pub fn outcome(&mut self, attempt: u64) -> Option<Ending> {
        self.expect(|report| match report {
            Report::Ended(id, ending) if id.0 == attempt => Some(Some(ending.clone())),
            Report::Withdrawn(id) if id.0 == attempt => Some(None),
            _ => None,
        })
    }

    pub fn ended(&mut self, attempt: u64) -> Ending {
        self.outcome(attempt).expect("it was withdrawn")
    }

    pub fn running(&mut self, id: u64, is_ready: bool) {
        self.expect(|report| match report {
            Report::Running { attempt, ready, .. } => {
                (attempt.0 == id && *ready == is_ready).then_some(())
            }
            _ => None,
        });
    }

    pub fn output(&self, job: u64, stream: log::Stream) -> String {
        let mut reader = log::Reader::open(log::path(&self.log_dir, JobId(job)), 0).unwrap();
        let frames = iter::from_fn(|| reader.read(|_, _, _| true, true).unwrap());
        let bytes = frames.filter(|frame| frame.stream == stream).flat_map(|frame| frame.bytes);
        String::from_utf8(bytes.collect()).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn open_gate(&self) {
        fs::write(self.path("gate"), "").unwrap();
    }

    /// Waits for a task to write a line to the file.
    pub fn line(&self, name: &str) -> String {
        // A second look could find the file emptied by the next write.
        let mut text = String::new();
        until(name, || {
            text = fs::read_to_string(self.path(name)).unwrap_or_default();
            text.ends_with('\n')
        });
        text.trim().to_owned()
    }

    /// Another process makes the file. One that this process has had open for writing could be
    /// busy in another thread's fork when it is executed.
    pub fn write_program(&self, name: &str, text: &str) {
        fs::write(self.path("draft"), text).unwrap();
        let mut install = Command::new("install");
        assert!(install.args(["draft", name]).current_dir(&self.dir).status().unwrap().success());
    }

    pub fn process(&self, pid_file: &str) -> Process {
        Process(self.line(pid_file).parse().unwrap())
    }

    pub fn keeper_files(&self) -> usize {
        fs::read_dir(self.path("run/keepers")).unwrap().count()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if self.engine.is_none() {
            self.restart();
        }
        for id in self.attempts.clone() {
            self.stop(id.0, StopScope::Tree, Span::ZERO);
            self.outcome(id.0);
            self.apply([Effect::Forget(id)]);
        }
        self.shut_down();
        if !thread::panicking() {
            assert_eq!(self.keeper_files(), 0, "a keeper left files behind");
            let count = |name| fs::read_dir(self.path(name)).map_or(0, Iterator::count);
            assert_eq!(count("run/pods") + count("scratch"), 0, "a runner left files behind");
        }
    }
}

/// A process that the test started through its engine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Process(pub i32);

impl Process {
    pub fn status(self, field: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.trim().to_owned()))
    }

    pub fn is_gone(self) -> bool {
        self.status("State:").is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    pub fn parent(self) -> Self {
        Self(self.status("PPid:").unwrap().parse().unwrap())
    }

    pub fn signal(self, signal: Signal) {
        kill_process(Pid::from_raw(self.0).unwrap(), signal).unwrap();
    }

    pub fn kill(self) {
        self.signal(Signal::KILL);
        until("its death", || self.is_gone());
    }
}

pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}
