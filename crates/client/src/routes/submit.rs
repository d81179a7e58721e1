//! The routes that hand in work: jobs with their snapshot, and what is applied.

use bytes::Bytes;
use ganger_api::{Applied, Apply, ErrorKind, Job, Snapshot, Submit, SubmitQuery};
use ganger_spec::{Digest, limits};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::{
    client::{Client, Retry},
    error::{Error, Result},
    transport::{Request, with_query},
};

/// Jobs to submit, with all that goes along with them.
pub struct SubmitRequest {
    pub submit: Submit,
    pub query: SubmitQuery,
    /// The packed snapshot that `submit` names. It is uploaded unless the server has it.
    pub snapshot: Option<Bytes>,
}

impl From<Submit> for SubmitRequest {
    fn from(submit: Submit) -> Self {
        Self { submit, query: SubmitQuery::default(), snapshot: None }
    }
}

/// A key that nobody can guess. In a request, it lets the server know one that is sent again after
/// a lost reply.
pub fn random_key() -> Result<String> {
    let mut random = [0; 16];
    getrandom(&mut random, GetRandomFlags::empty()).map_err(Error::failed)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(random)))
}

impl Client {
    /// Submits the jobs. The request is sent again after an outage only if it has a key.
    pub async fn submit(&self, request: &SubmitRequest) -> Result<Vec<Job>> {
        let (Some(digest), Some(packed)) = (request.submit.snapshot, &request.snapshot) else {
            return self.post_jobs(request).await;
        };
        self.upload_if_missing(digest, packed).await?;
        let outcome = self.post_jobs(request).await;
        // The snapshot may have been deleted with its last job just now.
        if outcome.as_ref().is_err_and(|error| error.is(ErrorKind::NotFound))
            && self.upload_if_missing(digest, packed).await?
        {
            return self.post_jobs(request).await;
        }
        outcome
    }

    /// Creates or changes services, schedules, templates, queues and definitions.
    pub async fn apply(&self, apply: &Apply) -> Result<Vec<Applied>> {
        self.call(&Request::post("/v1/apply".into(), apply)?, Retry::AfterOutage).await
    }

    async fn post_jobs(
        &self,
        SubmitRequest { submit, query, .. }: &SubmitRequest,
    ) -> Result<Vec<Job>> {
        let request = Request::post(with_query("/v1/jobs".into(), query)?, submit)?;
        if request.body_size() > limits::FILE_BYTES {
            let size = ganger_spec::Bytes(request.body_size() as u64).rough();
            let limit = ganger_spec::Bytes(limits::FILE_BYTES as u64);
            return Err(Error::Input(format!("the job is {size} as JSON; the limit is {limit}")));
        }
        self.call(&request, Retry::when(submit.key.is_some())).await
    }

    /// Says whether the snapshot was missing.
    async fn upload_if_missing(&self, digest: Digest, packed: &Bytes) -> Result<bool> {
        let path = format!("/v1/snapshots/{digest}");
        match self.get::<Snapshot>(path.clone(), &()).await {
            Ok(_) => Ok(false),
            Err(error) if error.is(ErrorKind::NotFound) => {
                let upload = Request::put_gzip(path, packed.clone());
                self.call::<Snapshot>(&upload, Retry::AfterOutage).await?;
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }
}
