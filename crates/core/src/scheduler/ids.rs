//! Numbers for the names of queues and users. A pass looks both up at every turn.

use ganger_spec::Name;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct QueueId(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct UserId(u32);

/// One user in one queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tenant {
    pub queue: QueueId,
    pub user: UserId,
}

/// The names that have a number. A name keeps its number for good, since what a user has used of a
/// queue outlasts both their jobs and the queue. Numbers differ after a restart, so no decision
/// may depend on their order.
#[derive(Debug, Clone, Default)]
pub(super) struct Ids {
    queues: IndexSet<Name, FxBuildHasher>,
    users: IndexSet<Name, FxBuildHasher>,
}

impl QueueId {
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

impl Ids {
    pub fn add_queue(&mut self, name: Name) -> QueueId {
        QueueId(self.queues.insert_full(name).0 as u32)
    }

    pub fn add_tenant(&mut self, queue: Name, user: Name) -> Tenant {
        Tenant { queue: self.add_queue(queue), user: UserId(self.users.insert_full(user).0 as u32) }
    }

    pub fn find_queue(&self, name: &Name) -> Option<QueueId> {
        Some(QueueId(self.queues.get_index_of(name)? as u32))
    }

    pub fn find_user(&self, name: &Name) -> Option<UserId> {
        Some(UserId(self.users.get_index_of(name)? as u32))
    }

    /// The names of the queue and of the user.
    pub fn names(&self, Tenant { queue, user }: Tenant) -> (Name, Name) {
        (self.queues[queue.at()].clone(), self.users[user.0 as usize].clone())
    }
}
