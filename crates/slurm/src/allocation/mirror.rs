//! Copying a script's output files into Ganger's log, for `ganger logs` and the dashboard.
//!
//! The script writes to its files directly, so they are in order with what its steps write there,
//! and lose nothing if the supervisor is killed.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Copies what is added to one file. Dropping this copies the rest.
pub struct Mirror {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Mirror {
    /// `None` for what is no plain file, or cannot be read.
    pub fn start(path: &Path, mut log: impl Write + Send + 'static) -> Option<Self> {
        let mut file = path.is_file().then(|| File::open(path).ok())??;
        let mut position = file.seek(SeekFrom::End(0)).ok()?;
        let (stop, stopped) = mpsc::channel();
        let follow = move || {
            let mut pause = SHORTEST_PAUSE;
            loop {
                let is_last = stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
                let Ok(reached) = copy_from(&mut file, position, &mut log) else { return };
                if is_last {
                    return;
                }
                pause =
                    if reached == position { LONGEST_PAUSE.min(pause * 2) } else { SHORTEST_PAUSE };
                position = reached;
            }
        };
        Some(Self { stop: Some(stop), thread: Some(thread::Builder::new().spawn(follow).ok()?) })
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.stop.take();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Copies up to the file's present end, and returns that. A file that has shrunk is begun again.
fn copy_from(file: &mut File, position: u64, log: &mut impl Write) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let start = file.seek(SeekFrom::Start(if length < position { 0 } else { position }))?;
    // Through a buffer, since the kernel could hand a pipe pages that a later write changes.
    let mut piece = [0; 1 << 16];
    let mut added = file.take(length - start);
    while let count @ 1.. = added.read(&mut piece)? {
        log.write_all(&piece[..count])?;
    }
    log.flush()?;
    Ok(length)
}
