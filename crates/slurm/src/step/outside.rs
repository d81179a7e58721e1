//! An `srun` that runs outside its job.

use std::{
    env,
    io::{self, IsTerminal},
    os::fd::AsFd,
};

use rustix::{fs::Mode, process::umask};

use super::{input, terminal::SavedSettings};
use crate::{
    allocation::{Call, Reply, Spool},
    error::{Error, Result},
    job::variables,
    process::Signals,
    values::Status,
};

/// Has the job's supervisor run an `srun` with these words, on this process's streams. Returns how
/// that ended, or `None` if the job ended first.
pub async fn run_outside(
    spool: &Spool,
    words: Vec<String>,
    has_terminal: bool,
    signals: &mut Signals,
) -> Result<Option<Status>> {
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    // If the other `srun` is killed, it cannot undo what it did to the terminal.
    let _saved = has_terminal.then(SavedSettings::take);
    // Nothing would keep the other from reading a terminal while this one is in the background.
    let pipe = if stdin.is_terminal() && !has_terminal {
        let (reader, writer) = io::pipe()?;
        input::pass_on(vec![writer])?;
        Some(reader)
    } else {
        None
    };
    let input = pipe.as_ref().map_or(stdin.as_fd(), AsFd::as_fd);
    let Ok(mut connection) = spool.connect(&[input, stdout.as_fd(), stderr.as_fd()]).await else {
        return Ok(None);
    };

    let mask = umask(Mode::empty());
    umask(mask);
    let folder = env::current_dir().map_err(Error::while_trying("find the current folder"))?;
    let (env, folder) = (variables::of_this_process(), folder.display().to_string());
    connection.calls.send(Call::Run { words, env, folder, umask: mask.as_raw_mode() }).await;
    loop {
        tokio::select! {
            reply = connection.replies.next() => return match reply {
                Some(Reply::Ended(status)) => Ok(Some(status)),
                Some(Reply::Refused(cause)) => {
                    Err(Error::failed(format!("Unable to create step for job {}: {cause}", connection.job.id)))
                }
                _ => Ok(None),
            },
            signal = signals.next() => connection.calls.send(Call::Forward(signal)).await,
        }
    }
}
