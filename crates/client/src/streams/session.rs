//! A request and its reply that flow at the same time.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use ganger_api::{Part, SessionInput, SessionOutput, session_line};
use ganger_spec::JobRef;
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, header};
use tokio::sync::mpsc;

use crate::{
    client::Client,
    error::{Error, Result},
    outage::Outage,
    routes::job_path,
    transport::{Reply, with_query},
};

/// How many inputs may wait to be sent, before their sender has to.
const INPUT_BUFFER: usize = 4;

/// A two-way connection to a process in a running attempt. Dropping it ends the session.
pub struct Session {
    /// The first input must be [`SessionInput::Open`].
    pub input: mpsc::Sender<SessionInput>,
    reply: Reply,
}

impl Session {
    /// `None` if the server has closed the session.
    pub async fn next(&mut self) -> Result<Option<SessionOutput>> {
        self.reply.json_line().await
    }
}

impl Client {
    /// Opens a session for a new process, beside those of a running attempt.
    pub async fn exec(&self, job: &JobRef, part: &Part) -> Result<Session> {
        self.open_session(with_query(job_path(job, "/exec"), part)?).await
    }

    /// Opens a session with the job's own task, once that runs. `failure` is what ended the last
    /// session, if there was one.
    pub async fn attach(&self, job: &JobRef, mut failure: Option<Error>) -> Result<Session> {
        let mut outage = Outage::default();
        loop {
            if let Some(error) = failure {
                outage.wait_out(&self.endpoint, error).await?;
            }
            match self.open_session(job_path(job, "/attach")).await {
                Ok(session) => return Ok(session),
                Err(error) => failure = Some(error),
            }
        }
    }

    async fn open_session(&self, path: String) -> Result<Session> {
        let (input, mut unsent) = mpsc::channel::<SessionInput>(INPUT_BUFFER);
        let frames = stream::poll_fn(move |context| unsent.poll_recv(context))
            .map(|input| Ok(Frame::data(Bytes::from(session_line(&input)))));
        let request = hyper::Request::post(path)
            .header(header::CONTENT_TYPE, "application/x-ndjson")
            .body(StreamBody::new(frames).boxed_unsync())
            .map_err(Error::input)?;
        Ok(Session { input, reply: self.endpoint.send(request).await? })
    }
}
