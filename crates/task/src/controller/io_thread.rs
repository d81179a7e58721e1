//! A thread that runs async work for callers that block.

use std::{io, pin::Pin, sync::mpsc, thread};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A thread with a tokio runtime of its own, which ends when this is dropped.
///
/// hyper is async, and this crate's calls block. A runtime on the caller's thread would panic if
/// the caller were inside one already, so callers only wait on a plain channel. The work of several
/// callers goes on at the same time.
pub struct IoThread {
    queue: UnboundedSender<Work>,
}

impl IoThread {
    pub fn start() -> io::Result<Self> {
        let (queue, mut queued) = unbounded_channel::<Work>();
        let (report, started) = mpsc::channel();
        thread::Builder::new().name("ganger-task".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    let _ = report.send(Ok(()));
                    while let Some(work) = queued.recv().await {
                        tokio::spawn(work);
                    }
                }),
                Err(error) => _ = report.send(Err(error)),
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { queue })
    }

    /// Blocks until `work` is done.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (report, outcome) = mpsc::channel();
        // If the thread is gone, `report` is dropped with the work, and the wait below fails.
        let _ = self.queue.send(Box::pin(async move {
            let _ = report.send(work.await);
        }));
        outcome.recv().map_err(io::Error::other)?
    }
}
