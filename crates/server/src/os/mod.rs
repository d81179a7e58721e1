//! What the server asks of the operating system, with failures as the API's errors.

pub mod async_fd;

use std::time::Duration;

use ganger_api::Error;
use rustix::rand::{GetRandomFlags, getrandom};

/// How long a listener rests after a failure to accept, which is mostly for want of descriptors.
pub const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Runs `work` on another thread, so that it delays no other request.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    ganger_blocking::run(work).await.map_err(Error::unavailable)?
}

/// Random bytes that are fit for secrets. The kernel gives up to 256 in one piece.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom(&mut bytes, GetRandomFlags::empty()).map_err(Error::unavailable)?;
    Ok(bytes)
}
