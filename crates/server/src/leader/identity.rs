//! Which store this is, and for which installation it acts.

use ganger_controller::{InstallationId, Succession};
use ganger_engine::{Engine, InheritedIds, Predecessor};
use ganger_store::{Store, StoreError};

use crate::os::random;

/// A store is an installation of its own, unless it has taken over from one that was lost.
pub struct Identity {
    pub store: InstallationId,
    pub installation: InstallationId,
    pub inherited: InheritedIds,
}

impl Identity {
    /// For an empty store this blocks until the engine knows whose work it goes on with.
    pub fn settle(store: &mut impl Store, engine: &dyn Engine) -> anyhow::Result<Self> {
        if !engine.runs_tasks_here() {
            Succession::open_if_new(store)?;
        }
        let fresh = InstallationId(u64::from_ne_bytes(random()?));
        let own = match InstallationId::of(store, fresh) {
            // The local engine has no use for it, and must start on a full disk.
            Err(StoreError::Full(_)) if engine.runs_tasks_here() => fresh,
            stored => stored?,
        };
        if Succession::load(store)? == Some(Succession::Open)
            && let Some(Predecessor { installation, ids }) = engine.succeed(&own.to_string())?
        {
            let installation = InstallationId(u64::from_str_radix(&installation, 16)?);
            let InheritedIds { last_job, last_attempt } = ids;
            Succession::Of { installation, last_job, last_attempt }.save(store)?;
        }
        Ok(match Succession::load(store)? {
            Some(Succession::Of { installation, last_job, last_attempt }) => Self {
                store: own,
                installation,
                inherited: InheritedIds { last_job, last_attempt },
            },
            _ => Self { store: own, installation: own, inherited: InheritedIds::default() },
        })
    }
}
