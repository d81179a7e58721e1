//! Brings each index to the one instance that is wanted there. The new instance starts first, and
//! the old one is retired once the new one serves.

use std::collections::BTreeMap;

use ganger_core::{Cause, Core, Freeze, Origin, Submission, Time};
use ganger_spec::Span;

use super::{
    Definition, Instance, InstanceStatus, Registration, ReplacementLimiter, Service,
    operation::ALL_INDEXES,
};
use crate::{parent::EventKind, reconciliation::Reconciliation};

/// How long a replacement may lack room before its predecessor is stopped to make some.
const IN_PLACE_DELAY: Span = Span::secs(1);

/// The instances at one index that are not retiring, as positions in the service's record.
struct Occupants {
    /// The instance to keep: the best of those that are up to date.
    current: Option<usize>,
    others: Vec<usize>,
    /// Whether every instance of the index has ended, including those that are retiring.
    have_all_ended: bool,
}

impl Occupants {
    fn is_replaced(&self, statuses: &[InstanceStatus]) -> bool {
        self.current.is_some_and(|position| statuses[position].can_be_relied_on())
    }

    fn any_serves(&self, statuses: &[InstanceStatus]) -> bool {
        self.current.iter().chain(&self.others).any(|position| statuses[*position].serves)
    }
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
fn freeze<'a>(core: &'a Core, wanted: &Definition) -> Option<&'a Freeze> {
    core.freeze().filter(|freeze| wanted.submission.spec.priority.unwrap_or(0) < freeze.below)
}

impl Service {
    /// The positions in the record of each index's instances.
    pub(super) fn by_index(&self) -> BTreeMap<u32, Vec<usize>> {
        let mut by_index: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, instance) in self.record.instances.iter().enumerate() {
            by_index.entry(instance.index).or_default().push(position);
        }
        by_index
    }

    fn may_overlap(&self, instance: &Instance) -> bool {
        self.definitions[&instance.revision].deploy.overlap != Some(false)
    }

    fn occupants(&self, positions: &[usize], statuses: &[InstanceStatus]) -> Occupants {
        let instances = &self.record.instances;
        let mut others = positions.to_vec();
        others.retain(|position| !instances[*position].is_retiring);
        let is_up_to_date = |position: &usize| {
            let instance = &instances[*position];
            let is_draining =
                statuses[*position].attempt.as_ref().is_some_and(|attempt| attempt.is_draining);
            // An instance that cannot overlap gains nothing by leaving before the drain's deadline.
            let should_move = is_draining && self.may_overlap(instance);
            !self.is_outdated(instance) && !should_move
        };
        let preference = |position: &usize| {
            let status = &statuses[*position];
            let is_active =
                self.shape(instances[*position].revision) == self.shape(self.record.active);
            (status.can_be_relied_on(), status.serves, is_active, *position)
        };
        let current = others.iter().copied().filter(is_up_to_date).max_by_key(preference);
        others.retain(|position| Some(*position) != current);
        let have_all_ended = positions.iter().all(|position| statuses[*position].has_ended);
        Occupants { current, others, have_all_ended }
    }

    /// Launches the instances that are missing, and retires those that are no longer needed.
    /// Returns whether any was retired, which may make further moves possible.
    pub(super) fn converge(
        &mut self,
        cx: &mut Reconciliation,
        limiter: &mut ReplacementLimiter,
    ) -> bool {
        let status = |instance| self.status(cx.core, cx.now, instance);
        let statuses: Vec<_> = self.record.instances.iter().map(status).collect();
        let by_index = self.by_index();
        let replicas = self.replicas();
        let indexes: Vec<_> = (0..replicas)
            .map(|index| self.occupants(by_index.get(&index).map_or(&[], Vec::as_slice), &statuses))
            .collect();

        let in_the_way = self.find_in_the_way(cx, &indexes);
        let is_all_at_once = in_the_way.is_none()
            && self.undecided().is_some_and(|operation| operation.reached == ALL_INDEXES);
        let waits_for_all = is_all_at_once
            && (0..).zip(&indexes).any(|(index, occupants)| {
                self.is_reached(index) && !occupants.is_replaced(&statuses)
            });

        let mut leaving: Vec<_> =
            by_index.range(replicas..).flat_map(|(_, surplus)| surplus).copied().collect();
        for (index, occupants) in (0..).zip(&indexes) {
            let wanted = &self.definitions[&self.revision_for(index)];
            let may_overlap = wanted.deploy.overlap != Some(false);
            let is_missing = occupants.current.is_none();
            let must_make_way = is_missing && !may_overlap && freeze(cx.core, wanted).is_none();
            let is_replaced = occupants.is_replaced(&statuses) && !waits_for_all;
            for &position in &occupants.others {
                if must_make_way || is_replaced || !statuses[position].serves {
                    leaving.push(position);
                }
            }
            if is_missing
                && (may_overlap || occupants.have_all_ended)
                && self.may_launch(cx, limiter, index)
            {
                self.launch(cx, index);
            }
        }

        if let Some(old) = in_the_way
            && leaving.is_empty()
            && self.may_replace_in_place(&indexes, &statuses)
        {
            let index = self.record.instances[old].index;
            if let Some(new) = indexes[index as usize].current {
                self.record.instances[new].was_given_room = true;
            }
            cx.record_event(
                EventKind::NoRoom,
                format!("there is no room for an extra instance; {index} is replaced in place"),
            );
            leaving.push(old);
        }

        let mut has_retired = false;
        for position in leaving {
            let instance = &mut self.record.instances[position];
            has_retired |= !instance.is_retiring;
            instance.is_retiring = true;
        }
        has_retired
    }

    /// Finds an outdated instance whose replacement has no room beside it, and may take its place.
    fn find_in_the_way(&self, cx: &mut Reconciliation, indexes: &[Occupants]) -> Option<usize> {
        let instances = &self.record.instances;
        indexes.iter().find_map(|occupants| {
            let new = &instances[occupants.current?];
            let old = *occupants.others.first()?;
            let is_in_the_way = self.definitions[&new.revision].deploy.in_place
                && self.is_outdated(&instances[old])
                && lacks_room(cx.core, cx.now, new)
                && cx.is_due(new.launched + IN_PLACE_DELAY);
            is_in_the_way.then_some(old)
        })
    }

    /// Instances are replaced in place one at a time: not while another is retiring, and not while
    /// another index waits for its instance to start serving.
    fn may_replace_in_place(&self, indexes: &[Occupants], statuses: &[InstanceStatus]) -> bool {
        let instances = &self.record.instances;
        let is_without_room = |position: usize| {
            statuses[position].attempt.is_none() && !instances[position].was_given_room
        };
        !instances.iter().any(|instance| instance.is_retiring)
            && indexes.iter().all(|occupants| {
                occupants.any_serves(statuses) || occupants.current.is_none_or(is_without_room)
            })
    }

    fn launch(&mut self, cx: &mut Reconciliation, index: u32) {
        let revision = self.revision_for(index);
        let service = self.record.identity.id;
        let replicas = self.replicas_of(revision);
        let origin = Some(Origin::Instance { service, index, replicas, revision });
        let submission = Submission { origin, ..self.definitions[&revision].submission.clone() };
        let job = cx.submit(&self.record.identity, submission, None, Vec::new());
        self.record.instances.push(Instance {
            job,
            index,
            revision,
            launched: cx.now,
            ready_since: None,
            registration: Registration::Out,
            is_retiring: false,
            was_given_room: false,
        });
    }

    /// Why an index does not have just the instance that is wanted, as a reason's code and a
    /// message.
    pub fn why_waiting(
        &self,
        core: &Core,
        now: Time,
        index: u32,
    ) -> Option<(&'static str, String)> {
        let at_index = || self.record.instances.iter().filter(|instance| instance.index == index);
        let Some(new) =
            at_index().rfind(|instance| !instance.is_retiring && !self.is_outdated(instance))
        else {
            let freeze = freeze(core, &self.definitions[&self.revision_for(index)]);
            return Some(match (self.backoff(index), freeze.cloned().map(Cause::Frozen)) {
                (Some(backoff), _) => ("backoff", backoff.describe(now)),
                (_, Some(cause)) => (cause.code(), format!("instance {index}: {cause}")),
                _ => ("stopping", format!("instance {index} waits for the old one to stop")),
            });
        };
        let status = self.status(core, now, new);
        let has_old =
            at_index().any(|instance| !instance.is_retiring && self.is_outdated(instance));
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
            None if !status.is_ready => ("not_ready", format!("instance {index} is not ready")),
            None if !status.serves => ("balancer", self.calls.describe(index)),
            None if at_index().any(|instance| instance.is_retiring) => {
                ("stopping", format!("the old instance {index} is stopping"))
            }
            None => return None,
        })
    }
}
