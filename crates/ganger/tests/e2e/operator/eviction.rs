//! What guards work against eviction.
//!
//! A queue's `capability` stands in for full nodes, so that other tests can run beside these.

use serde_json::{Value, json};

use super::rig::{Global, Operator};
use crate::{
    harness::{assert_mentions, wait_until},
    manifests::{manifest, role, volcano},
};

/// An operator with one queue and two priority classes, all named after its namespace.
struct Contest {
    o: Operator,
    _globals: [Global; 3],
}

impl Contest {
    /// The queue has room for so many pods.
    fn new(pods: u32) -> Self {
        let o = Operator::new();
        let name = &o.namespace.name;
        let spec = json!({"reclaimable": true, "capability": {"cpu": format!("{}m", 10 * pods)}});
        let mut queue = manifest("scheduling.volcano.sh/v1beta1", "Queue", spec);
        queue["metadata"]["name"] = name.as_str().into();
        let class = |suffix: &str, value: i32, policy: &str| {
            json!({
                "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": value,
                "metadata": {"name": format!("{name}-{suffix}")}, "preemptionPolicy": policy,
            })
        };
        let globals =
            [queue, class("high", 1000, "PreemptLowerPriority"), class("polite", 500, "Never")];
        // A Queue object cannot say `min_run`, and so leaves it as it is.
        o.apply_queues(&[&format!("name: {name}, min_run: 0s")]);
        let _globals = globals.map(Global::new);
        wait_until("its ceiling", || o.queue(name).spec.ceiling.cpu.is_some());
        // The operator lists the classes before it takes any job.
        o.stop_server();
        o.start("");
        Self { o, _globals }
    }

    fn allow_eviction(&self) {
        let name = &self.o.namespace.name;
        self.o.kubectl(&format!("annotate queue {name} ganger.dev/preemption=true"));
        wait_until("preemption", || self.o.queue(name).spec.preemption);
    }

    /// A gang with a task of one pod for each `metadata`.
    fn job(&self, pods: &[Value]) -> Value {
        let task = |(position, metadata): (usize, &Value)| {
            let mut task = role(&format!("t{position}"), 1, &self.o.witness().script("hold never"));
            task["template"]["metadata"] = metadata.clone();
            task["template"]["spec"]["containers"][0]["resources"] =
                json!({"requests": {"cpu": "10m"}});
            task
        };
        let tasks: Vec<_> = pods.iter().enumerate().map(task).collect();
        volcano(json!({"queue": self.o.namespace.name, "tasks": tasks}))
    }

    fn newcomer(&self, name: &str, class: &str, pods: usize) {
        let mut job = self.job(&vec![json!({}); pods]);
        job["spec"]["priorityClassName"] = format!("{}-{class}", self.o.namespace.name).into();
        self.o.apply(name, job);
    }

    fn run(&self, jobs: Vec<(&str, Value)>) {
        for (name, job) in &jobs {
            self.o.apply(name, job.clone());
        }
        for (name, _) in jobs {
            self.o.wait_for_phase(&format!("vcjob/{name}"), "Running");
        }
    }

    /// Waits until the job has had its turn, and found no room.
    fn waits(&self, job: &str) {
        self.o.wait(&format!("vcjob/{job}"), "jsonpath={.status.state.reason}=QueueCeiling");
    }

    fn evicted<'a>(&self, jobs: &[&'a str]) -> Vec<&'a str> {
        jobs.iter().copied().filter(|job| self.o.count_events(job, "preempted") > 0).collect()
    }

    /// Makes a budget for the pods with the label `app: NAME`, and waits until it allows so many.
    fn budget(&self, name: &str, least: u32, allowed: u32) {
        let spec = json!({"minAvailable": least, "selector": {"matchLabels": {"app": name}}});
        self.o.apply(name, manifest("policy/v1", "PodDisruptionBudget", spec));
        wait_until("the budget's status", || {
            let budget = self.o.get(&format!("pdb/{name}"));
            let status = &budget["status"];
            status["observedGeneration"] == budget["metadata"]["generation"]
                && status["currentHealthy"] == least + allowed
        });
    }
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn nothing_is_evicted_unasked_or_against_its_word_and_a_victim_learns_for_whom() {
    let c = Contest::new(5);
    let guard = json!({"volcano.sh/preemptable": "false"});
    let mut annotated = c.job(&[json!({})]);
    annotated["metadata"]["annotations"] = guard.clone();
    let all = ["plain", "job", "label", "annotation"];
    c.run(vec![
        ("plain", c.job(&[json!({})])),
        ("label", c.job(&[json!({"labels": guard}), json!({})])),
        ("annotation", c.job(&[json!({"annotations": guard})])),
        ("job", annotated),
    ]);

    // The Queue is `reclaimable`, as Volcano's webhook makes every one.
    c.newcomer("early", "high", 1);
    c.waits("early");
    c.o.kubectl("delete vcjob early");
    wait_until("it to be cancelled", || c.o.state("early").is_final());

    c.allow_eviction();
    c.newcomer("polite", "polite", 1);
    c.waits("polite");
    c.newcomer("large", "high", 2);
    c.waits("large");
    c.o.kubectl("delete vcjob large polite");
    assert_eq!(c.evicted(&all), [""; 0]);

    c.newcomer("urgent", "high", 1);
    c.o.wait_for_phase("vcjob/urgent", "Running");
    assert_eq!(c.evicted(&all), ["plain"]);
    let events = || c.o.kubectl("get events --field-selector reason=Preempted");
    wait_until("the pod's event", || events().contains("pod/plain-t0-0"));
    assert_mentions(&events(), &["job/plain", "evicted to make room for urgent"]);
    assert_eq!(events().matches("evicted to make room").count(), 2);
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_budget_is_charged_for_all_victims_together_and_asked_again_when_it_may_have_changed() {
    let c = Contest::new(5);
    let app = |name: &str| json!({"labels": {"app": name}});
    let all = ["one", "two", "gang", "twice"];
    let mut twice = app("first");
    twice["labels"]["also"] = "second".into();
    c.run(vec![
        ("one", c.job(&[app("pair")])),
        ("two", c.job(&[app("pair")])),
        ("gang", c.job(&[app("chief"), json!({})])),
        ("twice", c.job(&[twice])),
    ]);
    c.budget("pair", 1, 1);
    c.budget("chief", 1, 0);
    // Both budgets allow this pod to go, but the API server evicts no pod that has two.
    c.budget("first", 0, 1);
    let second = json!({"minAvailable": 0, "selector": {"matchLabels": {"also": "second"}}});
    c.o.apply("second", manifest("policy/v1", "PodDisruptionBudget", second));
    c.o.wait("pdb/second", "jsonpath={.status.disruptionsAllowed}=1");
    c.allow_eviction();

    // Only one pod can go, which is not enough. The API server's refusal shows that Ganger has tried.
    c.newcomer("urgent", "high", 2);
    wait_until("the refusal", || c.o.server_output().contains("twice-t0-0 cannot be evicted"));
    assert_eq!(c.evicted(&all), [""; 0]);

    c.budget("chief", 0, 1);
    c.o.wait_for_phase("vcjob/urgent", "Running");
    assert_eq!(c.evicted(&all), ["gang"]);
    assert_eq!(c.o.pod_names("volcano.sh/job-name=gang"), [""; 0]);
    assert_eq!(c.o.count_events("gang", "attempt_failed"), 0);
}
