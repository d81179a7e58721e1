//! A request and its reply that flow at the same time.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream::poll_fn;
use ganger_api::{Part, SessionInput, SessionOutput, session_line};
use ganger_client::net::shake_hands;
use ganger_spec::JobRef;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Frame, header};
use tokio::sync::mpsc;

use super::{
    Client, Target, connect_to_shared,
    http::{Reply, broken},
    outage::Outage,
    path,
};
use crate::{
    background,
    error::{Error, Result},
};

pub type Feed = UnsyncBoxBody<Bytes, Infallible>;

pub struct Session {
    /// Dropping it ends the session.
    pub input: mpsc::Sender<SessionInput>,
    reply: Reply,
}

impl Session {
    pub async fn next(&mut self) -> Result<Option<SessionOutput>> {
        self.reply.line().await
    }
}

impl Client {
    pub async fn exec(&self, job: &JobRef, part: &Part) -> Result<Session> {
        let query = serde_urlencoded::to_string(part).map_err(Error::failed)?;
        self.converse(path(job, &format!("/exec?{query}"))).await
    }

    /// Returns once the task runs. `after` is what ended the last session, if there was one.
    pub async fn attach(&self, job: &JobRef, mut after: Option<Error>) -> Result<Session> {
        let mut outage = Outage::default();
        loop {
            if let Some(error) = after {
                outage.ride_out(self, error).await?;
            }
            match self.converse(path(job, "/attach")).await {
                Err(error) => after = Some(error),
                session => return session,
            }
        }
    }

    async fn converse(&self, path: String) -> Result<Session> {
        let (input, mut waiting) = mpsc::channel::<SessionInput>(4);
        let frame = |input| Ok(Frame::data(Bytes::from(session_line(&input))));
        let body = StreamBody::new(poll_fn(move |context| {
            waiting.poll_recv(context).map(|it| it.map(frame))
        }));
        let request = hyper::Request::post(path).header(header::HOST, "ganger");
        let request = request.header(header::CONTENT_TYPE, "application/x-ndjson");
        let request = request.body(body.boxed_unsync()).map_err(Error::input)?;
        let stream = match &self.target {
            Target::Remote(remote) => {
                return Ok(Session { input, reply: remote.open(request).await? });
            }
            Target::Own(home, mode) => background::connect_or_start(home, *mode)?,
            Target::Shared(shared) => connect_to_shared(shared)?,
        };
        let stream = stream.set_nonblocking(true).and(tokio::net::UnixStream::from_std(stream));
        let mut link = shake_hands(stream.map_err(Error::failed)?).await.map_err(broken)?;
        Ok(Session {
            input,
            reply: Reply::of(link.send_request(request).await.map_err(broken)?).await?,
        })
    }
}
