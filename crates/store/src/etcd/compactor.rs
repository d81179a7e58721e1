//! Compacts etcd, which by default keeps every old value until it has no space left.
//!
//! etcd's revisions have no dates. So, like etcd's own compactor, this one notes the revision at
//! intervals, and compacts up to the newest that it noted a whole retention ago.

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
    thread,
    time::Instant,
};

use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    client::{Call, Client},
    config::Compaction,
    error::EtcdError,
    layout::{Head, Layout},
    wire::{Int, Range},
};
use crate::StoreError;

/// With an hour's retention, there is a round every five minutes.
const ROUNDS_PER_RETENTION: u32 = 12;

/// A thread that compacts etcd until this is dropped.
#[derive(Debug)]
pub struct Compactor {
    _stop_when_dropped: mpsc::Sender<()>,
}

/// Who else uses the etcd.
enum Tenants {
    OnlyGanger,
    Others,
    /// Our user may not read all keys.
    Hidden,
}

/// What the thread remembers from one round to the next.
struct Rounds {
    client: Arc<Client>,
    /// When etcd was seen at which revision, oldest first.
    seen: VecDeque<(Instant, Int)>,
    last_warning: Option<String>,
}

impl Compactor {
    pub fn start(client: Arc<Client>) -> Result<Option<Self>, StoreError> {
        if client.config.compaction == Compaction::Never {
            return Ok(None);
        }
        let (sender, stop) = mpsc::channel();
        let pause = client.config.retention / ROUNDS_PER_RETENTION;
        let mut rounds = Rounds { client, seen: VecDeque::new(), last_warning: None };
        let work = move || {
            rounds.run_one();
            while stop.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                rounds.run_one();
            }
        };
        match thread::Builder::new().name("etcd-compactor".into()).spawn(work) {
            Ok(_) => Ok(Some(Self { _stop_when_dropped: sender })),
            Err(error) => Err(StoreError::Unavailable(format!(
                "cannot start a thread to compact etcd: {error}"
            ))),
        }
    }
}

impl Rounds {
    fn run_one(&mut self) {
        const ADVICE: &str =
            "give etcd --auto-compaction-retention, or Ganger --etcd-compact=always";
        let warning = match self.compact_if_allowed() {
            Ok(Tenants::OnlyGanger) => None,
            Ok(Tenants::Others) => {
                Some(format!("etcd holds others' keys, so Ganger does not compact it; {ADVICE}"))
            }
            Ok(Tenants::Hidden) => Some(format!(
                "this user may not see whether etcd holds others' keys, so Ganger does not \
                 compact it; {ADVICE}"
            )),
            Err(error) => Some(format!("cannot compact etcd: {error}")),
        };
        if let Some(text) = &warning
            && warning != self.last_warning
        {
            tracing::warn!("{text}");
        }
        self.last_warning = warning;
    }

    fn compact_if_allowed(&mut self) -> Result<Tenants, EtcdError> {
        let tenants = match self.client.config.compaction {
            Compaction::Always => Tenants::OnlyGanger,
            _ => find_tenants(&self.client)?,
        };
        match tenants {
            Tenants::OnlyGanger => self.compact()?,
            // Keys that come and go are somebody's too, so a whole retention must pass with none.
            Tenants::Others | Tenants::Hidden => self.seen.clear(),
        }
        Ok(tenants)
    }

    fn compact(&mut self) -> Result<(), EtcdError> {
        let head = Range::key(self.client.layout.head.clone());
        let latest = self.client.range(&head, &mut Call::default())?.header.revision;
        self.seen.push_back((Instant::now(), latest));

        let retention = self.client.config.retention;
        let old = self.seen.partition_point(|(at, _)| at.elapsed() >= retention);
        let Some((_, revision)) = self.seen.drain(..old).next_back() else { return Ok(()) };
        tracing::debug!(revision = revision.0, "compacting etcd");
        let request = json!({ "revision": revision });
        match self.client.call::<IgnoredAny>("kv/compaction", &request, &mut Call::default()) {
            // Somebody has compacted that far already.
            Ok(_) | Err(EtcdError::Compacted) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// Goes through etcd's keys a store at a time, until it meets one that is in no store.
fn find_tenants(client: &Client) -> Result<Tenants, EtcdError> {
    // As the end of a range, etcd takes this for the end of all keys.
    const NUL: &[u8] = &[0];
    let mut from = NUL.to_vec();
    loop {
        let found = match client.range(&Range::probe((from, NUL.to_vec())), &mut Call::default()) {
            Err(EtcdError::Refused(why)) if why.contains("permission denied") => {
                return Ok(Tenants::Hidden);
            }
            found => found?,
        };
        let Some(next) = found.first() else { return Ok(Tenants::OnlyGanger) };
        let Some(store) = Layout::holding(&next.key.0) else { return Ok(Tenants::Others) };
        let head = client.range(&Range::key(store.head), &mut Call::default())?.first();
        if !head.is_some_and(|head| Head::is_one(&head.value.0)) {
            return Ok(Tenants::Others);
        }
        from = store.end;
    }
}
