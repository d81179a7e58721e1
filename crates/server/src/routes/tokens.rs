//! Routes about tokens. Each change is in force by the time that it is answered.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{AccessRole, Error, IssuedToken, NewToken, Rights, Token, word};
use ganger_controller::TokenRecord;
use ganger_linux::Account;

use super::http::{Payload, Refusals, Reply, TokenPath};
use crate::{
    access::{self, Caller},
    app::{App, blocking},
    driver::Driver,
};

/// With the longest names, a token is still far smaller than a value of the store.
const MOST_GRANTS: usize = 256;
/// As Kubernetes has it for a service account.
const LONGEST_GRANT: usize = 253;

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", responses((status = 200, body = Vec<Token>), Refusals))]
pub async fn list_tokens(State(app): State<Arc<App>>) -> Reply<Vec<Token>> {
    Ok(Json(app.keyring.list()))
}

/// Make a token
#[utoipa::path(post, path = "/v1/tokens", request_body = NewToken, responses((status = 200, body = IssuedToken), Refusals))]
pub async fn create_token(
    State(app): State<Arc<App>>,
    caller: Caller,
    Payload(NewToken { name, rights, account }): Payload<NewToken>,
) -> Reply<IssuedToken> {
    check(&rights)?;
    let needs_account = app.host.sharing.is_some() && rights.role > AccessRole::Viewer;
    let account = account.or_else(|| needs_account.then(|| name.to_string()));
    let account = account_for(&app, &caller, account).await?;
    let deed = format!("create the {} token {name}", word(rights.role));
    let (created_at, created_by) = (jiff::Timestamp::now(), caller.name.clone());
    let (token, secret) =
        (Token { name, rights, account, created_at, created_by }, access::new_secret()?);
    let record = TokenRecord { token: token.clone(), hash: access::hash(&secret) };
    app.driver
        .administer(&caller, deed, |control, _| control.create_token(record), publish)
        .await?;
    Ok(Json(IssuedToken { token, secret }))
}

/// Revoke a token
///
/// Its open requests are cut off. Its jobs go on.
#[utoipa::path(delete, path = "/v1/tokens/{token}", params(TokenPath), responses((status = 200, body = Token), Refusals))]
pub async fn revoke_token(
    State(app): State<Arc<App>>,
    caller: Caller,
    TokenPath(name): TokenPath,
) -> Reply<Token> {
    let deed = format!("revoke the token {name}");
    let revoked = app.driver.administer(
        &caller,
        deed,
        move |control, _| control.revoke_token(&name),
        publish,
    );
    Ok(Json(revoked.await?))
}

/// Whoever makes a token can use it, so only root makes one for another's account.
async fn account_for(
    app: &App,
    caller: &Caller,
    name: Option<String>,
) -> Result<Option<String>, Error> {
    let Some(name) = name else { return Ok(None) };
    if app.host.sharing.is_none() {
        return Err(Error::invalid("only a shared server runs tasks as other accounts"));
    }
    let account = blocking(move || Account::named(&name).map_err(Error::invalid)).await?;
    match &caller.account {
        Some(own) if own.uid() != 0 && own.uid() != account.uid() => {
            Err(Error::forbidden(format!("only root may make a token for {}", account.name)))
        }
        _ => Ok(Some(account.name)),
    }
}

fn publish<T>(driver: &mut Driver, reply: T) -> Result<T, Error> {
    driver.publish_tokens();
    Ok(reply)
}

fn check(rights: &Rights) -> Result<(), Error> {
    let Rights { role, queues, namespaces, service_accounts, .. } = rights;
    let is_name = |name: &&String| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        (1..=LONGEST_GRANT).contains(&name.len()) && name.chars().all(is_allowed)
    };
    if *role != AccessRole::Submitter && *rights != Rights::from(*role) {
        return Err(Error::invalid(
            "only a submitter is held to queues, namespaces and the like: a viewer can run \
             nothing, and an admin anything",
        ));
    }
    if queues.len() + namespaces.len() + service_accounts.len() > MOST_GRANTS {
        return Err(Error::invalid(format!(
            "a token has at most {MOST_GRANTS} queues, namespaces and service accounts"
        )));
    }
    match namespaces.iter().chain(service_accounts).find(|name| !is_name(name)) {
        Some(name) => Err(Error::invalid(format!("{name:?} is not a name in Kubernetes"))),
        None => Ok(()),
    }
}
