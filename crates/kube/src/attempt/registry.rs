//! The attempts that the engine knows, and the task that each runs in.

use std::{
    cell::{Ref, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use ganger_engine::{AttemptId, Start};
use ganger_spec::JobId;
use k8s_openapi::api::core::v1::Pod;
use tokio::{sync::watch, task::spawn_local};

use super::{Attempt, View, create::MissingPod};
use crate::{build::transfer::has_transfers, context::Context, metadata::Replica};

/// Every attempt from its start or adoption until the core has stored its end and its pod is
/// released. Clones share one set.
#[derive(Clone, Default)]
pub struct Attempts(Rc<RefCell<BTreeMap<AttemptId, Rc<Attempt>>>>);

impl Attempts {
    pub fn get(&self, id: AttemptId) -> Option<Rc<Attempt>> {
        self.0.borrow().get(&id).cloned()
    }

    /// The borrow must end before the next `await`.
    pub fn all(&self) -> Ref<'_, BTreeMap<AttemptId, Rc<Attempt>>> {
        self.0.borrow()
    }

    /// Creates the attempt's pod and follows it. An attempt that is known only learns that the core
    /// wants it, and on what terms.
    pub fn start(&self, cx: &Rc<Context>, start: Start) {
        let start = Rc::new(start);
        let transfer = has_transfers(&start).then(|| Rc::clone(&start));
        if let Some(known) = self.get(start.attempt) {
            known.view.send_modify(|view| {
                view.start = Some(start);
                view.transfer = transfer;
            });
            return;
        }
        let view = View { start: Some(Rc::clone(&start)), transfer, ..View::default() };
        let attempt = self.insert(cx, start.attempt, start.job, view);
        // The pod is counted before any task runs, so that no other finds its gang whole too soon.
        let missing = MissingPod::count(&attempt.job_state, &start);
        let cx = Rc::clone(cx);
        let attempts = self.clone();
        spawn_local(async move {
            match attempt.create(&cx, &attempts, &start).await {
                Ok(replica) => {
                    drop(missing);
                    attempt.run_to_end(&cx, replica).await;
                }
                Err(report) => {
                    attempt.view.send_modify(|view| view.is_gone = true);
                    attempt.report(&cx, report);
                    attempt.until(|view| view.is_forgotten).await;
                }
            }
            attempts.remove(attempt.id);
        });
    }

    /// Follows a pod that an earlier controller made.
    pub fn adopt(&self, cx: &Rc<Context>, replica: Replica, pod: &Pod) {
        let view = View { pod: Some(pod.clone().into()), ..View::default() };
        let attempt = self.insert(cx, replica.attempt, replica.job, view);
        let cx = Rc::clone(cx);
        let attempts = self.clone();
        spawn_local(async move {
            attempt.guard_pod(&cx).await;
            attempt.run_to_end(&cx, replica).await;
            attempts.remove(attempt.id);
            drop(attempt);
            if !cx.setup.live_jobs.contains(&replica.job) {
                cx.forget_job(replica.job);
            }
        });
    }

    fn insert(&self, cx: &Context, id: AttemptId, job: JobId, view: View) -> Rc<Attempt> {
        let attempt = Rc::new(Attempt {
            id,
            job,
            job_state: cx.job_state(job),
            view: watch::Sender::new(view),
            last_report: RefCell::default(),
            findings: RefCell::default(),
        });
        self.0.borrow_mut().insert(id, Rc::clone(&attempt));
        attempt
    }

    fn remove(&self, id: AttemptId) {
        self.0.borrow_mut().remove(&id);
    }
}
