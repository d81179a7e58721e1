//! The tokens of a kubeconfig's `auth-provider: oidc`, which expire and must be refreshed.
//!
//! A provider may accept each refresh token only once, and `kubectl` uses the same ones. So all
//! clients share one [`Oidc`], which reads the kubeconfig before a refresh and writes it after.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use base64::prelude::*;
use http::{Request, Uri, header::CONTENT_TYPE};
use k8s_openapi::jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};

use super::{CALL_TIMEOUT, redact::describe};
use crate::json::text;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token is replaced this many seconds before it expires.
const EXPIRY_MARGIN: i64 = 10;

/// The `config` of an `auth-provider`.
type Settings = HashMap<String, String>;

/// One user's tokens. It has no `Debug`, because they are secret.
pub struct Oidc {
    settings: Mutex<Settings>,
    /// The kubeconfig that has the user, and the user's name in it.
    source: Option<(PathBuf, String)>,
}

fn users_in(file: &Path) -> impl Iterator<Item = (String, Settings)> + use<> {
    let users = Kubeconfig::read_from(file).map(|config| config.auth_infos).unwrap_or_default();
    users.into_iter().filter_map(|user| Some((user.name, user.auth_info?.auth_provider?.config)))
}

/// The id token, unless it is about to expire.
fn valid_token(settings: &Settings) -> Option<String> {
    let token = settings.get(ID_TOKEN)?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('='));
    let expiry = serde_json::from_slice::<Value>(&claims.ok()?).ok()?["exp"].as_f64()?;
    (Timestamp::now().as_second() + EXPIRY_MARGIN < expiry as i64).then(|| token.clone())
}

impl Oidc {
    /// `files` are the kubeconfigs from which the settings may have come.
    pub fn new(settings: Settings, files: &[PathBuf]) -> Self {
        let source = files.iter().find_map(|file| {
            let (name, _) = users_in(file).find(|(_, theirs)| *theirs == settings)?;
            Some((file.clone(), name))
        });
        Self { settings: settings.into(), source }
    }

    pub async fn token(&self) -> Result<String, String> {
        let mut settings = self.settings.lock().await;
        if let Some(token) = valid_token(&settings) {
            return Ok(token);
        }
        // The file's tokens are newer if somebody else has refreshed them, and older if it cannot
        // be written.
        let stored = self.source.as_ref().and_then(|(file, name)| {
            users_in(file).find(|(user, _)| user == name).map(|(_, stored)| stored)
        });
        let mut candidates = Vec::from_iter(stored.clone().into_iter().chain([settings.clone()]));
        candidates.dedup();
        let mut failure = String::new();
        for candidate in candidates {
            if let Some(token) = valid_token(&candidate) {
                *settings = candidate;
                return Ok(token);
            }
            match timeout(CALL_TIMEOUT, refresh(candidate)).await {
                Ok(Ok(fresh)) => {
                    if let (Some((file, _)), Some(stored)) = (&self.source, &stored)
                        && let Err(error) = save(file, stored, &fresh)
                    {
                        tracing::warn!("cannot save the new tokens in {}: {error}", file.display());
                    }
                    *settings = fresh;
                    return Ok(settings[ID_TOKEN].clone());
                }
                Ok(Err(cause)) => failure = cause,
                Err(_) => failure = "its provider does not answer".into(),
            }
        }
        Err(format!("the kubeconfig's OIDC token has expired, and cannot be refreshed: {failure}"))
    }
}

/// Trades the refresh token for new tokens.
async fn refresh(mut settings: Settings) -> Result<Settings, String> {
    let issuer = settings.get("idp-issuer-url").ok_or("it has no idp-issuer-url")?;
    let token = settings.get(REFRESH_TOKEN).ok_or("it has no refresh-token")?;
    let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let provider = ask(&settings, &discovery, None).await?;

    let encoded = |value: &str| utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
    let mut form = format!("grant_type=refresh_token&refresh_token={}", encoded(token));
    let id = encoded(settings.get("client-id").ok_or("it has no client-id")?);
    let secret = settings.get("client-secret").filter(|secret| !secret.is_empty());
    let methods = provider["token_endpoint_auth_methods_supported"].as_array();
    let takes_basic = methods.is_none_or(|methods| methods.contains(&json!("client_secret_basic")));
    let mut basic = None;
    match secret.map(|secret| encoded(secret)) {
        Some(secret) if takes_basic => {
            basic = Some(BASE64_STANDARD.encode(format!("{id}:{secret}")))
        }
        Some(secret) => form += &format!("&client_id={id}&client_secret={secret}"),
        None => form += &format!("&client_id={id}"),
    }
    let tokens =
        ask(&settings, text(&provider["token_endpoint"]), Some(Form { body: form, basic })).await?;
    let id_token = tokens["id_token"].as_str().ok_or("its provider sent no id_token")?;
    settings.insert(ID_TOKEN.into(), id_token.into());
    if let Some(next) = tokens["refresh_token"].as_str() {
        settings.insert(REFRESH_TOKEN.into(), next.into());
    }
    Ok(settings)
}

/// What is posted to a token endpoint.
struct Form {
    body: String,
    /// The client's credentials, if they go in a header.
    basic: Option<String>,
}

/// Calls the provider as a cluster would be called, so that the same proxy settings hold.
async fn ask(settings: &Settings, url: &str, form: Option<Form>) -> Result<Value, String> {
    let url: Uri = url.parse().map_err(|_| "its provider's address is no URL")?;
    let (Some(scheme), Some(host)) = (url.scheme(), url.authority()) else {
        return Err("its provider's address is no URL".into());
    };
    let server = json!({
        "server": format!("{scheme}://{host}"),
        "certificate-authority": settings.get("idp-certificate-authority"),
        "certificate-authority-data": settings.get("idp-certificate-authority-data"),
    });
    let config = json!({
        "current-context": "provider", "clusters": [{"name": "provider", "cluster": server}],
        "contexts": [{"name": "provider", "context": {"cluster": "provider"}}],
    });
    let config = serde_json::from_value(config).map_err(|error| error.to_string())?;
    let config = kube::Config::from_custom_kubeconfig(config, &KubeConfigOptions::default()).await;
    let client = kube::Client::try_from(config.map_err(|error| describe(&error))?);

    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let request = match form {
        None => Request::get(path).body(Vec::new()),
        Some(Form { body, basic }) => {
            let mut request =
                Request::post(path).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            if let Some(basic) = basic {
                request = request.header("Authorization", format!("Basic {basic}"));
            }
            request.body(body.into_bytes())
        }
    };
    let request = request.map_err(|error| error.to_string())?.map(Into::into);
    let answer = client.map_err(|error| describe(&error))?.send(request).await;
    let answer = answer.map_err(|error| describe(&error))?;
    // The body of a refusal may quote the token.
    if !answer.status().is_success() {
        return Err(format!("its provider answered {}", answer.status()));
    }
    let body = answer.into_body().collect_bytes().await.map_err(|error| describe(&error))?;
    serde_json::from_slice(&body).map_err(|_| "its provider did not answer in JSON".into())
}

/// Replaces the tokens in the file's text, which keeps its comments and its layout.
fn save(file: &Path, old: &Settings, new: &Settings) -> io::Result<()> {
    let file = fs::canonicalize(file)?;
    let mut content = fs::read_to_string(&file)?;
    for key in [ID_TOKEN, REFRESH_TOKEN] {
        if let (Some(old), Some(new)) = (old.get(key).filter(|old| !old.is_empty()), new.get(key)) {
            content = content.replace(old, new);
        }
    }
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    draft.write_all(content.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    Ok(())
}
