//! Reconciles an object that stands for one job.

use std::{future::pending, sync::Arc, time::Duration};

use ganger_api::{ErrorKind, ReplicaState};
use ganger_manifest::Definition;
use ganger_spec::{JobId, JobSpec, Name, TaskSpec};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;

use super::{
    Backoff, Next, Reconciler, pods,
    remains::{self, TakenOver},
    retries,
};
use crate::{
    context::{Context, EventType, ReconcileError, Result, on_thread},
    edit::{Edit, Shape},
    minimums,
    object::{CLAIM, COMPLETED, Object, Run},
    prepare,
    prepare::Prepared,
    progress::{Outcome, Progress, Stage},
    scheduler::{Order, Scheduler, Subscription},
    status,
};

/// How often to look at pods that are starting or stopping, which does not change the job's record.
const STARTING_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Runs one object as a job, follows edits to it, and writes the job's progress as its status.
///
/// At most one job of the object's is live at a time: a new run is submitted only once the earlier
/// ones have ended.
pub struct Job<'a, S: Scheduler> {
    cx: &'a Context<S>,
    claim: Option<Run>,
    /// The claim that the object came with, which a store that is lost may have made.
    found_claim: Option<Run>,
    current: Option<Current<S>>,
    classes: watch::Receiver<Option<Arc<[Definition]>>>,
    /// The status as it was last written.
    status: Value,
    /// The final status is written, and no edit that the watch still shows may undo that.
    has_ended: bool,
    /// The highest count of [`retries::carried`] that has been seen.
    carried_retries: u32,
    /// What the last event said.
    last_event: Option<Announcement>,
    /// The reason for a wait changes with other jobs, so it is looked at again, ever more rarely.
    backoff: Backoff,
}

/// What makes an event new: its title, and the job's reason for being in that stage.
#[derive(PartialEq)]
struct Announcement {
    title: &'static str,
    reason: String,
}

/// The job of the latest run.
struct Current<S: Scheduler> {
    run: Run,
    id: JobId,
    subscription: S::Subscription,
    shape: Shape,
    /// The object's generation whose edits have been followed.
    followed: Option<i64>,
    /// Why the job has not followed the latest edit.
    refusal: Option<String>,
    priority: Option<i32>,
}

impl<S: Scheduler> Reconciler for Job<'_, S> {
    async fn reconcile(&mut self, object: &Arc<Object>) -> Result<Next> {
        if self.has_ended {
            return Ok(None);
        }
        let Some(run) = self.cx.hold(object, &mut self.claim).await? else { return Ok(None) };
        let mut progress = match self.current.as_ref().filter(|current| current.run == run) {
            Some(current) => self.progress(object, current.id).await?,
            None => self.begin_run(object, run).await?,
        };
        self.add_earlier_restarts(object, run, &mut progress).await?;
        if matches!(progress.stage, Stage::Ended(_)) {
            if object.run_setting("cleanPodPolicy") == "All" {
                pods::delete_all(self.cx, object).await?;
            }
        } else if self.follow_edits(object, &progress).await? {
            return Ok(Some(Duration::ZERO));
        }
        progress.is_behind_object =
            self.current.as_ref().is_some_and(|current| current.refusal.is_some());
        let stage = progress.stage;
        let total = progress.total();
        for step in status::steps_to(object, progress, &self.status) {
            let status = status::of(object, &step, &self.status, Timestamp::now());
            self.announce(object, &step, &status).await;
            self.cx.set_status(object, &mut self.status, status).await?;
        }
        self.has_ended = matches!(stage, Stage::Ended(_));
        Ok(match stage {
            Stage::Ended(_) | Stage::Suspended => None,
            _ if total.starting + total.stopping > 0 => Some(STARTING_POLL_INTERVAL),
            Stage::Restarting => Some(STARTING_POLL_INTERVAL),
            _ => Some(self.backoff.next()),
        })
    }

    async fn changed(&mut self) {
        let Some(current) = &mut self.current else { return pending().await };
        tokio::select! {
            () = current.subscription.changed() => self.backoff = Backoff::default(),
            _ = self.classes.changed() => current.followed = None,
        }
    }

    async fn clean_up(&mut self, last: &Object) -> Result<()> {
        self.cancel_all(last).await.map(drop)
    }
}

impl<'a, S: Scheduler> Job<'a, S> {
    pub fn new(cx: &'a Context<S>, object: &Object) -> Self {
        Self {
            cx,
            claim: None,
            found_claim: cx.claim_on(object),
            current: None,
            classes: cx.classes.subscribe(),
            status: object.status().clone(),
            has_ended: false,
            carried_retries: 0,
            last_event: None,
            backoff: Backoff::default(),
        }
    }

    async fn prepare(&self, object: &Arc<Object>) -> Result<std::result::Result<Prepared, String>> {
        let object = Arc::clone(object);
        let classes = self.cx.classes();
        let mut prepared = on_thread(move || prepare::job(&object, &classes)).await?;
        if let Ok(Prepared { job, .. }) = &mut prepared {
            job.kubernetes.get_or_insert_default().run = self.claim.map(Run::number);
        }
        Ok(prepared)
    }

    /// Finds the run's job, or submits it once the runs before have ended.
    async fn begin_run(&mut self, object: &Arc<Object>, run: Run) -> Result<Progress> {
        let cx = self.cx;
        self.current = None;
        let id = match cx.scheduler.find(run.key(object.uid())).await? {
            Some(id) => id,
            None => match self.submit(object, run).await? {
                Submitted::As(id) => id,
                Submitted::No(progress) => return Ok(progress),
            },
        };
        let subscription = cx.scheduler.subscribe(id);
        let spec = cx.scheduler.spec(id).await?;
        remains::note_id(cx, object, run, id, &spec).await?;
        let shape = Shape::of(&spec);
        self.current = Some(Current {
            run,
            id,
            subscription,
            shape,
            followed: None,
            refusal: None,
            priority: None,
        });
        self.progress(object, id).await
    }

    async fn submit(&self, object: &Arc<Object>, run: Run) -> Result<Submitted> {
        let cx = self.cx;
        let not_submitted = |stage, reason, message: &str| {
            Ok(Submitted::No(Progress::bare(stage, reason, message)))
        };
        let invalid = |why: &str| not_submitted(Stage::Ended(Outcome::Failed), "invalid", why);
        let taken_over = if self.found_claim == Some(run) {
            let job = self.prepare(object).await?.map(|prepared| prepared.job);
            remains::take_over(cx, object, run, job).await?
        } else {
            TakenOver::Nothing
        };
        cx.takeover.mark_done(object.uid());
        match taken_over {
            TakenOver::As(id) => return Ok(Submitted::As(id)),
            TakenOver::Refused(why) => {
                let message =
                    format!("Ganger's store was lost, and it cannot be taken over: {why}");
                return not_submitted(Stage::Waiting, "not_admitted", &message);
            }
            TakenOver::Nothing => {}
        }
        cx.takeover.until_all_are_done().await;
        if run > Run::FIRST {
            if self.cancel_all(object).await? {
                let message = "its pods are being stopped, to start again";
                return not_submitted(Stage::Restarting, "restarting", message);
            }
            pods::delete_all(cx, object).await?;
            if retries::are_spent(object, retries::carried(object)) {
                return not_submitted(
                    Stage::Ended(Outcome::Failed),
                    "max_restarts",
                    retries::SPENT,
                );
            }
        }
        let Prepared { job, warnings } = match self.prepare(object).await? {
            Ok(prepared) => prepared,
            Err(fault) => return invalid(&fault),
        };
        let id = match cx.scheduler.submit(job, run.key(object.uid())).await {
            Ok(id) => id,
            Err(error) => {
                return match error.error {
                    ErrorKind::Invalid => invalid(&error.message),
                    ErrorKind::Conflict => {
                        not_submitted(Stage::Waiting, "not_admitted", &error.message)
                    }
                    _ => Err(error.into()),
                };
            }
        };
        cx.record_event(
            object,
            EventType::Normal,
            "Submitted",
            &format!("it is Ganger's job {id}"),
        )
        .await;
        for warning in warnings {
            cx.record_event(object, EventType::Warning, "FieldIgnored", &warning).await;
        }
        Ok(Submitted::As(id))
    }

    async fn progress(&self, object: &Object, id: JobId) -> Result<Progress> {
        let scheduler = &self.cx.scheduler;
        let is_completed = object.annotation(COMPLETED) == object.uid();
        if is_completed {
            scheduler.order(id, Order::Cancel).await?;
        }
        let mut progress = match scheduler.progress(id).await {
            Err(error) if error.error == ErrorKind::NotFound => {
                let message = format!("job {id} was removed from Ganger");
                return Ok(Progress::bare(Stage::Ended(Outcome::Cancelled), "removed", message));
            }
            found => found?,
        };
        if let Stage::Finishing(outcome) | Stage::Ended(outcome) = &mut progress.stage
            && is_completed
            && *outcome == Outcome::Cancelled
        {
            *outcome = Outcome::Succeeded;
            progress.reason = "completed".into();
            progress.message = "a Command completed it".into();
        }
        if matches!(progress.stage, Stage::Ended(_)) && object.spec()["completionMode"] == "Indexed"
        {
            progress.succeeded_indexes = scheduler.indexes(id, ReplicaState::Succeeded).await?;
            progress.failed_indexes = scheduler.indexes(id, ReplicaState::Failed).await?;
        }
        Ok(progress)
    }

    /// Counts what the job itself does not know of, and fails it if that is too much.
    async fn add_earlier_restarts(
        &mut self,
        object: &Object,
        run: Run,
        progress: &mut Progress,
    ) -> Result<()> {
        self.carried_retries = retries::carried(object).max(self.carried_retries);
        // A resume is counted before it is ordered, but the watch may be behind.
        if status::volcano::is_aborted(&self.status)
            && !matches!(progress.stage, Stage::Suspending | Stage::Suspended)
            && let Some(latest) = self.cx.get(object.kind, &object.path()).await?
        {
            self.carried_retries = retries::carried(&latest).max(self.carried_retries);
        }
        let restarts = &mut progress.restarts;
        let add = |own: u32, earlier| own.saturating_add(earlier).min(i32::MAX as u32);
        restarts.all = add(restarts.all, run.earlier());
        restarts.counted = add(restarts.counted, self.carried_retries);
        // An edit of `maxRetry` is ignored like any other.
        let is_unedited = |current: &Current<S>| current.shape.has_settings_of(object);
        if retries::are_spent(object, restarts.counted)
            && self.current.as_ref().is_none_or(is_unedited)
        {
            if let Some(current) = &self.current {
                self.cx.scheduler.order(current.id, Order::Cancel).await?;
            }
            retries::fail(progress);
        }
        Ok(())
    }

    /// Applies the edits that a live job can follow. Returns whether the job has to be looked at
    /// again, because it was resized or another run began.
    async fn follow_edits(&mut self, object: &Arc<Object>, progress: &Progress) -> Result<bool> {
        let cx = self.cx;
        let generation = Some(object.generation());
        let is_settled = matches!(progress.stage, Stage::Finishing(_));
        if is_settled || self.current.as_ref().is_none_or(|current| current.followed == generation)
        {
            return Ok(false);
        }
        let prepared = self.prepare(object).await?;
        let Some(current) = &mut self.current else { return Ok(false) };
        let mut may_pass = false;
        let refusal = match &prepared {
            Ok(Prepared { job, .. }) => match current.follow(cx, object, job, progress).await? {
                Followed::AsItIs => None,
                Followed::Refused(why) => Some(why),
                Followed::NotYet(why) => {
                    may_pass = true;
                    Some(why)
                }
                Followed::Resized => return Ok(true),
                Followed::NextRun => {
                    self.claim = Some(current.run.next());
                    return Ok(true);
                }
            },
            Err(fault) => Some(fault.clone()),
        };
        if let Some(is_suspended) = object.is_suspended() {
            let order = if is_suspended { Order::Suspend } else { Order::Resume };
            cx.scheduler.order(current.id, order).await?;
        }
        if let Ok(Prepared { job, .. }) = &prepared {
            let priority = job.priority.unwrap_or(0);
            if current.priority != Some(priority) {
                cx.scheduler.order(current.id, Order::SetPriority(priority)).await?;
                current.priority = Some(priority);
            }
        }
        if let Some(why) = &refusal
            && !(may_pass && refusal == current.refusal)
        {
            let message = format!("the job goes on as it was: {why}");
            cx.record_event(object, EventType::Warning, "EditIgnored", &message).await;
        }
        current.refusal = refusal;
        current.followed = generation.filter(|_| !may_pass);
        Ok(false)
    }

    /// Records an event if the stage is new. It comes before the status, so that whoever waits for
    /// that finds the event too.
    async fn announce(&mut self, object: &Object, progress: &Progress, status: &Value) {
        if let Some(action) = status::volcano::action_between(object, &self.status, status) {
            let message = format!("{action} is being carried out");
            self.cx.record_event(object, EventType::Normal, "ExecuteAction", &message).await;
        }
        let is_new = *status != self.status;
        let is_starting = progress.reason == "starting";
        let (event_type, title) = match progress.stage {
            Stage::Waiting if !is_starting => (EventType::Normal, "Waiting"),
            Stage::Running => (EventType::Normal, "Running"),
            Stage::Restarting => (EventType::Warning, "Restarting"),
            Stage::Suspended => (EventType::Normal, "Suspended"),
            Stage::Ended(Outcome::Succeeded) => (EventType::Normal, "Completed"),
            Stage::Ended(Outcome::Failed) => (EventType::Warning, "Failed"),
            Stage::Ended(Outcome::Cancelled) => (EventType::Warning, "Terminated"),
            _ => return,
        };
        let (reason, message) = match progress.stage {
            Stage::Running => ("", "its pods are running"),
            _ => (progress.reason.as_str(), progress.message.as_str()),
        };
        let before = self.last_event.replace(Announcement { title, reason: reason.to_owned() });
        if is_new && before != self.last_event {
            self.cx.record_event(object, event_type, title, message).await;
        }
    }

    /// Cancels the object's jobs, and returns whether any has yet to end.
    async fn cancel_all(&self, object: &Object) -> Result<bool> {
        let mut live = self.cx.scheduler.live(Some(Name::resembling(object.name()))).await?;
        live.retain(|job| Run::of_key(&job.key).is_some_and(|(uid, _)| uid == object.uid()));
        for job in &live {
            self.cx.scheduler.order(job.id, Order::Cancel).await?;
        }
        Ok(!live.is_empty())
    }
}

impl<S: Scheduler> Current<S> {
    /// Deals with an edit that takes more than an order. `job` is what the object now stands for.
    async fn follow(
        &mut self,
        cx: &Context<S>,
        object: &Object,
        job: &JobSpec,
        progress: &Progress,
    ) -> Result<Followed> {
        let shape = Shape::of(job);
        let is_idle = matches!(progress.stage, Stage::Waiting | Stage::Suspended);
        let refused = |why: &str| Ok(Followed::Refused(why.into()));
        match self.shape.edit_to(&shape) {
            None => {
                // This is not left to the resize, after which the server may crash.
                if shape.is_resizable() && object.generation() > 1 {
                    pods::delete_surplus(cx, object, job).await?;
                }
                Ok(Followed::AsItIs)
            }
            Some(Edit::ResizeInPlace) if minimums::need_noting(object) => {
                let first = cx.scheduler.spec(self.id).await?;
                cx.annotate(object, minimums::note(object, &first)).await?;
                // The watch is about to show the object with the note.
                Err(ReconcileError::Outdated)
            }
            Some(Edit::ResizeInPlace) => match cx.scheduler.resize(self.id, job.clone()).await {
                Ok(()) => {
                    self.shape = shape;
                    let size =
                        |(name, task): (_, &TaskSpec)| format!("{name}: {}", task.replica_count());
                    let sizes = Vec::from_iter(job.tasks.iter().map(size)).join(", ");
                    let message = format!("its replicas are now {sizes}");
                    cx.record_event(object, EventType::Normal, "Resized", &message).await;
                    Ok(Followed::Resized)
                }
                Err(error) if error.error == ErrorKind::Invalid => refused(&error.message),
                Err(error) if error.error == ErrorKind::Conflict => {
                    Ok(Followed::NotYet(error.message))
                }
                Err(error) => Err(error.into()),
            },
            Some(_) if progress.total().succeeded > 0 => {
                refused("replicas that have succeeded would run again")
            }
            Some(Edit::Other) if !is_idle => {
                refused("of a running job, only replicas, priority, suspension and TTL can change")
            }
            Some(Edit::ResizeByRestart | Edit::Other) => {
                let mut annotations = retries::carry(object, progress.restarts.counted);
                annotations[CLAIM] = object.claim_text(&cx.installation, self.run.next()).into();
                cx.annotate(object, annotations).await?;
                Ok(Followed::NextRun)
            }
        }
    }
}

/// What came of comparing an object with its job.
enum Followed {
    /// The job is what the object asks for.
    AsItIs,
    Resized,
    /// The object is claimed for another job.
    NextRun,
    Refused(String),
    /// It is refused for a reason that may pass, such as a closed queue.
    NotYet(String),
}

/// What came of trying to submit a run's job.
enum Submitted {
    As(JobId),
    /// There is no job, or not yet, and the status is to say why.
    No(Progress),
}
