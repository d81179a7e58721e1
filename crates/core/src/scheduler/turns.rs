//! Whose turn it is in one queue, during one pass. A user is ranked again only when their own
//! waiters change, so a turn does not look at every user.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque, binary_heap::PeekMut},
    sync::Arc,
};

use rustc_hash::FxHashMap;

use super::{
    ids::UserId,
    request::Request,
    wait_queue::{Ticket, Urgency},
};

/// A user's place in the order of turns: that of their first waiter, with their share. The lowest
/// goes first.
type Place = (Urgency, Reverse<i32>, u64, Ticket);

/// The waiters of one queue that a pass has yet to look at, by user.
#[derive(Default)]
pub(super) struct Turns {
    hands: Vec<Hand>,
    /// These three hold positions in `hands`.
    by_user: FxHashMap<UserId, usize>,
    /// An entry is outdated once its hand has changed, and is dropped when it comes to the top.
    ranked: BinaryHeap<Reverse<Ranked>>,
    unranked: Vec<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ranked {
    place: Place,
    hand: usize,
    version: u32,
}

/// One user's waiters.
pub(super) struct Hand {
    pub user: UserId,
    pub unread: Unread,
    /// How many stretches of the user's heads the pass has tested, in order to prune them.
    pub pruning_tests: usize,
    waiters: VecDeque<(Ticket, Arc<Request>)>,
    /// The furthest that the pass has come among them.
    passed: Option<Ticket>,
    /// Counts the times that it has been ranked.
    version: u32,
    is_ranked: bool,
}

/// Which of a user's heads are still to be read from the wait queue.
#[derive(Clone, Copy)]
pub(super) enum Unread {
    All,
    After(Ticket),
    None,
}

impl Hand {
    pub fn add(&mut self, ticket: Ticket, request: Arc<Request>) {
        // Heads are read in order.
        if self.waiters.back().is_none_or(|(last, _)| *last < ticket) {
            return self.waiters.push_back((ticket, request));
        }
        match self.waiters.binary_search_by(|(other, _)| other.cmp(&ticket)) {
            Ok(at) => self.waiters[at].1 = request,
            Err(at) => self.waiters.insert(at, (ticket, request)),
        }
    }

    /// Has the heads read again that the pass has yet to come to.
    pub fn read_again(&mut self) {
        self.unread = self.passed.map_or(Unread::All, Unread::After);
    }

    /// Whether a head that has not been read could come before all that are in hand.
    pub fn must_read(&self) -> bool {
        match self.unread {
            Unread::All => true,
            Unread::After(last) => self.waiters.front().is_none_or(|(first, _)| *first > last),
            Unread::None => false,
        }
    }
}

impl Turns {
    /// Gives a user's waiters for a change.
    pub fn hand_mut(&mut self, user: UserId) -> &mut Hand {
        let at = *self.by_user.entry(user).or_insert_with(|| {
            self.hands.push(Hand {
                user,
                unread: Unread::None,
                pruning_tests: 0,
                waiters: VecDeque::with_capacity(8),
                passed: None,
                version: 0,
                is_ranked: true,
            });
            self.hands.len() - 1
        });
        self.unrank(at)
    }

    /// Ranks the users whose waiters have changed. It must come between a change and the next look.
    /// `prepare` reads what the hand lacks, and returns its user's share.
    pub fn rank(&mut self, mut prepare: impl FnMut(&mut Hand) -> u64) {
        for at in self.unranked.drain(..) {
            let hand = &mut self.hands[at];
            let share = prepare(hand);
            hand.version += 1;
            hand.is_ranked = true;
            let Some(&(first, _)) = hand.waiters.front() else { continue };
            let place = (first.urgency, first.priority, share, first);
            let ranked = Reverse(Ranked { place, hand: at, version: hand.version });
            // The user who has just had a turn is still on top, and mostly stays there.
            if let Some(mut top) = self.ranked.peek_mut()
                && top.0.hand == at
            {
                *top = ranked;
                continue;
            }
            self.ranked.push(ranked);
        }
        while let Some(top) = self.ranked.peek_mut()
            && top.0.version != self.hands[top.0.hand].version
        {
            PeekMut::pop(top);
        }
    }

    #[cfg(test)]
    pub fn pruning_tests(&self) -> usize {
        self.hands.iter().map(|hand| hand.pruning_tests).sum()
    }

    pub fn first(&self) -> Option<&(Ticket, Arc<Request>)> {
        self.hands[self.ranked.peek()?.0.hand].waiters.front()
    }

    /// Takes the first waiter, with its user.
    pub fn take_first(&mut self) -> Option<(UserId, Ticket, Arc<Request>)> {
        let hand = self.unrank(self.ranked.peek()?.0.hand);
        let (ticket, request) = hand.waiters.pop_front()?;
        hand.passed = hand.passed.max(Some(ticket));
        Some((hand.user, ticket, request))
    }

    fn unrank(&mut self, at: usize) -> &mut Hand {
        let hand = &mut self.hands[at];
        if std::mem::replace(&mut hand.is_ranked, false) {
            self.unranked.push(at);
        }
        hand
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use ganger_spec::Name;

    use super::{
        super::{ids::Ids, request::Capacity, wait_queue::Purpose},
        *,
    };

    #[test]
    fn a_turn_asks_for_the_share_of_one_user() {
        const USERS: u64 = 100;
        let mut turns = Turns::default();
        let asked = Cell::new(0);
        let mut ids = Ids::default();
        for job in 0..2 * USERS {
            let name = Name::resembling(&format!("user-{}", job % USERS));
            let user = ids.add_tenant(Name::default(), name).user;
            let ticket = Ticket {
                urgency: Urgency::Ordinary,
                priority: Reverse(0),
                share: 0,
                due: Default::default(),
                job: ganger_spec::JobId(job),
                path: Default::default(),
                task: ganger_spec::TaskIx(0),
                purpose: Purpose::Replica,
            };
            turns
                .hand_mut(user)
                .add(ticket, Arc::new(Request::new(vec![], vec![], Capacity::default())));
        }
        let order = std::iter::from_fn(|| {
            turns.rank(|hand| {
                asked.set(asked.get() + 1);
                u64::from(Some(hand.user) == ids.find_user(&Name::resembling("user-0")))
            });
            Some(turns.take_first()?.1.job.0)
        });
        let others = (0..2 * USERS).filter(|job| job % USERS != 0);
        assert_eq!(Vec::from_iter(order), Vec::from_iter(others.chain([0, USERS])));
        assert_eq!(asked.get(), 3 * USERS);
    }
}
