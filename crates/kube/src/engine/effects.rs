//! Carrying out the core's effects.

use std::{fs::File, rc::Rc, time::Duration};

use futures_util::future::join_all;
use ganger_archive::{ArchiveStore, Source};
use ganger_engine::{Effect, ItemsRequest, Report, log, read_items};
use ganger_spec::{JobId, Span};
use tokio::{task::spawn_local, time::sleep};

use crate::{
    attempt::{Attempts, resize},
    context::{Context, Created},
    objects::Anchor,
};

/// How long an instance's anchor outlasts it, so that a successor finds the Service still there.
const ANCHOR_LINGER: Duration = Duration::from_secs(15);

/// Returns at once. Whatever has to wait for the cluster goes on in a task of its own.
pub fn apply(cx: &Rc<Context>, attempts: &Attempts, effect: Effect) {
    match effect {
        Effect::Start(start) => attempts.start(cx, start),
        Effect::Stop(id, stop) => match attempts.get(id) {
            Some(attempt) => attempt.stop(stop.grace),
            None => cx.report(Report::Withdrawn(id)),
        },
        Effect::Withdraw(id) => {
            // This engine starts nothing ahead, so an attempt that it knows is past withdrawing.
            if attempts.get(id).is_none() {
                cx.report(Report::Withdrawn(id));
            }
        }
        Effect::Forget(id) => {
            if let Some(attempt) = attempts.get(id) {
                attempt.forget();
            }
        }
        Effect::AskEviction(request) => {
            spawn_local(super::eviction::answer(Rc::clone(cx), attempts.clone(), request));
        }
        Effect::AskForNodes(unplaced) => cx.placeholders.want(unplaced, &cx.setup.installation),
        Effect::Resync => resync(cx, attempts),
        Effect::Resized { job, plan } => {
            spawn_local(resize::follow(Rc::clone(cx), job, plan));
        }
        Effect::Release { job, run } => {
            cx.placeholders.want_none_for(job);
            spawn_local(release(Rc::clone(cx), attempts.clone(), job, run));
        }
        Effect::SyncLog { job, run } => {
            spawn_local(sync_log(Rc::clone(cx), job, run));
        }
        Effect::ReadItems(request) => {
            spawn_local(report_items(Rc::clone(cx), *request));
        }
    }
}

/// Reports every attempt and every node again.
pub fn resync(cx: &Context, attempts: &Attempts) {
    cx.report(Report::CanAddNodes);
    for attempt in attempts.all().values() {
        attempt.repeat_findings(cx);
        if let Some(report) = attempt.remembered() {
            cx.report(report);
        }
    }
    if cx.is_blind.get() {
        cx.report(Report::Blind);
    }
    cx.nodes.borrow_mut().mark_all_changed();
    cx.has_reports.notify_one();
}

/// Removes all that the job has on the cluster, and then reports that.
async fn release(cx: Rc<Context>, attempts: Attempts, job: JobId, run: u32) {
    let state = cx.job_state(job);
    // A retry of the job waits for this lock, rather than use objects that are on their way out.
    let mut created = state.created.lock().await;
    let remaining: Vec<_> =
        attempts.all().values().filter(|attempt| attempt.job == job).cloned().collect();
    // The core has given up on the attempts that are still there.
    for attempt in &remaining {
        attempt.stop(Span::ZERO);
    }
    let is_known_to_have_no_objects = created.has_job_objects && created.anchor.is_none();
    if !is_known_to_have_no_objects {
        for anchor in cx.objects().anchors(Some(job)).await.unwrap_or_default() {
            remove_anchor(&cx, anchor).await;
        }
    }
    *created = Created::default();
    drop(created);
    join_all(remaining.iter().map(|attempt| attempt.until_pod_is_gone())).await;
    cx.placeholders.until_none_for(job).await;
    drop(remaining);
    drop(state);
    cx.forget_job(job);
    cx.report(Report::Released { job, run });
}

async fn sync_log(cx: Rc<Context>, job: JobId, run: u32) {
    let log_dir = cx.setup.log_dir.clone();
    let outcome = match ganger_blocking::run(move || log::sync(&log_dir, job)).await {
        Ok(synced) => synced.map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    cx.report(Report::LogSynced { job, run, outcome });
}

/// Reports the items that were collected from the attempt's pod before that ended.
async fn report_items(cx: Rc<Context>, request: ItemsRequest) {
    let ItemsRequest { attempt, job, task, index, number, .. } = request;
    let source = Source { task, index, attempt: number };
    let path = ArchiveStore::new(&cx.setup.log_dir).items(job, source);
    let read = ganger_blocking::run(move || read_items(File::open(path))).await;
    cx.report(Report::ItemsRead(attempt, read.unwrap_or_else(|error| Err(error.to_string()))));
}

/// Removes what earlier controllers made for jobs that have ended.
pub async fn remove_leftovers(cx: Rc<Context>, anchors: Vec<Anchor>) {
    for anchor in anchors {
        if anchor.job.is_some_and(|job| !cx.setup.live_jobs.contains(&job)) {
            remove_anchor(&cx, anchor).await;
        }
    }
}

/// Returns once all that the anchor owned is gone, or at once if it is an instance's and lingers.
async fn remove_anchor(cx: &Rc<Context>, anchor: Anchor) {
    if !anchor.is_of_instance {
        return cx.objects().delete_anchor(&anchor).await;
    }
    let cx = Rc::clone(cx);
    spawn_local(async move {
        sleep(ANCHOR_LINGER).await;
        cx.objects().delete_anchor(&anchor).await;
    });
}
