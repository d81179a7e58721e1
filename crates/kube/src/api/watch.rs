//! Watching a collection, and telling the log how the watch is doing.

use std::{fmt::Debug, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use kube::{
    Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};
use tracing::{debug, info, warn};

use super::{Api, ApiError, client::OpenedWatches};

/// How long a reopened watch must go without an error to count as working again.
const RECOVERY_DELAY: Duration = Duration::from_secs(2);

impl Api {
    /// The events of a collection. The stream never ends: polled after an error, it tries again.
    ///
    /// `name` is for the log. The watch is opened anew every `seconds`, in case it has died unseen.
    pub fn watch<K>(
        &self,
        collection: kube::Api<K>,
        name: String,
        seconds: u32,
    ) -> impl Stream<Item = watcher::Result<Event<K>>> + Send + use<K>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        debug!("the watch of {name} starts");
        let health = Health {
            name,
            path: collection.resource_url().to_owned(),
            opened: self.opened_watches.clone(),
            longest_silence: Duration::from_secs(seconds.into()) * 3 / 2,
            last_heard: Instant::now(),
            outage: None,
            has_listed: false,
        };
        let events =
            watcher::watcher(collection, watcher::Config::default().timeout(seconds)).boxed();
        stream::unfold((events, health), |(mut events, mut health)| async move {
            let event = loop {
                match timeout_at(health.next_check(), events.next()).await {
                    Ok(event) => break event?,
                    Err(_) => health.check(),
                }
            };
            health.observe(&event);
            Some((event, (events, health)))
        })
    }
}

/// How one watch is doing. It logs one warning for each outage, however many tries that takes, and
/// one line when the outage is over.
struct Health {
    name: String,
    path: String,
    opened: OpenedWatches,
    /// A healthy watch is reopened well within this time, even if nothing changes.
    longest_silence: Duration,
    last_heard: Instant,
    outage: Option<Outage>,
    has_listed: bool,
}

struct Outage {
    began: Instant,
    last_failure: Instant,
}

impl Health {
    fn observe<K>(&mut self, event: &watcher::Result<Event<K>>) {
        match event {
            Ok(Event::Init) if self.has_listed => debug!("listing {} again", self.name),
            Ok(Event::Init) => debug!("listing {}", self.name),
            Ok(Event::InitApply(_)) => self.last_heard = Instant::now(),
            // An outage goes on for now, because the right to list is not the right to watch.
            Ok(Event::InitDone) => {
                debug!("listed {}", self.name);
                self.has_listed = true;
                self.last_heard = Instant::now();
            }
            Ok(Event::Apply(_) | Event::Delete(_)) => self.mark_working(),
            Err(error) => self.observe_error(error),
        }
    }

    fn observe_error(&mut self, error: &watcher::Error) {
        let is_listing = matches!(error, watcher::Error::InitialListFailed(_));
        let error = ApiError::from(error);
        match error.code {
            404 => {
                debug!("the cluster has no {}", self.name);
                self.mark_working();
            }
            410 => debug!("the watch of {} has expired", self.name),
            _ if is_listing => self.mark_failing(&format!("cannot list {}: {error}", self.name)),
            _ => self.mark_failing(&format!("cannot watch {}: {error}", self.name)),
        }
    }

    fn next_check(&self) -> Instant {
        match self.outage {
            Some(_) => Instant::now() + RECOVERY_DELAY / 2,
            None => self.last_heard + self.longest_silence,
        }
    }

    /// Judges a watch that has had no events, by when the API server last accepted it.
    fn check(&mut self) {
        let opened = self.opened.last(&self.path);
        if let Some(outage) = &self.outage {
            if opened.is_some_and(|at| at > outage.last_failure && at.elapsed() >= RECOVERY_DELAY) {
                self.mark_working();
            }
            return;
        }
        if let Some(opened) = opened {
            self.last_heard = self.last_heard.max(opened);
        }
        let silence = self.last_heard.elapsed();
        if silence >= self.longest_silence {
            let seconds = silence.as_secs();
            self.mark_failing(&format!(
                "the watch of {} has been silent for {seconds}s",
                self.name
            ));
        }
    }

    fn mark_failing(&mut self, why: &str) {
        let now = Instant::now();
        if let Some(outage) = &mut self.outage {
            debug!("{why}");
            outage.last_failure = now;
        } else {
            warn!("{why}; trying again");
            self.outage = Some(Outage { began: now, last_failure: now });
        }
    }

    fn mark_working(&mut self) {
        self.last_heard = Instant::now();
        if let Some(outage) = self.outage.take() {
            let seconds = outage.began.elapsed().as_secs();
            info!("the watch of {} is back after {seconds}s", self.name);
        }
    }
}
