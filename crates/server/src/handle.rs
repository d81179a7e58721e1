//! How requests reach the controller's thread.

use std::sync::mpsc::Sender;

use ganger_api::Error;
use ganger_core::Time;
use ganger_spec::JobId;
use tokio::sync::oneshot;

use crate::{
    access::Caller,
    driver::{Answer, Control, Driver, Input},
};

#[derive(Clone)]
pub struct Handle(pub Sender<Input>);

fn stopping<T>(_: T) -> Error {
    Error::unavailable("the server is stopping, or has ceased to lead")
}

impl Handle {
    /// Ends the term, once what came before is dealt with.
    pub fn stop(&self) {
        let _ = self.0.send(Input::Stop);
    }

    /// `ask` sees only what is committed.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Driver) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let question =
            move |driver: Result<&mut Driver, Error>| drop(reply.send(driver.and_then(ask)));
        self.0.send(Input::Question(Box::new(question))).map_err(stopping)?;
        answer.await.map_err(stopping)?
    }

    /// Makes a change, and describes the jobs that it names once it is durable.
    pub async fn change(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut Control, Time) -> Result<Vec<JobId>, Error> + Send + 'static,
    ) -> Result<Vec<ganger_api::Job>, Error> {
        let actor = caller.name.clone();
        let change =
            move |control: &mut Control, now| control.on_behalf_of(actor, |it| change(it, now));
        self.change_then(change, |driver, ids| {
            ids.into_iter().map(|id| driver.control.summary(driver.clock.now(), id)).collect()
        })
        .await
    }

    /// A change that leaves no event behind. The server's log notes it once it
    /// is durable, even if its caller has gone by then.
    pub async fn administer<A: Send + 'static, T: Send + 'static>(
        &self,
        caller: &Caller,
        deed: String,
        change: impl FnOnce(&mut Control, Time) -> Result<A, Error> + Send + 'static,
        describe: impl FnOnce(&mut Driver, A) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let line = format!("{} asked to {deed}", caller.name);
        self.change_then(change, move |driver, made| {
            tracing::info!("{line}");
            describe(driver, made)
        })
        .await
    }

    pub async fn change_then<A: Send + 'static, T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Control, Time) -> Result<A, Error> + Send + 'static,
        describe: impl FnOnce(&mut Driver, A) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let request = move |driver: Result<&mut Driver, Error>| -> Option<Answer> {
            match driver.and_then(|driver| change(&mut driver.control, driver.clock.now())) {
                Ok(made) => Some(Box::new(move |driver| {
                    drop(reply.send(driver.and_then(|driver| describe(driver, made))));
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
