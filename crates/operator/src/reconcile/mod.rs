//! What is done for each object.

mod children;
mod command;
mod cron;
mod dry_run;
mod flow;
mod job;
mod pods;
mod queue;
mod remains;
mod retries;

use std::{fmt::Display, future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use serde_json::json;
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use crate::{
    backoff::Backoff,
    context::{Context, ReconcileError, Result},
    kind::Sort,
    object::Object,
    scheduler::Scheduler,
};

/// The least time between two reconciliations of an object, so that a busy job's changes share a
/// write.
const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// A long sleep would not notice that the clock has been set.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// The latest version of an object. It closes when the object is finished or gone.
type Inbox = watch::Receiver<Arc<Object>>;

/// How soon to reconcile again if nothing changes before, or `None` to wait for a change.
type Next = Option<Duration>;

/// Brings Ganger and one object's status into line with that object.
///
/// A reconciler is not told what has changed. It looks at how things are, and all that it does can
/// be repeated, so neither a missed event nor a crash leaves anything half done.
trait Reconciler: Send {
    fn reconcile(&mut self, object: &Arc<Object>) -> impl Future<Output = Result<Next>> + Send;

    /// Returns when something besides the object has changed.
    fn changed(&mut self) -> impl Future<Output = ()> + Send {
        pending()
    }

    /// Cleans up once the object is finished or gone. It is retried until it succeeds.
    fn clean_up(&mut self, _last: &Object) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// Reconciles the object until its inbox closes.
pub fn start<S: Scheduler>(cx: &Context<S>, inbox: Inbox) -> BoxFuture<'_, ()> {
    let object = Arc::clone(&inbox.borrow());
    if cx.options.is_dry_run {
        return run(inbox, dry_run::DryRun::new(cx)).boxed();
    }
    match object.kind.sort {
        Sort::Job(_) => run(inbox, job::Job::new(cx, &object)).boxed(),
        Sort::Flow => run(inbox, flow::Flow::new(cx, &object)).boxed(),
        Sort::Cron => run(inbox, cron::Cron::new(cx, &object)).boxed(),
        Sort::Command => run(inbox, command::Command::new(cx)).boxed(),
        Sort::Queue => run(inbox, queue::Queue::new(cx)).boxed(),
        Sort::Definition => async {}.boxed(),
    }
}

async fn run(mut inbox: Inbox, mut reconciler: impl Reconciler) {
    let mut retries = Retries::default();
    let last = loop {
        let object = Arc::clone(&inbox.borrow_and_update());
        let next = match reconciler.reconcile(&object).await {
            Ok(next) => {
                retries = Retries::default();
                next
            }
            Err(error) => Some(retries.after(&*object, error)),
        };
        sleep(MIN_INTERVAL).await;
        if inbox.has_changed().is_err() {
            break object;
        }
        tokio::select! {
            changed = inbox.changed() => if changed.is_err() { break object },
            () = reconciler.changed() => {}
            () = sleep(next.unwrap_or_default().min(LONGEST_SLEEP)), if next.is_some() => {}
        }
    };
    while let Err(error) = reconciler.clean_up(&last).await {
        sleep(retries.after(&*last, error)).await;
    }
}

/// Deletes a finished object when it is due. Until then it keeps little more than the name.
pub fn expire<'a, S: Scheduler>(
    cx: &'a Context<S>,
    object: &Object,
    due: Timestamp,
    dropped: oneshot::Receiver<()>,
) -> impl Future<Output = ()> + Send + use<'a, S> {
    let path = object.path();
    let uid = object.uid().to_owned();
    let version = object.metadata("resourceVersion").clone();
    let delete = async move {
        while Timestamp::now() < due {
            sleep(until(due).min(LONGEST_SLEEP)).await;
        }
        let mut retries = Retries::default();
        let as_seen = json!({"uid": uid, "resourceVersion": version});
        while let Err(error) = cx.delete(&path, as_seen.clone()).boxed().await {
            sleep(retries.after(&path, error)).await;
        }
    };
    async move {
        tokio::select! { () = delete => {}, _ = dropped => {} }
    }
}

fn until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

/// Errors in a row. One that repeats is logged once.
#[derive(Default)]
struct Retries {
    backoff: Backoff,
    logged: String,
}

impl Retries {
    /// Returns how long to wait before the next try.
    fn after(&mut self, subject: &impl Display, error: ReconcileError) -> Duration {
        if let ReconcileError::Other(message) = error
            && message != self.logged
        {
            tracing::info!("{subject}: {message}; trying again");
            self.logged = message;
        }
        self.backoff.next()
    }
}
