//! The API's routes, and which of them may be sent again when a connection breaks.

mod admin;
mod cluster;
mod feed;
mod files;
mod http;
mod options;
mod outage;
mod remote;
mod session;
mod standing;

use std::sync::Arc;

use ganger_api::{
    Cancel, Job, JobDetail, JobQuery, JobUpdate, ListQuery, Part, Replica, ReplicaPage,
    ReplicasQuery, Submit, SubmitQuery, UpdatedJob, WaitQuery, Why,
};
use ganger_client::{Home, Setup, SharedFolder};
use ganger_linux::systemd::Manager;
use ganger_spec::{Bytes, JobRef, Name, limits};
use hyper::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::runtime::{self, Runtime};

pub use self::{
    feed::{Events, Logs, Watch},
    files::Consignment,
    options::{RemoteOptions, secret},
    session::Session,
};
use self::{
    http::{Reply, Request},
    outage::Outage,
    remote::Remote,
};
use crate::{
    background::{self, Mode},
    error::{Error, Result},
    unit::Unit,
};

/// The most jobs or replicas that the server sends in one reply.
pub const LARGEST_PAGE: usize = 10_000;

pub fn runtime() -> Result<Runtime> {
    runtime::Builder::new_current_thread().enable_all().build().map_err(Error::failed)
}

/// Each request has its own connection.
#[derive(Clone)]
pub struct Client {
    target: Target,
}

#[derive(Clone)]
enum Target {
    /// The server of a state folder, which is started if none runs.
    Own(Arc<Home>, Mode),
    /// The one that all of this machine's users share, which only root's commands start.
    Shared(Arc<SharedFolder>),
    Remote(Arc<Remote>),
}

impl Client {
    pub fn new(options: RemoteOptions) -> Result<Self> {
        let target = match (options.into_remote()?, SharedFolder::in_force()) {
            (Some(remote), _) => Target::Remote(remote.into()),
            (None, Some(shared)) => Target::Shared(shared.into()),
            (None, None) => {
                Target::Own(Home::locate().map_err(Error::failed)?.into(), Mode::Detached)
            }
        };
        Ok(Self { target })
    }

    pub fn of(home: Home) -> Self {
        Self { target: Target::Own(home.into(), Mode::Detached) }
    }

    pub fn ephemeral(home: Home) -> Self {
        Self { target: Target::Own(home.into(), Mode::Ephemeral) }
    }

    /// `None` unless the server is the one that this machine's users share.
    pub fn shared(&self) -> Option<&SharedFolder> {
        if let Target::Shared(shared) = &self.target { Some(shared) } else { None }
    }

    /// `None` if the server is remote or shared.
    pub fn home(&self) -> Option<&Home> {
        if let Target::Own(home, _) = &self.target { Some(home) } else { None }
    }

    pub fn reaches_shared_server(&self) -> bool {
        matches!(&self.target, Target::Shared(shared) if shared.connect().is_ok())
    }

    /// Words to follow "the server".
    pub fn place(&self) -> String {
        match &self.target {
            Target::Own(home, _) => format!("in {}", home.path().display()),
            Target::Shared(shared) => format!("in {}", shared.path().display()),
            Target::Remote(remote) => format!("at {}", remote.addresses()),
        }
    }

    /// Whether tasks run on this machine and as this user, so that our folder and environment
    /// mean something to them.
    pub fn runs_tasks_here(&self) -> bool {
        matches!(self.target, Target::Shared(_))
            || self
                .home()
                .is_some_and(|home| !Setup::recall(home).is_ok_and(|it| it.is_on_kubernetes))
    }

    pub async fn submit(&self, submit: &Submit) -> Result<Vec<Job>> {
        self.submit_with(submit, &SubmitQuery::default()).await
    }

    async fn submit_with(&self, submit: &Submit, query: &SubmitQuery) -> Result<Vec<Job>> {
        let request = Request::post(http::with_query("/v1/jobs".into(), query)?, submit)?;
        if request.size() > limits::FILE_BYTES {
            let [size, limit] = [request.size(), limits::FILE_BYTES].map(|n| Bytes(n as u64));
            let size = size.rough();
            return Err(Error::input(format!("the job is {size} as JSON; the limit is {limit}")));
        }
        self.send(&request, submit.key.is_some()).await
    }

    pub async fn jobs(&self, query: &ListQuery) -> Result<Vec<Job>> {
        self.get("/v1/jobs".into(), query).await
    }

    pub async fn job(&self, job: &JobRef, task: Option<Name>, most: usize) -> Result<JobDetail> {
        self.get(path(job, ""), &JobQuery { task, tasks: Some(most) }).await
    }

    pub async fn spec(&self, job: &JobRef) -> Result<ganger_spec::JobSpec> {
        self.get(path(job, "/spec"), &()).await
    }

    pub async fn why(&self, job: &JobRef) -> Result<Why> {
        self.get(path(job, "/why"), &()).await
    }

    pub async fn replicas(&self, job: &JobRef, query: &ReplicasQuery) -> Result<ReplicaPage> {
        self.get(path(job, "/replicas"), query).await
    }

    /// The first replica of a part.
    pub async fn replica(&self, job: &JobRef, part: &Part) -> Result<Replica> {
        let Part { task, index } = part.clone();
        let query = ReplicasQuery { task, index, limit: Some(1), ..Default::default() };
        let first = self.replicas(job, &query).await?.replicas.into_iter().next();
        first.ok_or_else(|| Error::input(format!("job {job} has no such replica")))
    }

    /// Returns once the run that `job` is in has ended.
    pub async fn wait(&self, job: &Job) -> Result<JobDetail> {
        let query = WaitQuery { run: Some(job.run), after: None };
        self.get(path(&job.id.into(), "/wait"), &query).await
    }

    pub async fn cancel(&self, job: &JobRef, part: &Part, force: bool) -> Result<Job> {
        let cancel = Cancel { task: part.task.clone(), index: part.index, force };
        // By the second try, a name could mean another job.
        self.send(&Request::post(path(job, "/cancel"), &cancel)?, job.id().is_some()).await
    }

    pub async fn retry(&self, job: &JobRef, part: &Part) -> Result<Job> {
        self.send_once(&Request::post(path(job, "/retry"), part)?).await
    }

    pub async fn suspend(&self, job: &JobRef) -> Result<Job> {
        self.send_once(&Request::bare(Method::POST, path(job, "/suspend"))).await
    }

    pub async fn resume(&self, job: &JobRef) -> Result<Job> {
        self.send_once(&Request::bare(Method::POST, path(job, "/resume"))).await
    }

    pub async fn update(&self, job: &JobRef, update: &JobUpdate) -> Result<UpdatedJob> {
        self.send(&Request::post(path(job, "/update"), update)?, job.id().is_some()).await
    }

    pub async fn remove(&self, job: &JobRef) -> Result<Job> {
        self.send_once(&Request::bare(Method::DELETE, path(job, ""))).await
    }

    async fn get<T: DeserializeOwned>(
        &self,
        path: String,
        query: &impl serde::Serialize,
    ) -> Result<T> {
        self.send(&Request::get(path, query)?, true).await
    }

    async fn send<T: DeserializeOwned>(&self, request: &Request, repeatable: bool) -> Result<T> {
        let mut outage = Outage::default();
        loop {
            match self.send_once(request).await {
                Err(error) if repeatable => outage.ride_out(self, error).await?,
                outcome => return outcome,
            }
        }
    }

    async fn send_once<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.open(request).await?.value().await
    }

    async fn open(&self, request: &Request) -> Result<Reply> {
        match &self.target {
            Target::Own(home, mode) => {
                request.send_on_socket(background::connect_or_start(home, *mode)?).await
            }
            Target::Shared(shared) => request.send_on_socket(connect_to_shared(shared)?).await,
            Target::Remote(remote) => remote.send(request).await,
        }
    }
}

fn connect_to_shared(shared: &SharedFolder) -> Result<std::os::unix::net::UnixStream> {
    let mut connected = shared.connect();
    if connected.is_err() && Manager::of_this_account() == Some(Manager::System) {
        let unit = Unit::shared(shared);
        if unit.is_enabled() && unit.start().is_ok() {
            connected = shared.connect();
        }
    }
    connected.map_err(|error| {
        let folder = shared.path().display();
        Error::failed(format!(
            "cannot reach this machine's shared server, in {folder}: {error}; only root can start it"
        ))
    })
}

fn path(job: &JobRef, rest: &str) -> String {
    member("jobs", job.name(), rest)
}

fn member(collection: &str, name: &Name, rest: &str) -> String {
    format!("/v1/{collection}/{}{rest}", utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC))
}
