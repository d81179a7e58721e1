//! Reading a job's output.

use ganger_api::{ATTACHED_HEADER, Chunk, LogsQuery, Output};
use ganger_spec::JobId;

use super::feed::Feed;
use crate::{client::Client, error::Result, routes::job_path};

/// A job's output, with no byte missed or repeated.
pub struct Logs<'a> {
    feed: Feed<'a, LogsQuery>,
    has_begun: bool,
}

impl Client {
    pub fn logs(&self, job: JobId, query: LogsQuery) -> Logs<'_> {
        Logs { feed: Feed::new(self, job_path(&job.into(), "/logs"), query), has_begun: false }
    }
}

impl Logs<'_> {
    /// Has the job's tasks wait for this reader, as was announced when the job was submitted.
    pub fn attached(mut self) -> Self {
        self.feed.flag = Some(ATTACHED_HEADER);
        self
    }

    /// One `Begin`, then chunks, then `End`.
    pub async fn next(&mut self) -> Result<Output> {
        loop {
            match self.feed.next().await? {
                None => self.feed.wait_to_reopen().await?,
                Some(Output::Begin { .. }) if self.has_begun => {}
                Some(output) => {
                    self.has_begun = true;
                    if let Output::Chunk(Chunk { next, .. })
                    | Output::Begin { next: Some(next), .. } = &output
                    {
                        self.feed.advance().from = Some(next.clone());
                    }
                    return Ok(output);
                }
            }
        }
    }
}
