//! What Ctrl-C and SIGTERM do to `run`. SIGHUP keeps its default, which ends only this process.

use std::{process, thread, time::Duration};

use futures_util::FutureExt;
use ganger_api::{ErrorKind, Job, Part};
use ganger_client::Client;
use ganger_spec::JobId;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};

use crate::{
    commands::runtime,
    error::{Error, Result},
    output::out,
    view::Progress,
};

/// `timeout` and the like signal a process and then its group, which is one request, not two.
const DEBOUNCE: Duration = Duration::from_millis(20);
/// How long leaving waits for a terminal that takes no output.
const CLEARING_TIMEOUT: Duration = Duration::from_millis(500);
const INTERRUPTED: i32 = 128 + libc::SIGINT;

/// The first signal cancels, the second forces, and the third leaves. They are handled on a thread
/// of their own, since the main one can be stuck writing to a pipe that nobody reads.
pub struct Interrupts(watch::Sender<Vec<JobId>>);

impl Interrupts {
    pub fn catch(client: &Client, progress: &Progress) -> Result<Self> {
        let runtime = runtime()?;
        let mut signals = {
            let _context = runtime.enter();
            let catch = |kind| signal(kind).map_err(Error::failed);
            Signals {
                interrupt: catch(SignalKind::interrupt())?,
                terminate: catch(SignalKind::terminate())?,
            }
        };
        let (sender, jobs) = watch::channel(Vec::new());
        let client = client.clone();
        let progress = progress.clone();
        let handle = async move {
            for (force, remark) in [
                (false, "ganger: cancelling; interrupt again to kill at once"),
                (true, "ganger: killing; interrupt again to leave without waiting"),
            ] {
                signals.next().await;
                tokio::spawn(cancel_once_submitted(client.clone(), jobs.clone(), force));
                // Standard error can be stuck as well.
                let progress = progress.clone();
                tokio::spawn(ganger_blocking::run(move || progress.note(remark)));
            }
            signals.next().await;
            // Leaving while the live rows are out of the way keeps them out of the scrollback.
            tokio::spawn(ganger_blocking::run(move || {
                progress.above::<()>(|| process::exit(INTERRUPTED))
            }));
            tokio::time::sleep(CLEARING_TIMEOUT).await;
            process::exit(INTERRUPTED)
        };
        thread::Builder::new().spawn(move || runtime.block_on(handle)).map_err(Error::failed)?;
        Ok(Self(sender))
    }

    /// Names the jobs to cancel, also for a signal that has come already.
    pub fn set_jobs(&self, jobs: &[Job]) {
        self.0.send_replace(jobs.iter().map(|job| job.id).collect());
    }
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    /// Waits for either signal, and swallows any that follow it at once.
    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        tokio::time::sleep(DEBOUNCE).await;
        self.interrupt.recv().now_or_never();
        self.terminate.recv().now_or_never();
    }
}

async fn cancel_once_submitted(client: Client, mut jobs: watch::Receiver<Vec<JobId>>, force: bool) {
    if let Ok(jobs) = jobs.wait_for(|jobs| !jobs.is_empty()).await.map(|jobs| jobs.clone()) {
        cancel_all(&client, jobs, force).await;
    }
}

/// Cancels those of the jobs that have not ended.
pub async fn cancel_all(client: &Client, jobs: Vec<JobId>, force: bool) {
    // Last first, or the end of one job could start another that waits for it.
    for job in jobs.into_iter().rev() {
        if let Err(error) = client.cancel(&job.into(), &Part::default(), force).await
            && !error.is(ErrorKind::Conflict)
            && !error.is(ErrorKind::NotFound)
        {
            out::report(error);
        }
    }
}
