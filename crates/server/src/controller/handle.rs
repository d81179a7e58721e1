//! How requests reach the controller's thread.

use std::sync::mpsc::Sender;

use ganger_api::Error;
use ganger_core::Time;
use ganger_spec::JobId;
use tokio::sync::oneshot;

use super::thread::{Answer, Controller, ControllerThread, Input};
use crate::access::Caller;

/// Sends closures to the controller's thread, and waits for their results without blocking.
///
/// A change is answered only once it is stored, and is made even if its caller has gone by then.
/// After the term has ended, every call fails as unavailable.
#[derive(Clone)]
pub struct ControllerHandle(Sender<Input>);

fn stopping<T>(_: T) -> Error {
    Error::unavailable("the server is stopping, or has ceased to lead")
}

impl ControllerHandle {
    pub fn new(inputs: Sender<Input>) -> Self {
        Self(inputs)
    }

    /// Ends the term, once what came before is dealt with.
    pub fn stop(&self) {
        let _ = self.0.send(Input::Stop);
    }

    /// Runs `ask` after the next commit, so that it sees only what is stored.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut ControllerThread) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let question = move |thread: Result<&mut ControllerThread, Error>| {
            drop(reply.send(thread.and_then(ask)))
        };
        self.0.send(Input::Question(Box::new(question))).map_err(stopping)?;
        answer.await.map_err(stopping)?
    }

    /// Makes a change, and describes the jobs that it names once it is durable.
    pub async fn change(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut Controller, Time) -> Result<Vec<JobId>, Error> + Send + 'static,
    ) -> Result<Vec<ganger_api::Job>, Error> {
        let actor = caller.name.clone();
        let change = move |controller: &mut Controller, now| {
            controller.on_behalf_of(actor, |controller| change(controller, now))
        };
        self.change_then(change, |thread, ids| {
            ids.into_iter().map(|id| thread.controller.summary(thread.clock.now(), id)).collect()
        })
        .await
    }

    /// Makes a change that leaves no event behind. The server's log says who asked for `action`,
    /// once it is durable.
    pub async fn administer<A: Send + 'static, T: Send + 'static>(
        &self,
        caller: &Caller,
        action: String,
        change: impl FnOnce(&mut Controller, Time) -> Result<A, Error> + Send + 'static,
        describe: impl FnOnce(&mut ControllerThread, A) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let line = format!("{} asked to {action}", caller.name);
        self.change_then(change, move |thread, made| {
            tracing::info!("{line}");
            describe(thread, made)
        })
        .await
    }

    /// Makes a change, and returns its result once it is durable.
    pub async fn commit<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Controller, Time) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.change_then(change, |_, made| Ok(made)).await
    }

    /// Runs `change` in the next step. If it succeeds, `describe` makes the reply after the commit.
    pub async fn change_then<A: Send + 'static, T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Controller, Time) -> Result<A, Error> + Send + 'static,
        describe: impl FnOnce(&mut ControllerThread, A) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let request = move |thread: Result<&mut ControllerThread, Error>| -> Option<Answer> {
            match thread.and_then(|thread| change(&mut thread.controller, thread.clock.now())) {
                Ok(made) => Some(Box::new(move |thread| {
                    drop(reply.send(thread.and_then(|thread| describe(thread, made))));
                })),
                Err(error) => {
                    drop(reply.send(Err(error)));
                    None
                }
            }
        };
        self.0.send(Input::Change(Box::new(request))).map_err(stopping)?;
        answer.await.map_err(stopping)?
    }
}
