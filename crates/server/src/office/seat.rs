//! Who leads, as far as this controller knows.

use std::sync::Arc;

use axum::Router;
use tokio::sync::watch;

use super::Candidate;
use crate::app::App;

#[derive(Clone)]
pub enum Seat {
    /// With the reason, in words.
    Vacant(String),
    Leading {
        app: Arc<App>,
        routes: Router,
    },
    Following(Arc<Candidate>),
}

/// Any change ends what was begun under the seat before.
pub type Seats = watch::Receiver<Seat>;

/// Starts `work` whenever this controller begins to lead, and drops it when that ends.
pub async fn while_leading<F: Future<Output = ()>>(mut seats: Seats, work: impl Fn(Arc<App>) -> F) {
    loop {
        let seat = seats.borrow_and_update().clone();
        let working = async {
            if let Seat::Leading { app, .. } = seat {
                work(app).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            changed = seats.changed() => if changed.is_err() { return },
            () = working => {}
        }
    }
}
