//! Routes about tokens. Each change is in force by the time that it is answered.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{AccessRole, Error, IssuedToken, NewToken, Rights, Token, word};
use ganger_controller::TokenRecord;
use ganger_linux::Account;

use super::http::{Payload, Refusals, Reply, TokenPath};
use crate::{
    access::{self, Caller},
    controller::ControllerThread,
    os::blocking,
    term::Term,
};

/// With so many grants of the longest names, a token is still far smaller than a value of the
/// store.
const MOST_GRANTS: usize = 256;
/// The longest name that Kubernetes allows a service account.
const LONGEST_GRANT: usize = 253;

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", responses((status = 200, body = Vec<Token>), Refusals))]
pub async fn list_tokens(State(term): State<Arc<Term>>) -> Reply<Vec<Token>> {
    Ok(Json(term.keyring.list()))
}

/// Make a token
#[utoipa::path(post, path = "/v1/tokens", request_body = NewToken, responses((status = 200, body = IssuedToken), Refusals))]
pub async fn create_token(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Payload(NewToken { name, rights, account }): Payload<NewToken>,
) -> Reply<IssuedToken> {
    check_rights(&rights)?;
    let needs_account = term.server.sharing.is_some() && rights.role > AccessRole::Viewer;
    let account = match account {
        None if needs_account => Some(name.to_string()),
        given => given,
    };
    let account = account_for(&term, &caller, account).await?;
    let action = format!("create the {} token {name}", word(rights.role));
    let created_at = jiff::Timestamp::now();
    let created_by = caller.name.clone();
    let token = Token { name, rights, account, created_at, created_by };
    let secret = access::new_secret()?;
    let record = TokenRecord { token: token.clone(), hash: access::hash(&secret) };
    term.controller
        .administer(&caller, action, |controller, _| controller.create_token(record), publish)
        .await?;
    Ok(Json(IssuedToken { token, secret }))
}

/// Revoke a token
///
/// Its open requests are cut off. Its jobs go on.
#[utoipa::path(delete, path = "/v1/tokens/{token}", params(TokenPath), responses((status = 200, body = Token), Refusals))]
pub async fn revoke_token(
    State(term): State<Arc<Term>>,
    caller: Caller,
    TokenPath(name): TokenPath,
) -> Reply<Token> {
    let action = format!("revoke the token {name}");
    let revoked = term.controller.administer(
        &caller,
        action,
        move |controller, _| controller.revoke_token(&name),
        publish,
    );
    Ok(Json(revoked.await?))
}

/// Whoever makes a token can use it, so only root makes one for another's account.
async fn account_for(
    term: &Term,
    caller: &Caller,
    name: Option<String>,
) -> Result<Option<String>, Error> {
    let Some(name) = name else { return Ok(None) };
    if term.server.sharing.is_none() {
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

fn publish<T>(thread: &mut ControllerThread, reply: T) -> Result<T, Error> {
    thread.publish_tokens();
    Ok(reply)
}

fn check_rights(rights: &Rights) -> Result<(), Error> {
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
