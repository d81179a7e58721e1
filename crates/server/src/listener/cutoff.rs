//! Cutting a request or a reply off, wherever it has got to.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures_util::future::BoxFuture;
use ganger_api::Error;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

struct BodyUntil {
    body: Body,
    /// `None` once the body has been cut off.
    end: Option<BoxFuture<'static, Error>>,
}

/// A body that fails once `end` has come.
pub fn body_until(body: Body, end: impl Future<Output = Error> + Send + 'static) -> Body {
    Body::new(BodyUntil { body, end: Some(Box::pin(end)) })
}

/// A reply that is cut off once `end` has come. If it has not begun by then, the error is the
/// reply.
pub async fn reply_until(
    reply: impl Future<Output = Result<Response, Error>>,
    end: impl Future<Output = Error> + Send + 'static,
) -> Result<Response, Error> {
    let mut end = Box::pin(end);
    tokio::select! {
        biased;
        error = &mut end => Err(error),
        reply = reply => Ok(reply?.map(|body| body_until(body, end))),
    }
}

impl HttpBody for BodyUntil {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some(end) = &mut self.end else { return Poll::Ready(None) };
        if let Poll::Ready(error) = end.as_mut().poll(context) {
            self.end = None;
            return Poll::Ready(Some(Err(axum::Error::new(error))));
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
