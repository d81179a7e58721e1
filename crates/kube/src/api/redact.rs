//! The client library's errors, without the credentials that some of them quote.

use std::error::Error;

use http::Uri;
use kube::{client::AuthError, config::KubeconfigError};

/// Describes any error of the client library, in words that are safe to log, store and show.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    redacted(error).unwrap_or_else(|| error.to_string())
}

/// Other words for an error, if it or one of its causes could quote a credential.
pub(super) fn redacted(error: &(dyn Error + 'static)) -> Option<String> {
    // The parser shows the lines around a mistake, and one of them may hold a token or a key.
    if let Some(KubeconfigError::Parse(mistake)) = error.downcast_ref() {
        return Some(match mistake.location() {
            Some(at) => format!(
                "the kubeconfig has a mistake at line {}, column {}",
                at.line(),
                at.column()
            ),
            None => "the kubeconfig is not valid".to_owned(),
        });
    }
    if let Some(kube::Error::ProxyProtocolUnsupported { proxy_url }) = error.downcast_ref() {
        return Some(format!(
            "the proxy {} has an unsupported protocol",
            without_password(proxy_url)
        ));
    }
    // A credential plugin's standard output is the credential. Its standard error is for people.
    match error.downcast_ref() {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            Some(format!("the credential plugin {cmd} failed ({}): {}", out.status, said.trim()))
        }
        Some(AuthError::AuthExecParse(_) | AuthError::ParseTokenKey(_)) => {
            Some("the credential plugin printed something that is not a credential".to_owned())
        }
        _ => redacted(error.source()?),
    }
}

/// The URL without the `user:password@` that it may have.
pub fn without_password(url: &Uri) -> String {
    let text = url.to_string();
    match url.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        Some((credentials, _)) => text.replacen(&format!("{credentials}@"), "", 1),
        None => text,
    }
}
