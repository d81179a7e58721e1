//! Whose turn it is in one queue, during one pass. A user is ranked again only when their own
//! waiters change, so a turn does not look at every user.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use ganger_spec::Name;
use rustc_hash::FxHashMap;

use super::{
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
    by_user: FxHashMap<Name, usize>,
    ranked: BTreeMap<Place, usize>,
    unranked: Vec<usize>,
}

/// One user's waiters.
pub(super) struct Hand {
    pub user: Name,
    pub unread: Unread,
    /// How many stretches of the user's heads the pass has tested, in order to prune them.
    pub pruning_tests: usize,
    waiters: VecDeque<(Ticket, Arc<Request>)>,
    /// The furthest that the pass has come among them.
    passed: Option<Ticket>,
    ranking: Ranking,
}

/// Which of a user's heads are still to be read from the wait queue.
#[derive(Clone, Copy)]
pub(super) enum Unread {
    All,
    After(Ticket),
    None,
}

enum Ranking {
    Idle,
    Unranked,
    Ranked(Place),
}

impl Hand {
    pub fn add(&mut self, ticket: Ticket, request: Arc<Request>) {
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
    pub fn hand_mut(&mut self, user: &Name) -> &mut Hand {
        let at = *self.by_user.entry(user.clone()).or_insert_with(|| {
            self.hands.push(Hand {
                user: user.clone(),
                unread: Unread::None,
                pruning_tests: 0,
                waiters: VecDeque::new(),
                passed: None,
                ranking: Ranking::Idle,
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
            hand.ranking = Ranking::Idle;
            if let Some(&(first, _)) = hand.waiters.front() {
                let place = (first.urgency, first.priority, share, first);
                hand.ranking = Ranking::Ranked(place);
                self.ranked.insert(place, at);
            }
        }
    }

    #[cfg(test)]
    pub fn pruning_tests(&self) -> usize {
        self.hands.iter().map(|hand| hand.pruning_tests).sum()
    }

    pub fn first(&self) -> Option<&(Ticket, Arc<Request>)> {
        self.hands[*self.ranked.first_key_value()?.1].waiters.front()
    }

    /// Takes the first waiter, with its user.
    pub fn take_first(&mut self) -> Option<(Name, Ticket, Arc<Request>)> {
        let (_, at) = self.ranked.pop_first()?;
        self.hands[at].ranking = Ranking::Idle;
        let hand = self.unrank(at);
        let (ticket, request) = hand.waiters.pop_front()?;
        hand.passed = hand.passed.max(Some(ticket));
        Some((hand.user.clone(), ticket, request))
    }

    fn unrank(&mut self, at: usize) -> &mut Hand {
        let hand = &mut self.hands[at];
        match std::mem::replace(&mut hand.ranking, Ranking::Unranked) {
            Ranking::Unranked => {}
            Ranking::Idle => self.unranked.push(at),
            Ranking::Ranked(place) => {
                self.ranked.remove(&place);
                self.unranked.push(at);
            }
        }
        hand
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::{
        super::{request::Capacity, wait_queue::Purpose},
        *,
    };

    #[test]
    fn a_turn_asks_for_the_share_of_one_user() {
        const USERS: u64 = 100;
        let mut turns = Turns::default();
        let asked = Cell::new(0);
        for job in 0..2 * USERS {
            let user = Name::resembling(&format!("user-{}", job % USERS));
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
                .hand_mut(&user)
                .add(ticket, Arc::new(Request::new(vec![], vec![], Capacity::default())));
        }
        let order = std::iter::from_fn(|| {
            turns.rank(|hand| {
                asked.set(asked.get() + 1);
                u64::from(hand.user.as_str() == "user-0")
            });
            Some(turns.take_first()?.1.job.0)
        });
        let others = (0..2 * USERS).filter(|job| job % USERS != 0);
        assert_eq!(Vec::from_iter(order), Vec::from_iter(others.chain([0, USERS])));
        assert_eq!(asked.get(), 3 * USERS);
    }
}
