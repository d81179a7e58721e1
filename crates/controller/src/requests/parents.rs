//! Requests about one service or stored job.

use ganger_api::{self as api, Error, RestrictedAction};
use ganger_core::Time;
use ganger_services::{
    EventKind, Identity, Reconciliation, Refusal,
    service::Service,
    template::{Parameters, Template},
};
use ganger_spec::{JobId, JobRef, Name, ServiceSpec};
use ganger_store::Store;

use crate::{controller::Controller, error::unavailable, keys, parents::Parent, view};

/// What a user asks of a parent. A stored job can only be suspended, resumed and removed.
#[derive(Debug, Clone)]
pub enum ParentCommand {
    Suspend(api::Lapse),
    Resume(api::Lapse),
    Remove,
    Bounce(api::Bounce),
    Scale(api::Scale),
    Rollback(api::Rollback),
    Promote,
    Cancel,
    /// Clears a crash loop's backoff.
    Retry,
}

impl ParentCommand {
    fn verb(&self) -> &'static str {
        match self {
            Self::Suspend(_) => "suspend",
            Self::Resume(_) => "resume",
            Self::Remove => "remove",
            Self::Bounce(_) => "bounce",
            Self::Scale(_) => "scale",
            Self::Rollback(_) => "roll back",
            Self::Promote => "promote",
            Self::Cancel => "cancel",
            Self::Retry => "retry",
        }
    }

    /// The action that an admin can disable to forbid this request.
    fn restricted_as(&self) -> Option<RestrictedAction> {
        match self {
            Self::Remove => Some(RestrictedAction::Remove),
            Self::Bounce(_) => Some(RestrictedAction::Bounce),
            Self::Scale(_) => Some(RestrictedAction::Scale),
            Self::Rollback(_) => Some(RestrictedAction::Deploy),
            Self::Suspend(_) | Self::Resume(_) | Self::Promote | Self::Cancel | Self::Retry => None,
        }
    }

    /// Returns the number of the operation that the request concerns, if there is one.
    fn apply_to_service(
        self,
        service: &mut Service,
        cx: &mut Reconciliation,
    ) -> Result<Option<u32>, Refusal> {
        match self {
            Self::Suspend(suspend) => service.set_suspended(cx, true, suspend.span),
            Self::Resume(resume) => service.set_suspended(cx, false, resume.span),
            Self::Remove => service.remove(cx),
            Self::Scale(scale) => service.scale(cx, scale.replicas, scale.span)?,
            Self::Retry => service.clear_backoff(),
            Self::Bounce(api::Bounce { index, incremental, timeout, key }) => {
                let bounce =
                    |service: &mut Service| service.bounce(cx, index, incremental, timeout);
                return service.begin_once(key, bounce).map(Some);
            }
            Self::Rollback(api::Rollback { to, key }) => {
                return service.begin_once(key, |service| service.roll_back(cx, to)).map(Some);
            }
            Self::Promote => return service.promote(cx).map(Some),
            Self::Cancel => return service.cancel(cx).map(Some),
        }
        Ok(None)
    }

    fn apply_to_template(
        self,
        template: &mut Template,
        cx: &mut Reconciliation,
    ) -> Result<(), Refusal> {
        match self {
            Self::Suspend(suspend) => template.set_suspended(cx, true, suspend.span),
            Self::Resume(resume) => template.set_suspended(cx, false, resume.span),
            Self::Remove => cx.record_event(EventKind::Removed, "removed"),
            _ => return Err(Refusal("it is not a service".into())),
        }
        Ok(())
    }
}

impl<S: Store> Controller<S> {
    pub fn find_parent(&self, namespace: &Name, what: &JobRef) -> Result<Identity, Error> {
        match self.parents.find(namespace, what) {
            Some(parent) => Ok(parent.identity().clone()),
            None => {
                Err(Error::not_found(format!("there is no service, schedule or template {what}")))
            }
        }
    }

    pub fn parents(&self, now: Time) -> Vec<api::Parent> {
        self.parents.ids().filter_map(|id| self.describe_parent(now, id, None).ok()).collect()
    }

    /// Describes a parent. For a service, the given `operation` is shown in place of the latest.
    pub fn describe_parent(
        &self,
        now: Time,
        id: JobId,
        operation: Option<u32>,
    ) -> Result<api::Parent, Error> {
        match self.parents.get(id) {
            Some(Parent::Service(service)) => view::service(service, &self.core, now, operation),
            Some(Parent::Template(template)) => Ok(view::template(template, &self.core, now)),
            None => {
                Err(Error::not_found(format!("the service or stored job {id} has been removed")))
            }
        }
    }

    /// Carries out a command. Returns the number of the operation that it concerns, if there is
    /// one.
    pub fn command_parent(
        &mut self,
        now: Time,
        by: &Name,
        what: &Identity,
        command: ParentCommand,
    ) -> Result<Option<u32>, Error> {
        let verb = command.verb();
        if let Some(action) = command.restricted_as() {
            self.check_enabled(action)?;
        }
        if matches!(&command, ParentCommand::Scale(scale) if scale.replicas > ServiceSpec::MAX_REPLICAS)
        {
            return Err(Error::invalid(format!(
                "a service has at most {} instances",
                ServiceSpec::MAX_REPLICAS
            )));
        }
        let is_removal = matches!(command, ParentCommand::Remove);
        let done = self.edit_parent(now, what.id, Some(by.clone()), |parent, cx, _| match parent {
            Parent::Service(service) => command.apply_to_service(service, cx),
            Parent::Template(template) => command.apply_to_template(template, cx).map(|()| None),
        });
        if is_removal {
            self.parents.remove_template(what.id);
        }
        done.unwrap_or(Ok(None))
            .map_err(|why| Error::conflict(format!("cannot {verb} {}: {why}", what.name)))
    }

    /// Starts a run of a stored job. A request that repeats a key gets the job of the first.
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
        if let Some(&job) = self.jobs_of_request(request_key.as_ref())?.first() {
            return Ok(job);
        }
        self.check_enabled(RestrictedAction::Trigger)?;
        self.store.check_room().map_err(unavailable)?;
        let made = self.edit_parent(now, what.id, Some(by.clone()), |parent, cx, _| match parent {
            Parent::Template(template) => template.trigger(cx, Parameters { args, env }, key),
            Parent::Service(_) => Err(Refusal("it is a service".into())),
        });
        let made = made.unwrap_or_else(|| Err(Refusal("it has been removed".into())));
        let job =
            made.map_err(|why| Error::conflict(format!("cannot trigger {}: {why}", what.name)))?;
        self.remember_request(request_key, job);
        Ok(job)
    }
}
