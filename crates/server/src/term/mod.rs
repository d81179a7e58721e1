//! What lasts for one term as leader, and is shared by the routes, the hooks and the operator.

mod job_list;
mod jobs;
mod measurements;
pub mod readers;

use std::sync::Arc;

use ganger_api::Error;
use ganger_engine::{Clock, InheritedIds, MayAct};
use ganger_services::service::Call;
use ganger_store::Read;
use tokio::sync::{Mutex, Semaphore, mpsc::UnboundedReceiver};

pub use self::jobs::no_such_run;
use self::readers::{Extent, Readers};
use crate::{
    access::Keyring, controller::ControllerHandle, metrics::Metered, server_state::ServerState,
    watchers::Watchers,
};

/// One term as leader, as async code sees it.
///
/// There are two ways to the jobs. `controller` reaches the live ones, and is the only way to
/// change anything. [`Self::read`] and [`Self::scan`] see all that is stored, and cost the
/// controller's thread nothing. A request may outlive its term, and its calls to `controller` then
/// fail.
pub struct Term {
    pub server: Arc<ServerState>,
    pub clock: Clock,
    /// Tells this store's work from that of another Ganger in the same cluster.
    pub installation: String,
    pub inherited: InheritedIds,
    pub may_act: MayAct,
    pub controller: ControllerHandle,
    pub watchers: Arc<Watchers>,
    pub keyring: Arc<Keyring>,
    pub readers: Readers,
    pub measurements: measurements::Measurements,
    /// Lets one backup run at a time.
    pub backup_permit: Semaphore,
    /// The calls to balancers that commits have ordered, until `hooks` makes them.
    pub balancer_calls: Mutex<UnboundedReceiver<Call>>,
}

/// One consistent state of the store.
pub type StoreView<'a> = Metered<&'a dyn Read>;

impl Term {
    /// Reads one consistent state of the store, beside the controller rather than through it.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self, &StoreView) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.read_as(Extent::Lookup, read).await
    }

    /// Like [`Self::read`], for what may have to go through much history.
    pub async fn scan<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self, &StoreView) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.read_as(Extent::Scan, read).await
    }

    async fn read_as<T: Send + 'static>(
        self: &Arc<Self>,
        extent: Extent,
        read: impl FnOnce(&Self, &StoreView) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let term = Arc::clone(self);
        let metered = move |store: &dyn Read| {
            read(&term, &Metered { store, counters: Arc::clone(&term.server.store_counters) })
        };
        self.readers.read(extent, metered).await
    }
}
