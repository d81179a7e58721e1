//! The routes about tokens, webhooks and restrictions.

use ganger_api::{IssuedToken, NewToken, NewWebhook, Restrict, Restrictions, Token, Webhook};
use ganger_spec::Name;

use crate::{
    client::{Client, Retry},
    error::Result,
    transport::{Request, item_path},
};

impl Client {
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.get("/v1/tokens".into(), &()).await
    }

    /// The reply is the only place where the token's secret is ever shown.
    pub async fn create_token(&self, token: &NewToken) -> Result<IssuedToken> {
        self.call(&Request::post("/v1/tokens".into(), token)?, Retry::Never).await
    }

    pub async fn revoke_token(&self, name: &Name) -> Result<Token> {
        self.call(&Request::delete(item_path("tokens", name, "")), Retry::Never).await
    }

    pub async fn webhooks(&self) -> Result<Vec<Webhook>> {
        self.get("/v1/webhooks".into(), &()).await
    }

    pub async fn add_webhook(&self, webhook: &NewWebhook) -> Result<Webhook> {
        self.call(&Request::post("/v1/webhooks".into(), webhook)?, Retry::Never).await
    }

    pub async fn remove_webhook(&self, name: &Name) -> Result<Webhook> {
        self.call(&Request::delete(item_path("webhooks", name, "")), Retry::Never).await
    }

    pub async fn restrictions(&self) -> Result<Restrictions> {
        self.get("/v1/restrictions".into(), &()).await
    }

    pub async fn restrict(&self, change: &Restrict) -> Result<Restrictions> {
        self.call(&Request::post("/v1/restrictions".into(), change)?, Retry::AfterOutage).await
    }
}
