//! A store whose commits can be made to fail.

use std::{cell::RefCell, rc::Rc};

use ganger_store::{Batch, Entry, MemoryStore, Order, Read, Revision, Store, StoreError};

/// A way in which a commit goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommitFault {
    Fails,
    /// The batch is stored, and the caller is told that it failed.
    ReplyLost,
}

impl CommitFault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fails => "commit failed",
            Self::ReplyLost => "commit's reply lost",
        }
    }

    /// The first fault for whose name `strikes` says yes.
    pub fn roll(mut strikes: impl FnMut(&'static str) -> bool) -> Option<Self> {
        [Self::Fails, Self::ReplyLost].into_iter().find(|fault| strikes(fault.name()))
    }
}

/// A store in memory. Clones share one disk, which is how it outlives a controller.
#[derive(Clone, Default)]
pub struct FakeStore {
    disk: Rc<RefCell<MemoryStore>>,
    pub next_fault: Option<CommitFault>,
}

impl Read for FakeStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.disk.borrow().get(key)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        self.disk.borrow().scan(from, to, order, limit)
    }
}

impl Store for FakeStore {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.disk.borrow().revision()
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        match self.next_fault.take() {
            None => self.disk.borrow_mut().commit(batch),
            Some(CommitFault::Fails) => Err(StoreError::Full("injected".into())),
            Some(CommitFault::ReplyLost) => {
                self.disk.borrow_mut().commit(batch)?;
                Err(StoreError::Unavailable("injected".into()))
            }
        }
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
}
