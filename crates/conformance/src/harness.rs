//! An engine under test, and the means to drive it as the core would.

use std::{
    cell::Cell,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, session_line};
use ganger_engine::{
    AllocationId, AttemptId, Clock, Context, Effect, Ending, Engine, NodeInfo, Plan, Report,
    RunningEngine, Start, Stop, Submission, log,
};
use ganger_spec::{Bytes, JobId, Milli, Span, StopScope, TaskIx};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

/// Shell text that waits for [`Harness::release`].
pub const UNTIL_RELEASED: &str = "until [ -e released ]; do sleep 0.05; done";

/// How long anything may take before its test fails.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Starts an engine in a temporary folder, and gathers its reports. Each attempt is the only one
/// of a job of its own. Dropping the harness stops and forgets them all.
pub struct Harness {
    engine: Box<dyn Engine>,
    /// `None` only between one engine and the next.
    running: Option<Running>,
    /// The attempts that have not been forgotten.
    starts: Vec<Start>,
    last_id: Cell<u64>,
    clock: Clock,
    folder: TempDir,
}

struct Running {
    engine: Box<dyn RunningEngine>,
    batches: mpsc::Receiver<Vec<Report>>,
    /// All that this engine has reported, oldest first.
    reports: Vec<Report>,
}

impl Harness {
    pub fn new(engine: impl Engine + 'static) -> Self {
        let mut harness = Self {
            engine: Box::new(engine),
            running: None,
            starts: Vec::new(),
            last_id: Cell::new(0),
            clock: Clock::start(),
            folder: TempDir::new().unwrap(),
        };
        harness.restart();
        harness
    }

    /// Shuts the engine down and starts another in its place, as a restart of the server does.
    pub(crate) fn restart(&mut self) {
        self.running = None;
        let log_dir = self.folder.path().join("logs");
        std::fs::create_dir_all(&log_dir).unwrap();
        let random_name = self.folder.path().file_name().unwrap().to_str().unwrap();
        let context = Context {
            run_dir: self.folder.path().join("run"),
            log_dir,
            users: None,
            quotas: Default::default(),
            clock: self.clock,
            installation: random_name.trim_start_matches('.').to_lowercase(),
            live_jobs: self.starts.iter().map(|start| start.job).collect(),
            may_act: Arc::new(|| true),
            tenure: Arc::default(),
        };
        let (sender, batches) = mpsc::channel();
        let report = Box::new(move |batch| drop(sender.send(batch)));
        let engine = self.engine.start(context, report).unwrap();
        self.running = Some(Running { engine, batches, reports: Vec::new() });
        self.apply(Effect::Resync);
        self.node();
    }

    fn running(&mut self) -> &mut Running {
        self.running.as_mut().expect("an engine has started")
    }

    pub(crate) fn apply(&mut self, effect: Effect) {
        if let Effect::Start(start) = &effect
            && self.starts.iter().all(|known| known.attempt != start.attempt)
        {
            self.starts.push(start.clone());
        }
        self.running().engine.apply(vec![effect]);
    }

    /// An id that the engine has never seen.
    pub(crate) fn unknown_attempt(&self) -> AttemptId {
        self.last_id.set(self.last_id.get() + 1);
        AttemptId(self.last_id.get())
    }

    /// The start of a new attempt that runs `script`, which the engine has admitted.
    pub(crate) fn describe(&mut self, script: &str) -> Start {
        let attempt = self.unknown_attempt();
        let task = json!({"run": script, "resources": {"cpu": "0.01"}});
        let job = json!({"name": format!("job-{}", attempt.0), "tasks": {"main": task}});
        let mut submission = Submission::bare(serde_json::from_value(job).unwrap());
        submission.folder = self.folder.path().to_str().unwrap().into();
        submission.secret = Some([1; 32]);
        self.engine.admit(&mut submission).unwrap();
        let node = self.node();
        Start {
            attempt,
            allocation: AllocationId(attempt.0),
            node: node.name,
            incarnation: node.incarnation,
            job: JobId(attempt.0),
            plan: Arc::new(Plan::new(submission)),
            task: TaskIx(0),
            index: 0,
            replicas: 1,
            number: 1,
            restarts: 0,
            slot: 0,
            devices: Vec::new(),
            cpu: Milli(10),
            memory: Bytes(0),
            is_limited_to_memory: false,
            node_cpu: node.cpu,
            has_started: false,
            spent: Default::default(),
            verdict: None,
            timeout: None,
            placing: None,
        }
    }

    pub(crate) fn start(&mut self, script: &str) -> Start {
        let start = self.describe(script);
        self.apply(Effect::Start(start.clone()));
        start
    }

    /// Gives the engine as long as it needs to run an attempt, so that a case can then check that
    /// an earlier effect ran nothing.
    pub(crate) fn run_another_attempt(&mut self) {
        let start = self.start("true");
        self.wait_until_ended(&start);
    }

    pub(crate) fn forget(&mut self, start: &Start) {
        self.starts.retain(|known| known.attempt != start.attempt);
        self.apply(Effect::Forget(start.attempt));
        if self.node().shared.is_some() {
            self.apply(Effect::Release { job: start.job, run: 1 });
            self.wait_for(&Report::Released { job: start.job, run: 1 });
        }
    }

    /// Runs `script` inside the attempt. Returns its standard output and its exit code.
    pub(crate) fn exec(&mut self, start: &Start, script: &str) -> (String, u8) {
        let (output, exit_code) = self.exec_until_closed(start, script);
        (output, exit_code.expect("the session closed without an exit code"))
    }

    /// Ends the attempt's wait in [`UNTIL_RELEASED`]. The attempt may take the session with it.
    pub(crate) fn release(&mut self, start: &Start) {
        self.exec_until_closed(start, "touch released");
    }

    fn exec_until_closed(&mut self, start: &Start, script: &str) -> (String, Option<u8>) {
        let connecting = self.running().engine.exec(Arc::clone(&start.plan), start.attempt);
        let command = ["sh", "-c", script].map(String::from).into();
        let open = SessionInput::Open(Opening { command, ..Opening::default() });
        let session = async {
            let mut connection = connecting.await.unwrap();
            connection.write_all(&session_line(&open)).await.unwrap();
            let mut lines = BufReader::new(connection).lines();
            let mut output = String::new();
            while let Ok(Some(line)) = lines.next_line().await {
                match serde_json::from_str(&line).unwrap() {
                    SessionOutput::Stdout(Data(bytes)) => output += str::from_utf8(&bytes).unwrap(),
                    SessionOutput::Stderr(_) | SessionOutput::Replaced {} => {}
                    SessionOutput::Exit(code) => return (output, Some(code)),
                }
            }
            (output, None)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { tokio::time::timeout(TIMEOUT, session).await }).unwrap()
    }

    /// Waits for a report, from position `from` on, of which `pick` makes something.
    fn wait_from<T>(&mut self, from: usize, pick: impl Fn(&Report) -> Option<T>) -> T {
        let deadline = Instant::now() + TIMEOUT;
        let Running { batches, reports, .. } = self.running();
        loop {
            if let Some(found) = reports[from..].iter().find_map(&pick) {
                return found;
            }
            match batches.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(batch) => reports.extend(batch),
                Err(_) => panic!("the report never came; these did: {reports:?}"),
            }
        }
    }

    pub(crate) fn wait_for(&mut self, wanted: &Report) {
        self.wait_from(0, |report| (report == wanted).then_some(()));
    }

    /// A node that takes any task.
    fn node(&mut self) -> NodeInfo {
        self.wait_from(0, |report| match report {
            Report::Node(node) if node.shared.iter().all(|shared| shared.taints.is_empty()) => {
                Some(node.clone())
            }
            _ => None,
        })
    }

    pub(crate) fn wait_until_running(&mut self, start: &Start) {
        self.wait_from(0, |report| match report {
            Report::Running { attempt, .. } if *attempt == start.attempt => Some(()),
            _ => None,
        });
    }

    /// How the attempt ended, or `None` if it was withdrawn.
    pub(crate) fn wait_for_outcome(&mut self, start: &Start) -> Option<Ending> {
        self.wait_from(0, |report| match report {
            Report::Ended(attempt, ending) if *attempt == start.attempt => {
                Some(Some(ending.clone()))
            }
            Report::Withdrawn(attempt) if *attempt == start.attempt => Some(None),
            _ => None,
        })
    }

    pub(crate) fn wait_until_ended(&mut self, start: &Start) -> Ending {
        self.wait_for_outcome(start).expect("the attempt was withdrawn")
    }

    /// Sends `Resync`, and returns the answer.
    pub(crate) fn resync(&mut self) -> Vec<Report> {
        // Effects are taken in order, so the answer lies between those to two withdrawals.
        let from = self.round_trip();
        self.apply(Effect::Resync);
        self.wait_from(from, |report| matches!(report, Report::Node(_)).then_some(()));
        let to = self.round_trip();
        self.running().reports[from..to].to_vec()
    }

    /// Waits until the engine has taken all earlier effects. Returns how many reports have come.
    fn round_trip(&mut self) -> usize {
        let marker = self.unknown_attempt();
        self.apply(Effect::Withdraw(marker));
        self.wait_for(&Report::Withdrawn(marker));
        self.apply(Effect::Forget(marker));
        self.running().reports.len()
    }

    /// What a `Resync` says of the attempt.
    pub(crate) fn remembered(&mut self, start: &Start) -> Option<Report> {
        self.resync().into_iter().rfind(|report| match report {
            Report::Running { attempt, .. }
            | Report::Ended(attempt, _)
            | Report::Withdrawn(attempt) => *attempt == start.attempt,
            _ => false,
        })
    }

    pub(crate) fn log(&self, start: &Start) -> String {
        self.log_between(start, [0, u64::MAX])
    }

    /// The output that lies between two offsets of the job's log.
    pub(crate) fn log_between(&self, start: &Start, [from, to]: [u64; 2]) -> String {
        let path = log::path(self.folder.path().join("logs"), start.job);
        if !path.exists() {
            return String::new();
        }
        let mut reader = log::Reader::open(path, from).unwrap();
        let mut output = Vec::new();
        while let Some(frame) = reader.read(|_, _, _| true, true).unwrap() {
            if frame.next <= to {
                output.extend(frame.bytes);
            }
        }
        String::from_utf8(output).unwrap()
    }

    pub(crate) fn wait_for_output(&self, start: &Start, text: &str) {
        let deadline = Instant::now() + TIMEOUT;
        while !self.log(start).contains(text) {
            assert!(Instant::now() < deadline, "{text:?} never came; {:?} did", self.log(start));
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        if self.running.is_none() {
            return;
        }
        let kill = Stop { signal: Default::default(), scope: StopScope::Tree, grace: Span::ZERO };
        for start in self.starts.clone() {
            self.apply(Effect::Stop(start.attempt, kill));
        }
        // A wait that failed now would panic again, and abort all the other tests.
        if thread::panicking() {
            return;
        }
        for start in self.starts.clone() {
            self.wait_for_outcome(&start);
            self.forget(&start);
        }
        self.round_trip();
    }
}
