//! Following whoever leads the controllers of an etcd store, and campaigning when nobody does.

use std::{
    cell::Cell,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use ganger_controller::schema;
use ganger_store::{Election, Etcd, EtcdConfig, EtcdReader, Leadership, Snapshots, StoreError};

use super::{
    candidate::Candidate,
    lead::{OpenStore, lead_one_term},
    state::{LeaderState, Shared},
};

/// How often a follower looks who leads.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The pause after a failure, which leaves the others the time to win.
const FAILURE_BACKOFF: Duration = Duration::from_secs(1);
/// A lease that has not run out after so many of its lifetimes is being renewed.
const LEASES_WAITED: u32 = 4;
/// Each read waits for the network, so there are more than on SQLite.
const ETCD_READERS: usize = 16;

/// Why a controller could neither lead nor follow.
enum ElectionError {
    /// The failure ends the server only at its start, when the options may be wrong.
    Transient(anyhow::Error),
    Fatal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for ElectionError {
    fn from(error: E) -> Self {
        Self::Transient(error.into())
    }
}

/// This controller's part in the elections of one store.
struct Participant<'a> {
    shared: &'a Arc<Shared>,
    config: &'a EtcdConfig,
    election: Election,
    own: Candidate,
    /// The controller has led or followed at least once.
    has_joined: bool,
    /// Since when the leader has seemed to be this controller's former self.
    own_lease_seen_since: Option<Instant>,
}

/// Leads or follows until the server stops.
pub(super) fn take_part(shared: &Arc<Shared>, config: &EtcdConfig) -> anyhow::Result<()> {
    let own = Candidate::of(&shared.server);
    let election = Election::new(config, serde_json::to_string(&own)?)?;
    let mut participant = Participant {
        shared,
        config,
        election,
        own,
        has_joined: false,
        own_lease_seen_since: None,
    };
    let mut last_message = String::new();
    while !shared.is_stopping() {
        match participant.lead_or_follow() {
            Ok(()) => last_message.clear(),
            Err(ElectionError::Transient(error)) if participant.has_joined => {
                let message = format!("{error:#}");
                if message != last_message {
                    tracing::warn!("cannot lead or follow: {message}");
                } else {
                    tracing::debug!("still cannot lead or follow: {message}");
                }
                shared.set_no_leader(&message);
                last_message = message;
                thread::sleep(FAILURE_BACKOFF);
            }
            Err(ElectionError::Transient(error) | ElectionError::Fatal(error)) => {
                return Err(error);
            }
        }
    }
    Ok(())
}

impl Participant<'_> {
    fn lead_or_follow(&mut self) -> Result<(), ElectionError> {
        if let Some(leader) = self.election.leader()? {
            self.follow(&leader)?;
            thread::sleep(POLL_INTERVAL);
            return Ok(());
        }
        self.own_lease_seen_since = None;
        self.shared.set_no_leader("an election is under way");
        match campaign_once(&self.election)? {
            Some(leadership) => self.lead(leadership),
            None => Ok(()),
        }
    }

    fn follow(&mut self, leader: &str) -> Result<(), ElectionError> {
        let Ok(leader) = serde_json::from_str::<Candidate>(leader) else {
            self.shared.set_no_leader("a restore has the store");
            return Ok(());
        };
        if self.own.replaces(&leader) {
            let waited = self.own_lease_seen_since.get_or_insert_with(Instant::now).elapsed();
            if waited > self.config.lease_ttl.saturating_mul(LEASES_WAITED) {
                return Err(anyhow!("another controller leads, also as {}", leader.label()).into());
            }
            self.shared.set_no_leader("this controller's last lease has yet to run out");
            return Ok(());
        }
        self.own_lease_seen_since = None;
        if leader.is_local || self.own.is_local {
            return Err(ElectionError::Fatal(anyhow!(
                "the controller at {} leads {}, and with the local engine there is no standby: \
                 another controller could not adopt its processes",
                leader.label(),
                self.config
            )));
        }
        let is_known = match &*self.shared.state.borrow() {
            LeaderState::Following(known) => **known == leader,
            LeaderState::NoLeader(_) | LeaderState::Leading { .. } => false,
        };
        if !is_known {
            tracing::info!("following {}", leader.label());
            self.shared.state.send_replace(LeaderState::Following(leader.into()));
            self.has_joined = true;
        }
        Ok(())
    }

    fn lead(&mut self, leadership: Leadership) -> Result<(), ElectionError> {
        EtcdReader::new(self.config)?.snapshot(|store| schema::refuse_newer(store))??;
        let store = Etcd::open(self.config, &leadership)?;
        let reader = |_| Box::new(store.reader()) as Box<dyn Snapshots + Send>;
        let readers = (0..ETCD_READERS).map(reader).collect();
        tracing::info!("leading {}", self.config);
        let leadership = Some(Arc::new(leadership));
        lead_one_term(self.shared, OpenStore { store: Box::new(store), readers, leadership })?;
        self.has_joined = true;
        tracing::info!("no longer leading");
        Ok(())
    }
}

/// Tries once to become the leader. Returns `None` if another has won.
pub fn campaign_once(election: &Election) -> Result<Option<Leadership>, StoreError> {
    let _span = tracing::debug_span!("election").entered();
    let began = Instant::now();
    let has_tried = Cell::new(false);
    let leadership = election.campaign(|| has_tried.replace(true))?;
    tracing::debug!(won = leadership.is_some(), duration = ?began.elapsed(), "campaigned");
    Ok(leadership)
}
