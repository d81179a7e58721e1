//! What is done for one object. A duty takes steps, each of which looks at how things are and can
//! be repeated, so neither a missed event nor a crash leaves anything half done.

mod children;
mod command;
mod cron;
mod flow;
mod job;
mod queue;
mod rehearsal;

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use serde_json::json;
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use crate::{
    Scheduler,
    context::{Context, Result, Trouble},
    kind::Sort,
    object::Object,
    pauses::Pauses,
};

/// Between two steps, so that a busy job's changes share a write.
const BREATH: Duration = Duration::from_millis(50);
/// A long sleep would not notice that the clock has been set.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

type Inbox = watch::Receiver<Arc<Object>>;

/// When to take the next step if there is no news before.
type Next = Option<Duration>;

trait Duty: Send {
    fn step(&mut self, object: &Arc<Object>) -> impl Future<Output = Result<Next>> + Send;

    /// Returns when something besides the object has changed.
    fn news(&mut self) -> impl Future<Output = ()> + Send {
        pending()
    }

    /// The object is finished or gone.
    fn wind_up(&mut self, _last: &Object) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub fn begin<S: Scheduler>(cx: &Context<S>, inbox: Inbox) -> BoxFuture<'_, ()> {
    let object = Arc::clone(&inbox.borrow());
    match object.kind.sort {
        _ if cx.options.is_dry_run => carry_out(cx, inbox, rehearsal::Rehearsal::new(cx)).boxed(),
        Sort::Job(_) => carry_out(cx, inbox, job::Job::new(cx, &object)).boxed(),
        Sort::Flow => carry_out(cx, inbox, flow::Flow::new(cx, &object)).boxed(),
        Sort::Cron => carry_out(cx, inbox, cron::Cron::new(cx, &object)).boxed(),
        Sort::Command => carry_out(cx, inbox, command::Command::new(cx)).boxed(),
        Sort::Queue => carry_out(cx, inbox, queue::Queue::new(cx)).boxed(),
        Sort::Definition => async {}.boxed(),
    }
}

async fn carry_out<S: Scheduler>(cx: &Context<S>, mut inbox: Inbox, mut duty: impl Duty) {
    let mut setbacks = Setbacks::default();
    let last = loop {
        let object = Arc::clone(&inbox.borrow_and_update());
        let next = match duty.step(&object).await {
            Ok(next) => {
                setbacks = Setbacks::default();
                next
            }
            Err(trouble) => Some(setbacks.add(cx, &*object, trouble)),
        };
        sleep(BREATH).await;
        if inbox.has_changed().is_err() {
            break object;
        }
        tokio::select! {
            changed = inbox.changed() => if changed.is_err() { break object },
            () = duty.news() => {}
            () = sleep(next.unwrap_or_default().min(LONGEST_SLEEP)), if next.is_some() => {}
        }
    };
    while let Err(trouble) = duty.wind_up(&last).await {
        sleep(setbacks.add(cx, &*last, trouble)).await;
    }
}

/// Deletes a finished object when it is due. Until then it keeps little more than the name.
pub fn expire<'a, S: Scheduler>(
    cx: &'a Context<S>,
    object: &Object,
    due: Timestamp,
    dropped: oneshot::Receiver<()>,
) -> impl Future<Output = ()> + Send + use<'a, S> {
    let (path, uid) = (object.path(), object.uid().to_owned());
    let version = object.metadata("resourceVersion").clone();
    let delete = async move {
        while Timestamp::now() < due {
            sleep(until(due).min(LONGEST_SLEEP)).await;
        }
        let mut setbacks = Setbacks::default();
        let as_seen = json!({"uid": uid, "resourceVersion": version});
        while let Err(trouble) = cx.delete(&path, as_seen.clone()).boxed().await {
            sleep(setbacks.add(cx, &path, trouble)).await;
        }
    };
    async move {
        tokio::select! { () = delete => {}, _ = dropped => {} }
    }
}

fn until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

/// Troubles in a row. Each is noted once.
#[derive(Default)]
struct Setbacks {
    pauses: Pauses,
    noted: String,
}

impl Setbacks {
    fn add<S: Scheduler>(
        &mut self,
        cx: &Context<S>,
        subject: &impl std::fmt::Display,
        trouble: Trouble,
    ) -> Duration {
        if let Trouble::Other(message) = trouble
            && message != self.noted
        {
            cx.scheduler.note(&format!("{subject}: {message}; trying again"));
            self.noted = message;
        }
        self.pauses.next()
    }
}
