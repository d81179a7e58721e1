//! `run --pty` and `run --stdin`.

use ganger_api::{ErrorKind, Job};
use ganger_client::{Client, Error::Disconnected};
use ganger_spec::Input;

use crate::{
    error::{Error, Result},
    follow::Console,
};

/// Feeds the job's task until that ends. A terminal is taken up again after the server's restart.
pub async fn feed(client: &Client, job: &Job, input: Input) -> Result<()> {
    let has_terminal = input == Input::Terminal;
    let mut console: Option<Console> = None;
    let mut last_failure = None;
    loop {
        let session = match client.attach(&job.id.into(), last_failure.take()).await {
            // The job has ended, or is about to, and `run` says how.
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(()),
            session => session?,
        };
        let console = match &mut console {
            Some(console) => {
                console.resume()?;
                console
            }
            None => console.insert(Console::new(has_terminal)?),
        };
        match console.relay(session, Vec::new()).await {
            Ok(_) | Err(Error::Client(Disconnected(_))) if !has_terminal => return Ok(()),
            // A task that was suspended or preempted is run again.
            Ok(_) => console.restore(),
            Err(Error::Client(error @ Disconnected(_))) => last_failure = Some(error),
            Err(other) => return Err(other),
        }
    }
}
