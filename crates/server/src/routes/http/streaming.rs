//! Responses that are sent as they are made.

use std::io;

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use ganger_api::Error;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::term::readers;

/// The sending end of a streamed response. A slow client holds back only its own stream.
pub struct Lines(mpsc::Sender<Vec<u8>>);

impl Lines {
    pub async fn send<T: Serialize>(
        &self,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for value in values {
            serde_json::to_writer(&mut bytes, &value).map_err(Error::unavailable)?;
            bytes.push(b'\n');
        }
        self.send_bytes(bytes).await
    }

    pub async fn send_bytes(&self, bytes: Vec<u8>) -> Result<(), Error> {
        if bytes.is_empty() { Ok(()) } else { self.0.send(bytes).await.map_err(Error::unavailable) }
    }
}

/// Writing blocks while the client is behind, so it must not be done on the async runtime.
impl io::Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(bytes.to_vec())
            .map_err(|_| io::Error::other("its client has gone"))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Like [`stream_of`], with one JSON value a line.
pub fn stream<F>(produce: impl FnOnce(Lines) -> F) -> Response
where
    F: Future<Output = Result<(), Error>> + Send + 'static,
{
    stream_of("application/x-ndjson", produce)
}

/// Runs `produce` until it ends or the client leaves. If it fails, the response is cut off, and
/// the client learns the cause when it asks again.
pub fn stream_of<F>(content_type: &'static str, produce: impl FnOnce(Lines) -> F) -> Response
where
    F: Future<Output = Result<(), Error>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(2);
    let client = sender.clone();
    let produce = produce(Lines(sender));
    let produce = readers::on_behalf_of(readers::current_user(), produce);
    let task = tokio::spawn(async move {
        tokio::select! {
            result = produce => result,
            () = client.closed() => Ok(()),
        }
    });
    let lines = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let failure = futures_util::stream::unfold(Some(task), async |task| match task?.await {
        Ok(Err(error)) => Some((Err(error), None)),
        Ok(Ok(())) | Err(_) => None,
    });
    let body = lines.map(Ok).chain(failure);
    ([(header::CONTENT_TYPE, content_type)], Body::from_stream(body)).into_response()
}
