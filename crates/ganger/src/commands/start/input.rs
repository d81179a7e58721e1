//! Being the input of a job's task, under `run --pty`, `run --stdin` and `attach`.

use ganger_api::{ErrorKind, Job};
use ganger_client::{Client, Error::Disconnected};

use crate::{
    error::{Error, Result},
    follow::{Connection, Console, SessionEnd},
    output::out,
    view,
};

/// Feeds the job's task until that ends. A terminal is taken up again after the server's restart.
pub async fn feed(client: &Client, job: &Job, connection: Connection) -> Result<()> {
    let title = view::job::title(job);
    let mut console: Option<Console> = None;
    let mut last_failure = None;
    let how = loop {
        let session = match client.attach(&job.id.into(), last_failure.take()).await {
            // The job has ended, or is about to, and the caller says how.
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(()),
            session => session?,
        };
        let console = match &mut console {
            Some(console) => {
                console.resume()?;
                console
            }
            None => {
                if connection.has_detach_keys() {
                    out::note(format_args!("ganger: Ctrl-B and then d leaves {title} running"));
                }
                console.insert(Console::new(connection)?)
            }
        };
        match console.relay(session, Vec::new()).await {
            Ok(_) | Err(Error::Client(Disconnected(_))) if !connection.has_terminal() => {
                return Ok(());
            }
            Ok(SessionEnd::Detached) => break "goes on",
            Ok(SessionEnd::Replaced) => break "was attached to from elsewhere",
            // A task that was suspended or preempted is run again.
            Ok(SessionEnd::Exited(_) | SessionEnd::Closed) => console.restore(),
            Err(Error::Client(error @ Disconnected(_))) => last_failure = Some(error),
            Err(other) => return Err(other),
        }
    };
    Err(Error::Detached(format!("{title} {how}; `ganger attach {}` takes it up again", job.id)))
}
