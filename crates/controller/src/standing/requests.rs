//! Users' requests about a service or a stored job.

use ganger_api::{self as api, Error, RestrictedAction};
use ganger_core::Time;
use ganger_services::{Identity, Reconciliation, Refusal, template::Parameters};
use ganger_spec::{JobId, JobRef, Name, ServiceSpec};
use ganger_store::Store;

use super::Body;
use crate::{Controller, keys, unavailable};

#[derive(Debug, Clone)]
pub enum Order {
    Suspend(api::Lapse),
    Resume(api::Lapse),
    Remove,
    Bounce(api::Bounce),
    Scale(api::Scale),
    Rollback(api::Rollback),
    Promote,
    Cancel,
    /// Clear a crash loop.
    Retry,
}

impl Order {
    /// Its verb, and what must not be disabled.
    fn nature(&self) -> (&'static str, Option<RestrictedAction>) {
        match self {
            Self::Suspend(_) => ("suspend", None),
            Self::Resume(_) => ("resume", None),
            Self::Remove => ("remove", Some(RestrictedAction::Remove)),
            Self::Bounce(_) => ("bounce", Some(RestrictedAction::Bounce)),
            Self::Scale(_) => ("scale", Some(RestrictedAction::Scale)),
            Self::Rollback(_) => ("roll back", Some(RestrictedAction::Deploy)),
            Self::Promote => ("promote", None),
            Self::Cancel => ("cancel", None),
            Self::Retry => ("retry", None),
        }
    }

    /// Returns the operation that it concerns, if there is one.
    fn carry_out(self, body: &mut Body, pass: &mut Reconciliation) -> Result<Option<u32>, Refusal> {
        match (body, self) {
            (Body::Template(template), Self::Suspend(lapse)) => {
                template.set_suspended(pass, true, lapse.span)
            }
            (Body::Template(template), Self::Resume(lapse)) => {
                template.set_suspended(pass, false, lapse.span)
            }
            (Body::Template(_), Self::Remove) => {
                pass.note(ganger_services::Kind::Removed, "removed")
            }
            (Body::Template(_), _) => return Err(Refusal("it is not a service".into())),
            (Body::Service(service), order) => match order {
                Self::Suspend(lapse) => service.set_suspended(pass, true, lapse.span),
                Self::Resume(lapse) => service.set_suspended(pass, false, lapse.span),
                Self::Remove => service.remove(pass),
                Self::Scale(scale) => service.scale(pass, scale.replicas, scale.span)?,
                Self::Retry => service.clear_backoff(),
                Self::Bounce(api::Bounce { index, incremental, timeout, key }) => {
                    return service
                        .once(key, |it| it.bounce(pass, index, incremental, timeout))
                        .map(Some);
                }
                Self::Rollback(api::Rollback { to, key }) => {
                    return service.once(key, |it| it.roll_back(pass, to)).map(Some);
                }
                Self::Promote => return service.promote(pass).map(Some),
                Self::Cancel => return service.cancel(pass).map(Some),
            },
        }
        Ok(None)
    }
}

impl<S: Store> Controller<S> {
    pub fn find_standing(&self, namespace: &Name, what: &JobRef) -> Result<Identity, Error> {
        let found =
            self.standing.find(namespace, what).map(|member| member.body.identity().clone());
        found.ok_or_else(|| {
            Error::not_found(format!("there is no service, schedule or template {what}"))
        })
    }

    /// Returns the number of the operation that it concerns, if there is one.
    pub fn order(
        &mut self,
        now: Time,
        by: &Name,
        what: &Identity,
        order: Order,
    ) -> Result<Option<u32>, Error> {
        let (verb, deed) = order.nature();
        deed.map_or(Ok(()), |deed| self.check_enabled(deed))?;
        if matches!(&order, Order::Scale(scale) if scale.replicas > ServiceSpec::MOST_REPLICAS) {
            return Err(Error::invalid(format!(
                "a service has at most {} instances",
                ServiceSpec::MOST_REPLICAS
            )));
        }
        let is_removal = matches!(order, Order::Remove);
        let done =
            self.turn(now, what.id, Some(by.clone()), |body, pass, _| order.carry_out(body, pass));
        if let Some(member) = self.standing.members.get_mut(&what.id) {
            member.is_removed |= is_removal && matches!(member.body, Body::Template(_));
        }
        done.unwrap_or(Ok(None))
            .map_err(|why| Error::conflict(format!("cannot {verb} {}: {why}", what.name)))
    }

    pub fn trigger(
        &mut self,
        now: Time,
        by: &Name,
        what: &Identity,
        request: api::Trigger,
    ) -> Result<JobId, Error> {
        let api::Trigger { args, env, key } = request;
        // The same key may be used with another template.
        let key = key.map(|key| format!("{}/{key}", what.id));
        let request_key = key.as_ref().map(|key| keys::requested(&what.owner, key));
        if let Some(&job) = self.made_by_request(request_key.as_ref())?.first() {
            return Ok(job);
        }
        self.check_enabled(RestrictedAction::Trigger)?;
        self.store.check_room().map_err(unavailable)?;
        let made = self.turn(now, what.id, Some(by.clone()), |body, pass, _| match body {
            Body::Template(template) => template.trigger(pass, Parameters { args, env }, key),
            Body::Service(_) => Err(Refusal("it is a service".into())),
        });
        let made = made.unwrap_or_else(|| Err(Refusal("it has been removed".into())));
        let job =
            made.map_err(|why| Error::conflict(format!("cannot trigger {}: {why}", what.name)))?;
        self.requested.extend(request_key.map(|key| (key.0, job)));
        Ok(job)
    }
}
