//! Hearing from the kernel that the system's clock has jumped.

use std::os::fd::OwnedFd;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::unix::AsyncFd;

use super::ControllerHandle;
use crate::os::async_fd;

/// Has the controller take a step whenever the clock is set, or the machine wakes from sleep.
pub async fn wake_on_clock_changes(controller: &ControllerHandle) {
    let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
    let timer = timerfd_create(TimerfdClockId::Realtime, flags).ok().and_then(async_fd::register);
    let Some(timer) = timer else { return };
    while arm(&timer).is_ok() {
        // Any step looks at the clock, and this one comes after the timer is armed.
        let _ = controller.ask(|_| Ok(())).await;
        match timer.readable().await {
            Ok(mut ready) => ready.clear_ready(),
            Err(_) => return,
        }
    }
}

/// The timer never expires. The kernel cancels it when the clock is set.
fn arm(timer: &AsyncFd<OwnedFd>) -> rustix::io::Result<()> {
    // Reading clears the last cancellation, which would otherwise fail the next call.
    let _ = rustix::io::read(timer, &mut [0; 8]);
    let never = Itimerspec {
        it_interval: Timespec::default(),
        it_value: Timespec { tv_sec: i64::from(u32::MAX) * 2, tv_nsec: 0 },
    };
    match timerfd_settime(
        timer,
        TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET,
        &never,
    ) {
        Ok(_) | Err(rustix::io::Errno::CANCELED) => Ok(()),
        Err(error) => Err(error),
    }
}
