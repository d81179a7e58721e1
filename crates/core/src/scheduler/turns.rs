//! Whose turn it is in one queue, during one pass. A user is ranked again only when their own
//! waiters change, so a turn does not look at every user.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use ganger_spec::Name;

use super::{
    ask::Ask,
    line::{Ticket, Urgency},
};

type User = Option<Name>;
type Waiters = BTreeMap<Ticket, Arc<Ask>>;
/// That of a user's first waiter, with the user's standing. The lowest goes first.
type Place = (Urgency, Reverse<i32>, u64, Ticket);

#[derive(Default)]
pub(super) struct Turns {
    ranked: BTreeMap<Place, Waiters>,
    places: BTreeMap<User, Place>,
    unranked: BTreeMap<User, Waiters>,
}

impl Turns {
    pub fn add(&mut self, ticket: Ticket, ask: Arc<Ask>) {
        self.unrank(&ask.user).insert(ticket, ask);
    }

    /// Must come between a change and the next look.
    pub fn rank(&mut self, standing: impl Fn(&Name) -> u64) {
        while let Some((user, waiters)) = self.unranked.pop_first() {
            let Some((&first, _)) = waiters.first_key_value() else { continue };
            let place = (first.urgency, first.priority, user.as_ref().map_or(0, &standing), first);
            self.places.insert(user, place);
            self.ranked.insert(place, waiters);
        }
    }

    pub fn first(&self) -> Option<(&Ticket, &Arc<Ask>)> {
        self.ranked.values().next()?.first_key_value()
    }

    pub fn take_first(&mut self) -> Option<(Ticket, Arc<Ask>)> {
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

    use super::{super::line::Purpose, *};

    #[test]
    fn a_turn_asks_for_the_standing_of_one_user() {
        const USERS: u64 = 100;
        let (mut turns, asked) = (Turns::default(), Cell::new(0));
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
            turns.add(ticket, Arc::new(Ask { user, ..Ask::new(vec![], vec![], <_>::default()) }));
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
