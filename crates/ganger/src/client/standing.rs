//! The routes about services, schedules and templates, webhooks and restrictions.

use ganger_api::{
    ErrorKind, Job, NewWebhook, Parent, ParentEvent, ParentEventsQuery, ParentWaitQuery, Restrict,
    Restrictions, Trigger, Webhook,
};
use ganger_spec::{JobId, JobRef, Name};
use hyper::Method;
use serde::Serialize;

use super::{Client, http::Request, member};
use crate::error::Result;

fn path(id: JobId, rest: &str) -> String {
    format!("/v1/standing/{id}{rest}")
}

impl Client {
    pub async fn all_standing(&self) -> Result<Vec<Parent>> {
        self.get("/v1/standing".into(), &()).await
    }

    pub async fn standing(&self, what: &JobRef) -> Result<Parent> {
        self.get(member("standing", what.name(), ""), &()).await
    }

    /// `None` if it is a job, or nothing at all.
    pub async fn standing_if_any(&self, what: &JobRef) -> Result<Option<Parent>> {
        unless_gone(self.standing(what).await)
    }

    /// `None` if it has been removed.
    pub async fn await_standing(
        &self,
        id: JobId,
        query: &ParentWaitQuery,
    ) -> Result<Option<Parent>> {
        unless_gone(self.get(path(id, ""), query).await)
    }

    /// `None` if it has been removed.
    pub async fn parent_events(
        &self,
        id: JobId,
        after: u64,
        wait: bool,
    ) -> Result<Option<Vec<ParentEvent>>> {
        let query = ParentEventsQuery { after: Some(after), wait: Some(wait) };
        unless_gone(self.get(path(id, "/events"), &query).await)
    }

    /// `action` is the end of the route, such as `/scale`. To repeat it must do no harm.
    pub async fn order(&self, id: JobId, action: &str, body: &impl Serialize) -> Result<Parent> {
        self.send(&Request::post(path(id, action), body)?, true).await
    }

    pub async fn order_once(&self, id: JobId, action: &str) -> Result<Parent> {
        self.send_once(&Request::bare(Method::POST, path(id, action))).await
    }

    pub async fn remove_standing(&self, id: JobId) -> Result<Option<Parent>> {
        unless_gone(self.send(&Request::bare(Method::DELETE, path(id, "")), true).await)
    }

    pub async fn trigger(&self, id: JobId, trigger: &Trigger) -> Result<Job> {
        self.send(&Request::post(path(id, "/trigger"), trigger)?, trigger.key.is_some()).await
    }

    pub async fn webhooks(&self) -> Result<Vec<Webhook>> {
        self.get("/v1/webhooks".into(), &()).await
    }

    pub async fn add_webhook(&self, new: &NewWebhook) -> Result<Webhook> {
        self.send_once(&Request::post("/v1/webhooks".into(), new)?).await
    }

    pub async fn remove_webhook(&self, name: &Name) -> Result<Webhook> {
        self.send_once(&Request::bare(Method::DELETE, member("webhooks", name, ""))).await
    }

    pub async fn restrictions(&self) -> Result<Restrictions> {
        self.get("/v1/restrictions".into(), &()).await
    }

    pub async fn restrict(&self, change: &Restrict) -> Result<Restrictions> {
        self.send(&Request::post("/v1/restrictions".into(), change)?, true).await
    }
}

fn unless_gone<T>(reply: Result<T>) -> Result<Option<T>> {
    match reply {
        Err(error) if error.is(ErrorKind::NotFound) => Ok(None),
        reply => reply.map(Some),
    }
}
