//! The leader's calls to balancers and webhooks. They are made beside the controller, which never
//! waits for one and is told only how each went.

mod balancers;
mod command;
mod post;
mod webhooks;

use std::sync::Arc;

pub use post::Url;
pub use webhooks::new_signing_secret;

use crate::term::Term;

/// Makes the calls of one term. It never returns, and is dropped when the term ends.
pub async fn run(term: &Arc<Term>) {
    let poster = post::Poster::new();
    tokio::join!(balancers::serve(term, &poster), webhooks::serve(term, &poster));
}
