//! The routes that carry files: snapshots to the server, and outputs from it.

use std::io::Write;

use bytes::Bytes;
use ganger_api::{ErrorKind, Job, OutputsQuery, Snapshot, Submit, SubmitQuery};
use ganger_spec::{Digest, JobId};

use super::{Client, http::Request, path};
use crate::error::{Error, Result};

/// Jobs, and the snapshot that their request names.
pub struct Consignment {
    pub submit: Submit,
    pub query: SubmitQuery,
    pub snapshot: Option<Bytes>,
}

impl Client {
    pub async fn consign(
        &self,
        Consignment { submit, query, snapshot }: &Consignment,
    ) -> Result<Vec<Job>> {
        let Some((digest, bytes)) = submit.snapshot.zip(snapshot.as_ref()) else {
            return self.submit_with(submit, query).await;
        };
        self.provide(digest, bytes).await?;
        match self.submit_with(submit, query).await {
            // It may have gone with its last job just now.
            Err(error) if error.is(ErrorKind::NotFound) && self.provide(digest, bytes).await? => {
                self.submit_with(submit, query).await
            }
            outcome => outcome,
        }
    }

    /// Says whether it had to be uploaded.
    async fn provide(&self, digest: Digest, bytes: &Bytes) -> Result<bool> {
        let path = format!("/v1/snapshots/{digest}");
        match self.get::<Snapshot>(path.clone(), &()).await {
            Err(error) if error.is(ErrorKind::NotFound) => self
                .send::<Snapshot>(&Request::put_gzip(path, bytes.clone()), true)
                .await
                .map(|_| true),
            found => found.map(|_| false),
        }
    }

    /// Writes a tar archive.
    pub async fn outputs(
        &self,
        job: JobId,
        query: &OutputsQuery,
        mut out: impl Write,
    ) -> Result<()> {
        let mut reply = self.open(&Request::get(path(&job.into(), "/outputs"), query)?).await?;
        while let Some(piece) = reply.piece().await? {
            out.write_all(&piece)
                .map_err(|it| Error::failed(format!("cannot write them: {it}")))?;
        }
        Ok(())
    }
}
