//! Whose turn it is in one queue, during one pass. A user is ranked again only when their own
//! waiters change, so a turn does not look at every user.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use ganger_spec::Name;

use super::{
    request::Request,
    wait_queue::{Ticket, Urgency},
};

type User = Option<Name>;
type Waiters = BTreeMap<Ticket, Arc<Request>>;
/// A user's place in the order of turns: that of their first waiter, with their share. The lowest
/// goes first.
type Place = (Urgency, Reverse<i32>, u64, Ticket);

/// The waiters of one queue that a pass has yet to look at, by user.
#[derive(Default)]
pub(super) struct Turns {
    ranked: BTreeMap<Place, Waiters>,
    places: BTreeMap<User, Place>,
    unranked: BTreeMap<User, Waiters>,
}

impl Turns {
    pub fn add(&mut self, ticket: Ticket, request: Arc<Request>) {
        self.unrank(&request.user).insert(ticket, request);
    }

    /// Ranks the users whose waiters have changed. It must come between a change and the next look.
    pub fn rank(&mut self, share_of: impl Fn(&Name) -> u64) {
        while let Some((user, waiters)) = self.unranked.pop_first() {
            let Some((&first, _)) = waiters.first_key_value() else { continue };
            let place = (first.urgency, first.priority, user.as_ref().map_or(0, &share_of), first);
            self.places.insert(user, place);
            self.ranked.insert(place, waiters);
        }
    }

    pub fn first(&self) -> Option<(&Ticket, &Arc<Request>)> {
        self.ranked.values().next()?.first_key_value()
    }

    pub fn take_first(&mut self) -> Option<(Ticket, Arc<Request>)> {
        let user = self.first()?.1.user.clone();
        self.unrank(&user).pop_first()
    }

    fn unrank(&mut self, user: &User) -> &mut Waiters {
        self.unranked.entry(user.clone()).or_insert_with(|| {
            let place = self.places.remove(user);
            place.and_then(|place| self.ranked.remove(&place)).unwrap_or_default()
        })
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
            let user = Some(Name::resembling(&format!("user-{}", job % USERS)));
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
            turns.add(
                ticket,
                Arc::new(Request { user, ..Request::new(vec![], vec![], Capacity::default()) }),
            );
        }
        let order = std::iter::from_fn(|| {
            turns.rank(|user| {
                asked.set(asked.get() + 1);
                u64::from(user.as_str() == "user-0")
            });
            Some(turns.take_first()?.0.job.0)
        });
        let others = (0..2 * USERS).filter(|job| job % USERS != 0);
        assert_eq!(Vec::from_iter(order), Vec::from_iter(others.chain([0, USERS])));
        assert_eq!(asked.get(), 2 * USERS);
    }
}
