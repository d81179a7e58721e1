//! Passing this process's standard input on.

use std::{
    io::{self, IsTerminal, Read, Write},
    thread,
    time::Duration,
};

/// How often a process in the background looks whether it may read its terminal again.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

/// Copies the input to each reader that still takes it. Nobody waits for that to end, since the
/// input may never be closed.
pub fn pass_on(mut readers: Vec<impl Write + Send + 'static>) -> io::Result<()> {
    let copy = move || {
        keep_running_in_background();
        let mut stdin = io::stdin().lock();
        let mut buffer = vec![0; 1 << 16];
        while !readers.is_empty() {
            match stdin.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => {
                    readers.retain_mut(|reader| reader.write_all(&buffer[..count]).is_ok())
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) if stdin.is_terminal() => thread::sleep(BACKGROUND_PAUSE),
                Err(_) => break,
            }
        }
    };
    thread::Builder::new().spawn(copy).map(drop)
}

/// Has this thread's reads of a terminal fail while `srun` is in the background, and not stop it.
#[expect(unsafe_code, reason = "no wrapper sets a thread's signal mask")]
fn keep_running_in_background() {
    // SAFETY: the set is a local, which `sigemptyset` initialises before it is read.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGTTIN);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
    }
}
