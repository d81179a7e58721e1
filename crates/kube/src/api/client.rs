//! The client through which every call to the cluster goes, and the span around each call.

use std::{
    collections::HashMap,
    error::Error,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use kube::client::{Body, ClientBuilder};
use tokio::time::Instant;
use tower_layer::layer_fn;
use tower_service::Service;
use tracing::{Instrument, Span, debug, debug_span};

use super::{oidc::Oidc, redact::redacted};

type BoxError = Box<dyn Error + Send + Sync>;

/// When the API server last accepted a watch, by the path of its collection.
///
/// The library reopens a watch without a word, so on a quiet collection nothing else shows that
/// the watch is alive.
#[derive(Clone, Default)]
pub struct OpenedWatches(Arc<Mutex<HashMap<String, Instant>>>);

impl OpenedWatches {
    pub fn last(&self, path: &str) -> Option<Instant> {
        self.lock().get(path).copied()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

/// How to reach a cluster, and who to be there. Clones share their credentials.
#[derive(Clone)]
pub struct Access {
    pub(crate) config: kube::Config,
    oidc: Option<Arc<Oidc>>,
}

impl Access {
    /// `files` are the kubeconfigs from which `config` may have come.
    pub fn new(mut config: kube::Config, files: &[PathBuf]) -> Self {
        let provider = config.auth_info.auth_provider.take_if(|provider| provider.name == "oidc");
        Self { config, oidc: provider.map(|provider| Oidc::new(provider.config, files).into()) }
    }
}

/// A client that logs each call at debug level. The caller must be within a tokio runtime.
pub fn connect(
    Access { config, oidc }: Access,
    opened: &OpenedWatches,
) -> kube::Result<kube::Client> {
    let namespace = config.default_namespace.clone();
    let layer = layer_fn(|inner| Traced { inner, opened: opened.clone() });
    let client = ClientBuilder::try_from(config)?.with_layer(&layer).build();
    Ok(match oidc {
        Some(oidc) => kube::Client::new(WithToken { client, oidc }, namespace),
        None => client,
    })
}

/// Gives each call an OIDC token that has not expired.
struct WithToken {
    client: kube::Client,
    oidc: Arc<Oidc>,
}

impl Service<Request<Body>> for WithToken {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let client = self.client.clone();
        let oidc = Arc::clone(&self.oidc);
        Box::pin(async move {
            // A refresh that was dropped with its caller could spend the only refresh token.
            let token = tokio::spawn(async move { oidc.token().await }).await??;
            let mut header = HeaderValue::try_from(format!("Bearer {token}"))?;
            header.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, header);
            Ok(client.send(request).await?)
        })
    }
}

/// Logs the verb, path, status and duration of each call. It leaves out headers, bodies and the
/// query, which holds the command of an `exec`.
struct Traced<S> {
    inner: S,
    opened: OpenedWatches,
}

impl<S, B> Service<Request<Body>> for Traced<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError>,
    S::Future: Send + 'static,
{
    type Response = Response<B>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<B>, BoxError>>;

    fn poll_ready(&mut self, task: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(task)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let uri = request.uri().clone();
        let is_watch = uri.query().unwrap_or_default().split('&').any(|pair| pair == "watch=true");
        let verb = if is_watch { "WATCH" } else { request.method().as_str() };
        let span = debug_span!("cluster_call", %verb, path = %uri.path());
        let mut call = OpenCall { span: span.clone(), began: Instant::now(), status: None };
        let opened = self.opened.clone();
        let answer = self.inner.call(request).instrument(span);
        Box::pin(async move {
            let response = answer.await.map_err(|error| match redacted(&*error) {
                Some(words) => words.into(),
                None => error,
            })?;
            call.status = Some(response.status().as_u16());
            drop(call);
            if is_watch && response.status().is_success() {
                opened.lock().insert(uri.path().to_owned(), Instant::now());
            }
            Ok(response)
        })
    }
}

/// Logs the end of a call when it is dropped, so that one which times out is logged too.
struct OpenCall {
    span: Span,
    began: Instant,
    status: Option<u16>,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        self.span.in_scope(|| match self.status {
            Some(status) => debug!(status, ?duration, "answered"),
            None => debug!(?duration, "no answer"),
        });
    }
}
