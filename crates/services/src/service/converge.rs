//! Brings each index to the one instance that is wanted there: first the new, then the old goes.

use std::collections::BTreeMap;

use ganger_core::{Cause, Core, Origin, Submission, Time};
use ganger_spec::Span;

use super::{Condition, Instance, Listing, Service, operation::ALL};
use crate::{Brake, Kind, Reconciliation};

/// How long a replacement may lack room before its old instance makes some.
const ROOM_PATIENCE: Span = Span::secs(1);

/// The instances of one index that are not retiring, by position in the record.
#[derive(Default)]
struct Seat {
    /// The best of those that are as they should be.
    keeper: Option<usize>,
    others: Vec<usize>,
    is_empty: bool,
}

fn lacks_room(core: &Core, now: Time, instance: &Instance) -> bool {
    let cause = core.job(instance.job).and_then(|job| core.why_job(job, now));
    use Cause::{AwaitsCeiling, AwaitsPlacement, AwaitsRoom, AwaitsTurn};
    matches!(
        cause,
        Some(AwaitsRoom { .. } | AwaitsPlacement | AwaitsCeiling { .. } | AwaitsTurn(_))
    )
}

/// The freeze that would keep a new instance from starting.
fn freeze<'a>(core: &'a Core, wanted: &super::Definition) -> Option<&'a ganger_core::Freeze> {
    core.freeze().filter(|freeze| wanted.submission.spec.priority.unwrap_or(0) < freeze.below)
}

impl Service {
    pub(super) fn by_index(&self) -> BTreeMap<u32, Vec<usize>> {
        let mut by_index: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, instance) in self.record.instances.iter().enumerate() {
            by_index.entry(instance.index).or_default().push(at);
        }
        by_index
    }

    fn may_overlap(&self, instance: &Instance) -> bool {
        self.definitions[&instance.revision].deploy.overlap != Some(false)
    }

    fn seat(&self, all: &[usize], conditions: &[Condition]) -> Seat {
        let instances = &self.record.instances;
        let mut others: Vec<_> =
            all.iter().copied().filter(|at| !instances[*at].is_retiring).collect();
        let is_fit = |at: &usize| {
            let is_draining = conditions[*at].sighting.as_ref().is_some_and(|it| it.is_draining);
            // One that cannot overlap gains nothing by leaving before the drain's deadline.
            !(self.is_outdated(&instances[*at])
                || (is_draining && self.may_overlap(&instances[*at])))
        };
        let merit = |at: &usize| {
            let is_active = self.shape(instances[*at].revision) == self.shape(self.record.active);
            (conditions[*at].can_be_relied_on(), conditions[*at].serves, is_active, *at)
        };
        let keeper = others.iter().copied().filter(is_fit).max_by_key(merit);
        others.retain(|at| Some(*at) != keeper);
        Seat { keeper, others, is_empty: all.iter().all(|at| conditions[*at].has_ended) }
    }

    /// Says whether an instance was retired, which may call for more.
    pub(super) fn converge(&mut self, pass: &mut Reconciliation, brake: &mut Brake) -> bool {
        let condition = |instance| self.condition(pass.core, pass.now, instance);
        let conditions: Vec<_> = self.record.instances.iter().map(condition).collect();
        let (by_index, replicas) = (self.by_index(), self.replicas());
        let seat = |index| self.seat(by_index.get(&index).map_or(&[], Vec::as_slice), &conditions);
        let seats: Vec<_> = (0..replicas).map(seat).collect();
        let is_replaced =
            |seat: &Seat| seat.keeper.is_some_and(|at| conditions[at].can_be_relied_on());

        let mut leaving: Vec<_> =
            by_index.range(replicas..).flat_map(|(_, all)| all.clone()).collect();
        let cramped = self.cramped(pass, &seats);
        let is_at_once = self.moving().is_some_and(|it| it.reached == ALL) && cramped.is_none();
        let waits_for_all = is_at_once
            && (0..).zip(&seats).any(|(index, seat)| self.is_reached(index) && !is_replaced(seat));
        for (index, seat) in (0..).zip(&seats) {
            let wanted = &self.definitions[&self.revision_for(index)];
            let may_overlap = wanted.deploy.overlap != Some(false);
            let may_go = |at: &&usize| {
                let must_make_way =
                    seat.keeper.is_none() && !may_overlap && freeze(pass.core, wanted).is_none();
                !conditions[**at].serves || must_make_way || (is_replaced(seat) && !waits_for_all)
            };
            leaving.extend(seat.others.iter().filter(may_go));
            if seat.keeper.is_none()
                && (may_overlap || seat.is_empty)
                && self.may_launch(pass, brake, index)
            {
                self.launch(pass, index);
            }
        }
        // One at a time: not while another is on its way out, or another index has none that serves.
        let serves =
            |seat: &Seat| seat.keeper.iter().chain(&seat.others).any(|at| conditions[*at].serves);
        let is_calm = leaving.is_empty()
            && !self.record.instances.iter().any(|it| it.is_retiring)
            && seats.iter().all(|seat| {
                let is_extra = |at: usize| {
                    conditions[at].sighting.is_none() && !self.record.instances[at].was_given_room
                };
                serves(seat) || seat.keeper.is_none_or(is_extra)
            });
        if let Some(old) = cramped.filter(|_| is_calm) {
            let index = self.record.instances[old].index;
            let new = seats[index as usize].keeper.into_iter();
            new.for_each(|at| self.record.instances[at].was_given_room = true);
            pass.note(
                Kind::NoRoom,
                format!("there is no room for an extra instance; {index} is replaced in place"),
            );
            leaving.push(old);
        }
        let retire =
            |at: &&usize| !std::mem::replace(&mut self.record.instances[**at].is_retiring, true);
        leaving.iter().filter(retire).count() > 0
    }

    /// An outdated instance that may make room for its replacement.
    fn cramped(&self, pass: &mut Reconciliation, seats: &[Seat]) -> Option<usize> {
        let instances = &self.record.instances;
        seats.iter().find_map(|seat| {
            let (new, old) = (&instances[seat.keeper?], *seat.others.first()?);
            let is_allowed = self.definitions[&new.revision].deploy.in_place
                && self.is_outdated(&instances[old]);
            let is_cramped = is_allowed && lacks_room(pass.core, pass.now, new);
            (is_cramped && pass.has_come(new.launched + ROOM_PATIENCE)).then_some(old)
        })
    }

    fn launch(&mut self, pass: &mut Reconciliation, index: u32) {
        let revision = self.revision_for(index);
        let (service, replicas) = (self.record.identity.id, self.replicas_of(revision));
        let origin = Some(Origin::Instance { service, index, replicas, revision });
        let submission = Submission { origin, ..self.definitions[&revision].submission.clone() };
        let job = pass.submit(&self.record.identity, submission, None, Vec::new());
        self.record.instances.push(Instance {
            job,
            index,
            revision,
            launched: pass.now,
            ready_since: None,
            listing: Listing::Out,
            is_retiring: false,
            was_given_room: false,
        });
    }

    /// Why the index is not as it should be: a code, and words.
    pub fn why_waiting(
        &self,
        core: &Core,
        now: Time,
        index: u32,
    ) -> Option<(&'static str, String)> {
        let all = || self.record.instances.iter().filter(|it| it.index == index);
        let Some(new) = all().rfind(|it| !it.is_retiring && !self.is_outdated(it)) else {
            let freeze = freeze(core, &self.definitions[&self.revision_for(index)]);
            return Some(match (self.trouble(index), freeze.cloned().map(Cause::Frozen)) {
                (Some(trouble), _) => ("backoff", trouble.describe(now)),
                (_, Some(cause)) => (cause.code(), format!("instance {index}: {cause}")),
                _ => ("stopping", format!("instance {index} waits for the old one to stop")),
            });
        };
        let condition = self.condition(core, now, new);
        let has_old = all().any(|it| !it.is_retiring && self.is_outdated(it));
        Some(match core.job(new.job).and_then(|job| core.why_job(job, now)) {
            Some(cause) if has_old && lacks_room(core, now, new) => {
                let is_allowed = self.definitions[&new.revision].deploy.in_place;
                let hint = if is_allowed {
                    ""
                } else {
                    "; `deploy: {in_place: true}` would stop the old one first"
                };
                ("no_room", format!("there is no room for an extra instance ({cause}){hint}"))
            }
            Some(cause) => (cause.code(), format!("instance {index}: {cause}")),
            None if !condition.is_sound => ("not_ready", format!("instance {index} is not ready")),
            None if !condition.serves => ("balancer", self.line.describe(index)),
            None if all().any(|it| it.is_retiring) => {
                ("stopping", format!("the old instance {index} is stopping"))
            }
            None => return None,
        })
    }
}
