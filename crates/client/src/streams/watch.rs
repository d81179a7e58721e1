//! Following one run of a job.

use ganger_api::{Job, Update, WaitQuery};

use super::feed::Feed;
use crate::{client::Client, error::Result, routes::job_path};

/// The events and states of one run of a job, up to its end.
pub struct Watch<'a> {
    feed: Feed<'a, WaitQuery>,
    /// The last update was the job in a final state.
    has_ended: bool,
}

impl Client {
    /// Follows the run that `job` is in.
    pub fn watch(&self, job: &Job) -> Watch<'_> {
        let query = WaitQuery { run: Some(job.run), after: None };
        Watch { feed: Feed::new(self, job_path(&job.id.into(), "/watch"), query), has_ended: false }
    }
}

impl Watch<'_> {
    /// `None` comes only after a job in a final state.
    pub async fn next(&mut self) -> Result<Option<Update>> {
        loop {
            let update = self.feed.next().await?;
            match &update {
                Some(Update::Event(event)) => {
                    self.feed.advance().after = Some(event.seq);
                    self.has_ended = false;
                }
                Some(Update::Job(detail)) => self.has_ended = detail.job.state.is_final(),
                None if self.has_ended => {}
                None => {
                    self.feed.wait_to_reopen().await?;
                    continue;
                }
            }
            return Ok(update);
        }
    }
}
