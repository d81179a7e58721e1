//! Streams that go on where they left off when the server restarts.

use ganger_api::{
    ATTACHED_HEADER, ErrorKind, Event, EventsQuery, Job, LogsQuery, Output, Update, WaitQuery,
};
use ganger_spec::JobId;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Client,
    http::{Reply, Request, broken},
    outage::Outage,
    path,
};
use crate::error::Result;

/// A stream whose owner keeps a cursor in `query`, from which it is opened again.
struct Feed<'a, Q> {
    client: &'a Client,
    path: String,
    query: Q,
    flag: Option<&'static str>,
    reply: Option<Reply>,
    outage: Outage,
}

impl<'a, Q: Serialize> Feed<'a, Q> {
    fn new(client: &'a Client, path: String, query: Q) -> Self {
        Self { client, path, query, flag: None, reply: None, outage: Outage::default() }
    }

    /// `None` when the server closed the stream in good order, as one that stops may do too.
    async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            match self.read().await {
                Err(error) => self.outage.ride_out(self.client, error).await?,
                value => return value,
            }
        }
    }

    async fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut reply = match self.reply.take() {
            Some(reply) => reply,
            None => {
                let request = Request::get(self.path.clone(), &self.query)?.with_flag(self.flag);
                self.client.open(&request).await?
            }
        };
        let value = reply.line().await?;
        self.reply = value.is_some().then_some(reply);
        Ok(value)
    }

    /// The cursor, to be moved. Progress shows that any outage is over.
    fn advance(&mut self) -> &mut Q {
        self.outage = Outage::default();
        &mut self.query
    }

    async fn closed_early(&mut self) -> Result<()> {
        self.outage.ride_out(self.client, broken("the reply ended early")).await
    }
}

/// The events and states of one run of a job, up to its end.
pub struct Watch<'a> {
    feed: Feed<'a, WaitQuery>,
    ended: bool,
}

impl<'a> Watch<'a> {
    pub fn new(client: &'a Client, job: &Job) -> Self {
        let query = WaitQuery { run: Some(job.run), after: None };
        Self { feed: Feed::new(client, path(&job.id.into(), "/watch"), query), ended: false }
    }

    /// `None` comes only after a job in a final state.
    pub async fn next(&mut self) -> Result<Option<Update>> {
        loop {
            let update = self.feed.next().await?;
            match &update {
                Some(Update::Event(event)) => {
                    self.feed.advance().after = Some(event.seq);
                    self.ended = false;
                }
                Some(Update::Job(detail)) => self.ended = detail.job.state.is_final(),
                None if self.ended => {}
                None => {
                    self.feed.closed_early().await?;
                    continue;
                }
            }
            return Ok(update);
        }
    }
}

/// A job's output, with no byte missed or repeated.
pub struct Logs<'a> {
    feed: Feed<'a, LogsQuery>,
    begun: bool,
}

impl<'a> Logs<'a> {
    pub fn new(client: &'a Client, job: JobId, query: LogsQuery) -> Self {
        Self { feed: Feed::new(client, path(&job.into(), "/logs"), query), begun: false }
    }

    /// Has the job's tasks wait for this reader, as was announced when the job was submitted.
    pub fn attached(mut self) -> Self {
        self.feed.flag = Some(ATTACHED_HEADER);
        self
    }

    /// One `Begin`, then chunks, then `End`.
    pub async fn next(&mut self) -> Result<Output> {
        loop {
            match self.feed.next().await? {
                None => self.feed.closed_early().await?,
                Some(Output::Begin { .. }) if self.begun => {}
                Some(output) => {
                    self.begun = true;
                    if let Output::Chunk(chunk) = &output {
                        self.feed.advance().from = Some(chunk.next.clone());
                    }
                    return Ok(output);
                }
            }
        }
    }
}

/// The events of one job, or of all.
pub struct Events<'a>(Feed<'a, EventsQuery>);

impl<'a> Events<'a> {
    pub fn new(client: &'a Client, job: Option<JobId>, follow: bool) -> Self {
        let query = EventsQuery { job: job.map(Into::into), after: None, follow: Some(follow) };
        Self(Feed::new(client, "/v1/events".into(), query))
    }

    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            match self.0.next::<Event>().await? {
                Some(event) => {
                    self.0.advance().after = Some(event.seq);
                    return Ok(Some(event));
                }
                None if self.0.query.follow != Some(true) => return Ok(None),
                None => match self.job_has_ended().await {
                    // The job may have ended after the stream did, so read what is left.
                    Ok(true) => self.0.query.follow = Some(false),
                    Ok(false) => self.0.closed_early().await?,
                    Err(error) if error.is(ErrorKind::NotFound) => return Ok(None),
                    Err(error) => return Err(error),
                },
            }
        }
    }

    /// False if no server answers: whether to start one is not decided here.
    async fn job_has_ended(&self) -> Result<bool> {
        let Feed { client, query, .. } = &self.0;
        match &query.job {
            Some(job) if matches!(client.server().await, Ok(Some(_))) => {
                Ok(client.job(job, None, 0).await?.job.state.is_final())
            }
            _ => Ok(false),
        }
    }
}
