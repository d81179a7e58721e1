//! Reconciles a JobFlow: a job for each of its flow steps, once those that it depends on have
//! completed.

use std::sync::Arc;

use ganger_kube::api::object_path;
use serde_json::{Value, json};

use super::{
    Backoff, Next, Reconciler,
    children::{Children, NewChild, phase},
};
use crate::{
    context::{Context, Result, on_thread},
    kind::TEMPLATE,
    object::{Object, Run, items, text},
    prepare,
    scheduler::Scheduler,
    status,
};

/// Makes a JobFlow's jobs in order, and sums them up in its status.
pub struct Flow<'a, S: Scheduler> {
    cx: &'a Context<S>,
    claim: Option<Run>,
    children: Children<'a, S>,
    /// The status as it was last written.
    status: Value,
    /// Spaces out the looks for a template that is not there yet.
    backoff: Backoff,
}

impl<S: Scheduler> Reconciler for Flow<'_, S> {
    async fn reconcile(&mut self, flow: &Arc<Object>) -> Result<Next> {
        if self.cx.hold(flow, &mut self.claim).await?.is_none() || has_ended(&self.status) {
            return Ok(None);
        }
        let checked = Arc::clone(flow);
        if let Err(fault) = on_thread(move || prepare::translated(&checked, &[])).await? {
            self.children.warn(flow, "Failed", fault).await;
            let status = json!({"state": {"phase": "Failed"}});
            return self.cx.set_status(flow, &mut self.status, status).await.map(|()| None);
        }
        let jobs = self.children.list(flow).await?;
        let status = status_of(flow, &jobs, &self.status);
        self.cx.set_status(flow, &mut self.status, status).await?;
        if !matches!(text(&self.status["state"]["phase"]), "Pending" | "Running") {
            return Ok(None);
        }
        let mut next = None;
        for flow_step in items(&flow.spec()["flows"]) {
            let name = job_name(flow, &flow_step["name"]);
            let is_done = |name: &str| items(&self.status["completedJobs"]).contains(&name.into());
            let mut needs = items(&flow_step["dependsOn"]["targets"]).iter();
            let is_due = needs.all(|needed| is_done(&job_name(flow, needed))) && !is_done(&name);
            if is_due
                && jobs.iter().all(|job| job.name() != name)
                && let Err(why) = self.start(flow, text(&flow_step["name"]), &name).await?
            {
                self.children.warn(flow, "Waiting", why).await;
                next = next.or_else(|| Some(self.backoff.next()));
            }
        }
        Ok(next)
    }

    async fn changed(&mut self) {
        self.children.changed().await;
    }

    async fn clean_up(&mut self, flow: &Object) -> Result<()> {
        if self.status["state"]["phase"] == "Succeed" && flow.spec()["jobRetainPolicy"] == "delete"
        {
            for job in self.children.list(flow).await? {
                self.children.delete(&job).await?;
            }
        }
        Ok(())
    }
}

impl<'a, S: Scheduler> Flow<'a, S> {
    pub fn new(cx: &'a Context<S>, flow: &Object) -> Self {
        let children = Children::of(cx, flow);
        let status = flow.status().clone();
        Self { cx, claim: None, children, status, backoff: Backoff::default() }
    }

    async fn start(
        &self,
        flow: &Object,
        flow_step: &str,
        name: &str,
    ) -> Result<std::result::Result<Object, String>> {
        let namespace = flow.namespace();
        let path = object_path(&TEMPLATE.collection_path(namespace), flow_step);
        let Some(template) = self.cx.get(&TEMPLATE, &path).await? else {
            return Ok(Err(format!("there is no JobTemplate {flow_step:?}")));
        };
        let creators = json!({
            "volcano.sh/createdByJobFlow": format!("{namespace}.{}", flow.name()),
            "volcano.sh/createdByJobTemplate": format!("{namespace}.{flow_step}"),
        });
        let child = NewChild {
            name,
            template: &template.value,
            labels: creators.clone(),
            annotations: creators,
        };
        self.children.create(flow, child).await
    }
}

fn job_name(flow: &Object, flow_step: &Value) -> String {
    format!("{}-{}", flow.name(), text(flow_step))
}

fn has_ended(status: &Value) -> bool {
    matches!(text(&status["state"]["phase"]), "Succeed" | "Failed")
}

/// A flow in which a job has failed starts no more, and fails when those that run have ended.
fn status_of(flow: &Object, jobs: &[Object], last: &Value) -> Value {
    let named = |phases: &[&str]| -> Vec<Value> {
        jobs.iter()
            .filter(|job| phases.contains(&phase(job)))
            .map(|job| job.name().into())
            .collect()
    };
    // A job that has expired since must not run again.
    let remembered = |list: &str, phase: &str| {
        let mut names = [items(&last[list]), &named(&[phase])].concat();
        names.sort_by(|a, b| text(a).cmp(text(b)));
        names.dedup();
        names
    };
    let completed = remembered("completedJobs", "Completed");
    let failed = remembered("failedJobs", "Failed");
    let terminated = remembered("terminatedJobs", "Terminated");
    let running = named(&["Running", "Restarting", "Completing", "Terminating", "Aborting"]);
    let is_at_rest = jobs.iter().all(|job| status::finished_at(job).is_some());
    let is_done =
        |flow_step: &Value| completed.contains(&job_name(flow, &flow_step["name"]).into());
    let phase_of_flow = if !failed.is_empty() || !terminated.is_empty() {
        if is_at_rest { "Failed" } else { "Terminating" }
    } else if items(&flow.spec()["flows"]).iter().all(is_done) {
        "Succeed"
    } else if !running.is_empty() || !completed.is_empty() {
        "Running"
    } else {
        "Pending"
    };
    let condition = |job: &Object| {
        let condition = json!({
            "phase": phase(job), "createTime": job.metadata("creationTimestamp"),
            "runningDuration": job.status()["runningDuration"],
            "taskStatusCount": job.status()["taskStatusCount"],
        });
        (job.name().to_owned(), condition)
    };
    let entry = |job: &Object| {
        let mut entry = json!({
            "name": job.name(), "state": phase(job), "restartCount": job.status()["retryCount"],
            "startTimestamp": job.metadata("creationTimestamp"), "endTimestamp": status::finished_at(job),
        });
        status::drop_empty_fields(&mut entry);
        entry
    };
    let mut status = json!({
        "state": {"phase": phase_of_flow}, "conditions": jobs.iter().map(condition).collect::<Value>(),
        "jobStatusList": jobs.iter().map(entry).collect::<Value>(),
        "pendingJobs": named(&["", "Pending"]), "runningJobs": running, "unKnowJobs": named(&["Aborted"]),
        "completedJobs": completed, "failedJobs": failed, "terminatedJobs": terminated,
    });
    status::drop_empty_fields(&mut status);
    status
}
