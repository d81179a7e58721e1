//! One POST of JSON, bounded in time.

use std::{str::FromStr, time::Duration};

use axum::body::Body;
use ganger_client::net::{Address, Dialer, Trust};
use ganger_spec::BadValue;
use hyper::{Request, Uri, header};
use tokio::time::timeout;

const POST_TIMEOUT: Duration = Duration::from_secs(15);

/// A hook's URL. Its path often is a secret, so the type has no `Debug`, and messages name only
/// the address.
pub struct Url {
    address: Address,
    path: String,
}

impl FromStr for Url {
    type Err = BadValue;

    /// The error does not quote the text, as such a URL is often a secret.
    fn from_str(text: &str) -> Result<Self, BadValue> {
        let parse = || {
            let uri: Uri = text.parse().ok()?;
            let address = format!("{}://{}", uri.scheme_str()?, uri.authority()?).parse().ok()?;
            let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            Some(Self { address, path: format!("{}{query}", uri.path()) })
        };
        parse().ok_or_else(|| {
            BadValue("a URL is http[s]://HOST[:PORT][/PATH], with no user in it".into())
        })
    }
}

/// An HTTP client for hooks, which opens a connection for each call.
pub struct Poster(Dialer);

impl Poster {
    pub fn new() -> Self {
        let trust = Trust { allows_plain: true, ..Trust::default() };
        Self(Dialer::new(&trust).expect("it has no file to read"))
    }

    /// Only a status of 2xx is a success. A redirect is not followed, and the reply is not read.
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, String)],
        json: String,
    ) -> Result<(), String> {
        let Url { address, path } = url.parse().map_err(|BadValue(message)| message)?;
        let mut request = Request::post(path)
            .header(header::HOST, address.authority())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, concat!("ganger/", env!("CARGO_PKG_VERSION")));
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        let exchange = async {
            let mut connection = self.0.dial(&address).await?;
            anyhow::Ok(connection.send_request(request.body(Body::from(json))?).await?.status())
        };
        match timeout(POST_TIMEOUT, exchange).await {
            Ok(Ok(status)) if status.is_success() => Ok(()),
            Ok(Ok(status)) => Err(format!("{address} answered {status}")),
            Ok(Err(error)) => Err(format!("{address}: {error:#}")),
            Err(_) => Err(format!("{address} did not answer within {POST_TIMEOUT:?}")),
        }
    }
}
