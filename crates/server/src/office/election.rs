//! Following whoever leads the controllers of an etcd store, and standing when nobody does.

use std::{
    cell::Cell,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use ganger_client::net::Address;
use ganger_controller::schema;
use ganger_store::{Election, Etcd, EtcdConfig, EtcdReader, Leadership, Snapshots};
use serde::{Deserialize, Serialize};

use super::{
    Desk, Seat,
    term::{self, Opened},
};
use crate::host::Host;

const POLL: Duration = Duration::from_millis(100);
/// After a failure. It leaves the others the time to win.
const PAUSE: Duration = Duration::from_secs(1);
/// A lease that has not run out after so many of its lifetimes is being renewed.
const LEASES_WAITED: u32 = 4;
/// Each read waits for the network, so there are more than on SQLite.
const READERS: usize = 16;

/// What a leader tells its followers, as the value of etcd's leader key. That is in no backup.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub place: String,
    pub address: Option<Address>,
    pub secret: String,
    is_local: bool,
}

impl Candidate {
    fn of(host: &Host) -> Self {
        Self {
            place: host.place(),
            address: host.advertised.clone(),
            secret: host.peer_secret.clone(),
            is_local: host.engine.runs_tasks_here(),
        }
    }

    /// Whether `other` held the state folder or the port that this one holds, and so has gone.
    fn succeeds(&self, other: &Self) -> bool {
        match self.is_local || other.is_local || self.address.is_none() {
            true => self.place == other.place,
            false => self.address == other.address,
        }
    }

    pub fn label(&self) -> String {
        self.address.as_ref().map_or_else(|| self.place.clone(), Address::to_string)
    }
}

enum Setback {
    /// It ends the server only at its start, when the options may be wrong.
    Passing(anyhow::Error),
    Fatal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Passing(error.into())
    }
}

struct Member<'a> {
    desk: &'a Arc<Desk>,
    config: &'a EtcdConfig,
    election: Election,
    own: Candidate,
    /// It has led or followed.
    has_joined: bool,
    /// Since when the leader has seemed to be this controller's former self.
    haunted_since: Option<Instant>,
}

pub fn take_part(desk: &Arc<Desk>, config: &EtcdConfig) -> anyhow::Result<()> {
    let own = Candidate::of(&desk.host);
    let election = Election::new(config, serde_json::to_string(&own)?)?;
    let mut member = Member { desk, config, election, own, has_joined: false, haunted_since: None };
    let mut last_complaint = String::new();
    while !desk.is_closing() {
        match member.take_turn() {
            Ok(()) => last_complaint.clear(),
            Err(Setback::Passing(error)) if member.has_joined => {
                let complaint = format!("{error:#}");
                if complaint != last_complaint {
                    tracing::warn!("cannot lead or follow: {complaint}");
                }
                desk.vacate(&complaint);
                last_complaint = complaint;
                thread::sleep(PAUSE);
            }
            Err(Setback::Passing(error) | Setback::Fatal(error)) => return Err(error),
        }
    }
    Ok(())
}

impl Member<'_> {
    fn take_turn(&mut self) -> Result<(), Setback> {
        if let Some(leader) = self.election.leader()? {
            self.follow(&leader)?;
            thread::sleep(POLL);
            return Ok(());
        }
        self.haunted_since = None;
        self.desk.vacate("an election is under way");
        let has_stood = Cell::new(false);
        match self.election.campaign(|| has_stood.replace(true))? {
            Some(leadership) => self.lead(leadership),
            None => Ok(()),
        }
    }

    fn follow(&mut self, leader: &str) -> Result<(), Setback> {
        let Ok(leader) = serde_json::from_str::<Candidate>(leader) else {
            self.desk.vacate("a restore has the store");
            return Ok(());
        };
        if self.own.succeeds(&leader) {
            let waited = self.haunted_since.get_or_insert_with(Instant::now).elapsed();
            if waited > self.config.lease_ttl.saturating_mul(LEASES_WAITED) {
                return Err(anyhow!("another controller leads, also as {}", leader.label()).into());
            }
            self.desk.vacate("this controller's last lease has yet to run out");
            return Ok(());
        }
        self.haunted_since = None;
        if leader.is_local || self.own.is_local {
            return Err(Setback::Fatal(anyhow!(
                "the controller at {} leads {}, and with the local engine there is no standby: \
                 another controller could not adopt its processes",
                leader.label(),
                self.config
            )));
        }
        let is_known = matches!(&*self.desk.seat.borrow(), Seat::Following(it) if **it == leader);
        if !is_known {
            tracing::info!("following {}", leader.label());
            self.desk.seat.send_replace(Seat::Following(leader.into()));
            self.has_joined = true;
        }
        Ok(())
    }

    fn lead(&mut self, leadership: Leadership) -> Result<(), Setback> {
        EtcdReader::new(self.config)?.snapshot(|store| schema::refuse_newer(store))??;
        let store = Etcd::open(self.config, &leadership)?;
        let reader = |_| Box::new(store.reader()) as Box<dyn Snapshots + Send>;
        let readers = (0..READERS).map(reader).collect();
        tracing::info!("leading {}", self.config);
        let leadership = Some(Arc::new(leadership));
        term::serve(self.desk, Opened { store: Box::new(store), readers, leadership })?;
        self.has_joined = true;
        tracing::info!("no longer leading");
        Ok(())
    }
}
