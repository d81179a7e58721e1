//! The jobs that the users submit.

use fastrand::Rng;
use ganger_spec::{JobId, Role};
use serde_json::{Map, Value, json};

pub struct Task {
    pub name: &'static str,
    pub role: Role,
    pub replicas: u32,
    pub retries: u32,
    pub survives_loss: bool,
    /// A main task that must have succeeded, or a sidecar that must be ready.
    pub after: Option<&'static str>,
    /// The arguments of `task.sh`.
    behaviour: String,
}

impl Task {
    fn new(name: &'static str, behaviour: impl Into<String>) -> Self {
        Self {
            name,
            role: Role::Main,
            replicas: 1,
            retries: 0,
            survives_loss: true,
            after: None,
            behaviour: behaviour.into(),
        }
    }

    fn times(self, replicas: u32) -> Self {
        Self { replicas, ..self }
    }

    fn after(self, task: &'static str) -> Self {
        Self { after: Some(task), ..self }
    }
}

pub struct Workload {
    pub tasks: Vec<Task>,
    /// The user cancels it.
    pub doomed: bool,
}

impl Workload {
    pub fn choose(rng: &mut Rng) -> Self {
        let mut doomed = false;
        let nap = format!("sleep 0.{:03}", rng.u32(20..400));
        let mut tasks = match rng.u8(..8) {
            0 => vec![Task::new("short", "exit").times(rng.u32(20..150))],
            1 => vec![Task::new("long", nap).times(rng.u32(2..7))],
            2 => vec![
                Task::new("first", "exit"),
                Task::new("second", "exit").times(rng.u32(1..20)).after("first"),
                Task::new("third", nap).after("second"),
                Task::new("fourth", "exit").after("third"),
            ],
            3 => {
                let flaky = Task::new("flaky", format!("fail {}", rng.u32(1..4)));
                vec![
                    Task { retries: 2, ..flaky.times(rng.u32(1..6)) },
                    Task::new("sequel", "exit").after("flaky"),
                ]
            }
            4 => vec![
                Task { role: Role::Sidecar, ..Task::new("cache", "serve") },
                Task::new("client", nap).times(rng.u32(1..4)).after("cache"),
            ],
            5 => vec![Task::new("daemon", "daemonise 0.1").times(rng.u32(1..4))],
            6 => vec![Task { survives_loss: false, ..Task::new("once", nap).times(3) }],
            _ => {
                doomed = true;
                vec![
                    Task::new("endless", "daemonise 600"),
                    Task::new("short", "exit").times(rng.u32(20..300)),
                ]
            }
        };
        if rng.bool() {
            tasks.push(Task { role: Role::Finally, ..Task::new("tidy", "sleep 0.05") });
        }
        Self { tasks, doomed }
    }

    pub fn task(&self, name: &str) -> &Task {
        self.tasks.iter().find(|task| task.name == name).expect(name)
    }

    pub fn job_file(&self, name: &str, after: Option<JobId>) -> Value {
        let tasks: Map<_, _> =
            self.tasks.iter().map(|task| (task.name.into(), self.task_fields(task))).collect();
        let after = after.map(|job| json!({ job.to_string(): "ended" }));
        json!({ "name": name, "after": after, "tasks": tasks })
    }

    fn task_fields(&self, task: &Task) -> Value {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crash/task.sh");
        let run: Vec<_> = ["sh", script].into_iter().chain(task.behaviour.split(' ')).collect();
        let mut fields = json!({
            "run": run,
            "replicas": task.replicas,
            "parallelism": 3,
            "resources": { "cpu": 0.2 },
            "retries": task.retries,
            "backoff": "20ms",
            "grace": "100ms",
            "on_lost": if task.survives_loss { "retry" } else { "fail" },
            "sidecar": task.role == Role::Sidecar,
            "finally": task.role == Role::Finally,
        });
        if task.role == Role::Sidecar {
            fields["ready"] = json!({ "run": r#"grep -q "^$GANGER_JOB $GANGER_TASK " evidence"# });
        }
        if let Some(other) = task.after {
            let is_sidecar = self.task(other).role == Role::Sidecar;
            fields["after"] = json!({ other: if is_sidecar { "ready" } else { "succeeded" } });
        }
        fields
    }
}
