//! What the leader tells the world outside: balancers and webhooks. It runs beside the
//! controller, which never waits for it and is told only how each call went.

mod balancers;
mod command;
mod post;
mod webhooks;

use std::sync::Arc;

pub use post::Url;
pub use webhooks::new_signing_secret;

use crate::app::App;

pub async fn run(app: &Arc<App>) {
    let poster = post::Poster::new();
    tokio::join!(balancers::serve(app, &poster), webhooks::serve(app, &poster));
}
