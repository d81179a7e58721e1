//! The connections that read the store beside the controller, and who may have one when.
//!
//! No user ever has more than a share of them, and scans never have more than a third. So however
//! much one user asks for, there is always a connection free for another, and for a look-up.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use ganger_api::Error;
use ganger_controller::unavailable;
use ganger_spec::Name;
use ganger_store::{Read, Snapshots};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::os::blocking;

type Reader = Box<dyn Snapshots + Send>;

/// Whose share a read counts against. `None` is the server's own.
pub type User = Option<Name>;

tokio::task_local! {
    static USER: User;
}

/// Counts all that `work` reads against the share of `user`.
pub fn on_behalf_of<F: Future>(user: User, work: F) -> impl Future<Output = F::Output> {
    USER.scope(user, work)
}

/// The user for whom the present tokio task works.
pub fn current_user() -> User {
    USER.try_with(User::clone).unwrap_or_default()
}

/// How much of the store a read may go through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Extent {
    /// One job, or one page of something.
    Lookup,
    /// Any amount of history, as a list with a filter may.
    Scan,
}

/// A pool of connections to the store, shared fairly among users.
pub struct Readers {
    idle: Arc<Mutex<Vec<Reader>>>,
    /// One permit for each reader.
    permits: Arc<Semaphore>,
    scans: Arc<Semaphore>,
    shares: Mutex<HashMap<(User, Extent), Arc<Semaphore>>>,
    lookups_per_user: usize,
}

impl From<Vec<Reader>> for Readers {
    fn from(readers: Vec<Reader>) -> Self {
        let third = readers.len().div_ceil(3);
        Self {
            permits: Arc::new(Semaphore::new(readers.len())),
            scans: Arc::new(Semaphore::new(third)),
            idle: Arc::new(Mutex::new(readers)),
            shares: Mutex::default(),
            lookups_per_user: third,
        }
    }
}

impl Readers {
    /// Runs `read` on one consistent state of the store, on another thread.
    pub async fn read<T: Send + 'static>(
        &self,
        extent: Extent,
        read: impl FnOnce(&dyn Read) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        // A user's reads queue for their own share first, where they are in nobody else's way.
        let mut permits = vec![wait_for(self.share(extent)).await];
        if extent == Extent::Scan {
            permits.push(wait_for(Arc::clone(&self.scans)).await);
        }
        permits.push(wait_for(Arc::clone(&self.permits)).await);
        let idle = Arc::clone(&self.idle);
        blocking(move || {
            let reader = lock(&idle).pop().expect("a reader for each permit");
            let result = reader.read(read);
            lock(&idle).push(reader);
            drop(permits);
            result.map_err(unavailable)?
        })
        .await
    }

    fn share(&self, extent: Extent) -> Arc<Semaphore> {
        let at_once = match extent {
            Extent::Lookup => self.lookups_per_user,
            Extent::Scan => 1,
        };
        let mut shares = lock(&self.shares);
        let share = shares.entry((current_user(), extent));
        Arc::clone(share.or_insert_with(|| Arc::new(Semaphore::new(at_once))))
    }
}

async fn wait_for(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("these semaphores are never closed")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use ganger_store::{MemoryStore, StoreError};

    use super::*;

    struct Empty;

    impl Snapshots for Empty {
        fn snapshot(&self, read: &mut dyn FnMut(&dyn Read)) -> Result<(), StoreError> {
            read(&MemoryStore::default());
            Ok(())
        }
    }

    fn user(name: &str) -> User {
        Some(Name::resembling(name))
    }

    /// Starts twenty reads, which last until what is returned is dropped.
    async fn flood(readers: &Arc<Readers>, name: &str, extent: Extent) -> Vec<mpsc::Sender<()>> {
        let mut releases = Vec::new();
        for _ in 0..20 {
            let (release, released) = mpsc::channel();
            let readers = Arc::clone(readers);
            let read = async move { readers.read(extent, move |_| Ok(released.recv())).await };
            tokio::spawn(on_behalf_of(user(name), read));
            releases.push(release);
        }
        // Every one of them then has a reader, or is in a queue for one.
        tokio::task::yield_now().await;
        releases
    }

    async fn assert_served(readers: &Readers, name: &str, extent: Extent) {
        let read = on_behalf_of(user(name), readers.read(extent, |_| Ok(())));
        let outcome = tokio::time::timeout(Duration::from_secs(60), read).await;
        assert!(matches!(outcome, Ok(Ok(()))), "{name}'s {extent:?} was held up");
    }

    fn six_readers() -> Arc<Readers> {
        Arc::new(Vec::from_iter((0..6).map(|_| Box::new(Empty) as Reader)).into())
    }

    #[tokio::test]
    async fn endless_reads_of_one_user_hold_up_no_other() {
        let readers = six_readers();
        let _scans = flood(&readers, "ann", Extent::Scan).await;
        let _lookups = flood(&readers, "ann", Extent::Lookup).await;
        assert_served(&readers, "bob", Extent::Lookup).await;
        assert_served(&readers, "bob", Extent::Scan).await;
    }

    #[tokio::test]
    async fn endless_scans_of_many_users_hold_up_no_lookup() {
        let readers = six_readers();
        let mut scans = Vec::new();
        for name in ["ann", "bob", "cy", "di", "ed", "flo", "gus"] {
            scans.push(flood(&readers, name, Extent::Scan).await);
        }
        assert_served(&readers, "ann", Extent::Lookup).await;
    }
}
