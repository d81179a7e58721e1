//! The phases that a Volcano Job goes through, as a client that watches it sees them.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    rig::{IDLE, Operator},
    volcano::command,
};
use crate::{
    harness::{Running, assert_mentions, wait_until},
    manifests::{role, volcano},
};

/// Every status of every Volcano Job in the operator's namespace.
struct Watch(Running);

impl Watch {
    fn new(o: &Operator) -> Self {
        let line = r#"jsonpath={.metadata.name} {.status.state.phase} {.status.terminating}{"\n"}"#;
        let words = ["get", "vcjob", "--watch", "-n", &o.namespace.name, "-o", line];
        let watch = Running::start(Command::new("kubectl").args(words));
        // Once it shows one job, it misses nothing of the next.
        o.apply("first", o.volcano(0, "true"));
        watch.wait_for_output("first");
        Self(watch)
    }

    /// A phase has a `*` if it began with pods terminating.
    fn phases(&self, job: &str) -> String {
        let output = self.0.output();
        let mut seen = Vec::new();
        for line in output.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            match Vec::from_iter(line.split_whitespace())[..] {
                [name, phase] if name == job => seen.push((phase, "")),
                [name, phase, _] if name == job => seen.push((phase, "*")),
                _ => {}
            }
        }
        seen.dedup_by_key(|(phase, _)| *phase);
        Vec::from_iter(seen.iter().map(|(phase, mark)| format!("{phase}{mark}"))).join(" ")
    }

    /// Waits for the job to have gone through as many phases after its start, and compares them.
    #[track_caller]
    fn shows(&self, job: &str, later: &str) {
        let expected = format!("Pending Running {later}");
        let count = expected.split_whitespace().count();
        wait_until(&format!("{job} to be {expected}"), || {
            self.phases(job).split_whitespace().count() >= count
        });
        assert_eq!(self.phases(job), expected.trim_end(), "{job}");
    }
}

/// Submits a job whose task `a` exits with `code` once `NAME` and the attempt's number is released.
/// Its task `b` runs until it is stopped.
fn submit(o: &Operator, name: &str, code: u8, mut spec: Value) {
    let a = o.witness().script(&format!("hold {name}$GANGER_ATTEMPT; exit {code}"));
    spec["tasks"] = json!([role("a", 1, &a), role("b", 1, &o.witness().script(IDLE))]);
    o.apply(name, volcano(spec));
}

fn policy(event: &str, action: &str) -> Value {
    json!({"maxRetry": 2, "policies": [{"event": event, "action": action}]})
}

const AGAIN: &str = "Restarting* Pending Running";

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn each_restart_shows_and_counts_until_max_retry_fails_the_job() {
    let o = Operator::new();
    let watch = Watch::new(&o);
    submit(&o, "job", 1, policy("PodFailed", "RestartJob"));
    submit(&o, "task", 1, policy("PodFailed", "RestartTask"));
    submit(&o, "pod", 1, policy("PodEvicted", "RestartPod"));
    let jobs = ["job", "task", "pod"];
    let uids = || jobs.map(|job| o.uid(&format!("pod/{job}-b-0")));
    for job in jobs {
        watch.shows(job, "");
    }
    let before = uids();
    o.witness().release("job1");
    o.witness().release("task1");
    o.kubectl("delete pod pod-a-0 --wait=false");
    for job in jobs {
        watch.shows(job, AGAIN);
        assert_eq!(o.get(&format!("vcjob/{job}"))["status"]["retryCount"], 1);
    }
    let kept = Vec::from_iter(before.iter().zip(uids()).map(|(before, now)| *before == now));
    assert_eq!(kept, [false, true, true]);

    o.witness().release("job2");
    // A Command's restart counts with those of policies.
    command(&o, "RestartJob", "Job", "task");
    watch.shows("job", &format!("{AGAIN} Restarting* Failed"));
    watch.shows("task", &format!("{AGAIN} Restarting Failed"));
    for job in ["vcjob/job", "vcjob/task"] {
        let status = o.get(job)["status"].take();
        assert_eq!(
            (&status["retryCount"], &status["state"]["reason"]),
            (&json!(2), &json!("MaxRestarts"))
        );
        assert_mentions(&status["conditions"].to_string(), &["Restarting"]);
        assert_mentions(&o.kubectl(&format!("events --for {job}")), &["Restarting"]);
    }
    // The pod that failed last stays, to be looked at.
    wait_until("the stopped pod to go", || o.pod_names("volcano.sh/job-name=job") == ["job-a-0"]);
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_job_ends_through_the_phase_of_its_action_and_keeps_the_pods_that_had_ended() {
    let o = Operator::new();
    let watch = Watch::new(&o);
    submit(&o, "terminate", 1, policy("PodFailed", "TerminateJob"));
    submit(&o, "complete", 0, policy("TaskCompleted", "CompleteJob"));
    submit(
        &o,
        "abort",
        3,
        json!({"maxRetry": 2, "policies": [{"exitCode": 3, "action": "AbortJob"}]}),
    );
    let mut extra = role("extra", 1, "exit 1");
    extra["minAvailable"] = 0.into();
    o.apply("optional", volcano(json!({"tasks": [role("a", 1, "true"), extra]})));
    // The task that `late` waits for is never ready.
    let mut early = role("early", 1, &o.witness().script(IDLE));
    early["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"tcpSocket": {"port": 1}});
    let mut late = role("late", 1, "true");
    late["dependsOn"] = json!({"name": ["early"]});
    o.apply("pending", volcano(json!({"tasks": [early, late]})));
    o.wait("vcjob/pending", "jsonpath={.status.running}=1");
    command(&o, "AbortJob", "Job", "pending");
    for job in ["terminate", "complete", "abort"] {
        watch.shows(job, "");
        o.witness().release(&format!("{job}1"));
    }

    watch.shows("optional", "Completed");
    let status = o.get("vcjob/optional")["status"].take();
    assert_eq!([&status["succeeded"], &status["failed"]], [1, 1]);
    let aborted = "Aborting* Aborted";
    for (job, phases, action) in [
        ("terminate", "Terminating* Terminated", "TerminateJob"),
        ("complete", "Completing* Completed", "CompleteJob"),
        ("abort", aborted, "AbortJob"),
    ] {
        watch.shows(job, phases);
        assert_mentions(
            &o.kubectl(&format!("events --for vcjob/{job}")),
            &["ExecuteAction", action],
        );
        wait_until("the stopped pod to go", || {
            o.pod_names(&format!("volcano.sh/job-name={job}")) == [format!("{job}-a-0")]
        });
    }
    wait_until("the pending job's abort", || watch.phases("pending").ends_with("Aborted"));
    assert_eq!(watch.phases("pending"), format!("Pending {aborted}"));

    // An aborted job heeds only a resume, which spends a retry.
    command(&o, "TerminateJob", "Job", "abort");
    command(&o, "ResumeJob", "Job", "abort");
    let resumed = format!("{aborted} Restarting Pending Running");
    watch.shows("abort", &resumed);
    assert_eq!(o.get("vcjob/abort")["status"]["retryCount"], 1);
    command(&o, "AbortJob", "Job", "abort");
    watch.shows("abort", &format!("{resumed} {aborted}"));
    command(&o, "ResumeJob", "Job", "abort");
    watch.shows("abort", &format!("{resumed} {aborted} Restarting Failed"));
}
