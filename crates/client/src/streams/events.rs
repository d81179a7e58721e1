//! Reading what has happened to jobs.

use ganger_api::{ErrorKind, Event, EventsQuery};
use ganger_spec::JobId;

use super::feed::Feed;
use crate::{client::Client, error::Result};

/// The events of one job, or of all, in order and each once.
pub struct Events<'a> {
    feed: Feed<'a, EventsQuery>,
}

impl Client {
    /// With `follow`, the events go on until the job has ended, or for ever if none is named.
    pub fn events(&self, job: Option<JobId>, follow: bool) -> Events<'_> {
        let query = EventsQuery { job: job.map(Into::into), after: None, follow: Some(follow) };
        Events { feed: Feed::new(self, "/v1/events".into(), query) }
    }
}

impl Events<'_> {
    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.feed.next::<Event>().await? {
                self.feed.advance().after = Some(event.seq);
                return Ok(Some(event));
            }
            if self.feed.query.follow != Some(true) {
                return Ok(None);
            }
            match self.job_has_ended().await {
                // The job may have ended after the stream did, so read what is left.
                Ok(true) => self.feed.query.follow = Some(false),
                Ok(false) => self.feed.wait_to_reopen().await?,
                Err(error) if error.is(ErrorKind::NotFound) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    /// False if no server answers: whether to start one is not decided here.
    async fn job_has_ended(&self) -> Result<bool> {
        let Feed { client, query, .. } = &self.feed;
        match &query.job {
            Some(job) if matches!(client.server().await, Ok(Some(_))) => {
                Ok(client.job(job).await?.state.is_final())
            }
            _ => Ok(false),
        }
    }
}
