//! The routes about parents: services, schedules and templates, which stay until they are removed,
//! and make jobs.

use ganger_api::{
    Bounce, ErrorKind, Job, Lapse, Parent, ParentEvent, ParentEventsQuery, ParentWaitQuery,
    Rollback, Scale, Trigger,
};
use ganger_spec::{JobId, JobRef, Span};
use serde::Serialize;

use crate::{
    client::{Client, Retry},
    error::Result,
    transport::{Request, item_path},
};

impl Client {
    pub async fn parents(&self) -> Result<Vec<Parent>> {
        self.get("/v1/standing".into(), &()).await
    }

    pub async fn parent(&self, name: &JobRef) -> Result<Parent> {
        self.get(item_path("standing", name.name(), ""), &()).await
    }

    /// `None` if the name is a job's, or nothing's.
    pub async fn find_parent(&self, name: &JobRef) -> Result<Option<Parent>> {
        unless_gone(self.parent(name).await)
    }

    /// Returns once what `query` asks for has happened, or with `None` if the parent is removed.
    pub async fn wait_for_parent(
        &self,
        id: JobId,
        query: &ParentWaitQuery,
    ) -> Result<Option<Parent>> {
        unless_gone(self.get(parent_path(id, ""), query).await)
    }

    /// Returns once a suspend or a removal has stopped every instance. `None` if the parent is
    /// gone.
    pub async fn wait_until_stopped(&self, id: JobId) -> Result<Option<Parent>> {
        let query = ParentWaitQuery { stopped: Some(true), ..ParentWaitQuery::default() };
        self.wait_for_parent(id, &query).await
    }

    /// The events since `after`; with `wait`, at least one. `None` if the parent is removed.
    pub async fn parent_events(
        &self,
        id: JobId,
        after: u64,
        wait: bool,
    ) -> Result<Option<Vec<ParentEvent>>> {
        let query = ParentEventsQuery { after: Some(after), wait: Some(wait) };
        unless_gone(self.get(parent_path(id, "/events"), &query).await)
    }

    /// With a `span`, the server undoes this after that long.
    pub async fn suspend_parent(&self, id: JobId, span: Option<Span>) -> Result<Parent> {
        self.post_to_parent(id, "/suspend", &Lapse { span }, Retry::AfterOutage).await
    }

    /// With a `span`, the server undoes this after that long.
    pub async fn resume_parent(&self, id: JobId, span: Option<Span>) -> Result<Parent> {
        self.post_to_parent(id, "/resume", &Lapse { span }, Retry::AfterOutage).await
    }

    /// `None` if the parent was gone already.
    pub async fn remove_parent(&self, id: JobId) -> Result<Option<Parent>> {
        unless_gone(self.call(&Request::delete(parent_path(id, "")), Retry::AfterOutage).await)
    }

    /// Runs a template or a schedule now.
    pub async fn trigger(&self, id: JobId, trigger: &Trigger) -> Result<Job> {
        let request = Request::post(parent_path(id, "/trigger"), trigger)?;
        self.call(&request, Retry::when(trigger.key.is_some())).await
    }

    pub async fn scale(&self, service: JobId, scale: &Scale) -> Result<Parent> {
        self.post_to_parent(service, "/scale", scale, Retry::AfterOutage).await
    }

    pub async fn bounce(&self, service: JobId, bounce: &Bounce) -> Result<Parent> {
        self.post_to_parent(service, "/bounce", bounce, Retry::when(bounce.key.is_some())).await
    }

    pub async fn roll_back(&self, service: JobId, rollback: &Rollback) -> Result<Parent> {
        self.post_to_parent(service, "/rollback", rollback, Retry::when(rollback.key.is_some()))
            .await
    }

    /// Lets a deploy go on past its canaries.
    pub async fn promote(&self, service: JobId) -> Result<Parent> {
        self.call(&Request::post_empty(parent_path(service, "/promote")), Retry::Never).await
    }

    /// Cancels the deploy or bounce that is under way.
    pub async fn cancel_operation(&self, service: JobId) -> Result<Parent> {
        self.call(&Request::post_empty(parent_path(service, "/cancel")), Retry::Never).await
    }

    pub async fn clear_crash_loop(&self, service: JobId) -> Result<Parent> {
        self.post_to_parent(service, "/retry", &Lapse::default(), Retry::AfterOutage).await
    }

    async fn post_to_parent(
        &self,
        id: JobId,
        rest: &str,
        body: &impl Serialize,
        retry: Retry,
    ) -> Result<Parent> {
        self.call(&Request::post(parent_path(id, rest), body)?, retry).await
    }
}

fn parent_path(id: JobId, rest: &str) -> String {
    format!("/v1/standing/{id}{rest}")
}

fn unless_gone<T>(reply: Result<T>) -> Result<Option<T>> {
    match reply {
        Err(error) if error.is(ErrorKind::NotFound) => Ok(None),
        reply => reply.map(Some),
    }
}
