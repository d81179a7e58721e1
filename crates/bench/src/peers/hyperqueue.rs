//! HyperQueue, through its Python package, as no registry has its command. The server, the worker
//! and the client are three processes, as they are with the command.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;

use super::{
    Work,
    daemon::{Daemon, with_deadline},
};
use crate::{
    CONCURRENCY, TASK,
    command::{Run, bare},
};

const PYTHON: &str = "python3";
const DRIVER: &str = "driver.py";

/// The reason to skip HyperQueue, if there is one.
pub fn missing() -> Option<String> {
    let import = bare(PYTHON).args(["-c", "import hyperqueue"]).quietly();
    import.is_err().then(|| format!("{PYTHON} has no hyperqueue package"))
}

pub fn run(scratch: &Path, work: Work, count: u32) -> Result<Duration> {
    let folder = tempfile::tempdir_in(scratch)?;
    let folder = folder.path();
    fs::write(folder.join(DRIVER), include_str!("hyperqueue_driver.py"))?;
    let _server = start(folder, "server")?;
    let _worker = start(folder, "worker")?;
    let work = match work {
        Work::Array => "array",
        Work::Jobs => "jobs",
        Work::Chain => "chain",
    };
    let seconds =
        with_deadline(PYTHON, folder).args([DRIVER, work, &count.to_string(), TASK]).text()?;
    Ok(Duration::from_secs_f64(seconds.trim().parse()?))
}

fn start(folder: &Path, role: &str) -> Result<Daemon> {
    // The worker puts a socket there, whose path must be short.
    let env = [("TMPDIR", ".".into())];
    let server = Daemon::start(folder, &[PYTHON, DRIVER, role, CONCURRENCY], &env)?;
    let ready = folder.join(role).join("ready");
    server.wait_until(&format!("HyperQueue's {role}"), || Ok(ready.exists()))?;
    Ok(server)
}
