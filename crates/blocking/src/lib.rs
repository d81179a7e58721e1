//! Runs blocking work for async code, on threads that are made as they are needed.
//!
//! This crate stands in for tokio's `spawn_blocking`, which panics if it has no thread and cannot
//! make one. A server shares its account's limit of processes with that account's tasks, so that
//! does happen. This pool never gives up its last thread, and during a shortage all work takes
//! turns on the threads that it has.

use std::{
    collections::VecDeque,
    io,
    panic::{self, AssertUnwindSafe},
    sync::{Condvar, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};

const MOST_THREADS: usize = 512;
/// A thread that has had no work for this long ends, unless it is the last.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often work that waits during a shortage asks for another thread.
const SHORTAGE_RETRY: Duration = Duration::from_millis(250);

static POOL: Mutex<Pool> =
    Mutex::new(Pool { queue: VecDeque::new(), threads: 0, busy: 0, is_short: false });
static WORK_QUEUED: Condvar = Condvar::new();
static WORK_ENDED: Condvar = Condvar::new();

/// The process's one pool. Queued work is started in order, and none is ever dropped.
struct Pool {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// How many of the threads are at work.
    busy: usize,
    /// The last try to make a thread failed, and that has been logged.
    is_short: bool,
}

/// Runs `work` on another thread. The work goes on if the future is dropped.
///
/// The call fails only if the pool has never had a thread and cannot make one, or if `work` panics.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (sender, mut receiver) = oneshot::channel();
    let mut has_thread = submit(Box::new(move || drop(sender.send(work()))))?;
    let outcome = loop {
        if has_thread {
            break receiver.await;
        }
        // The threads may all be held by long work, such as a download to a slow client.
        match timeout(SHORTAGE_RETRY, &mut receiver).await {
            Ok(outcome) => break outcome,
            Err(_) => has_thread = pool().grow_if_needed(),
        }
    };
    outcome.map_err(|_| io::Error::other("a thread has panicked"))
}

/// Makes the thread that the pool keeps, while that can still be done.
pub fn reserve_thread() -> io::Result<()> {
    pool().reserve_thread()
}

/// Returns once all work that was given to the pool has ended.
pub fn wait_until_idle() {
    drop(WORK_ENDED.wait_while(pool(), |pool| pool.busy > 0 || !pool.queue.is_empty()));
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().expect("nothing panics under this lock")
}

/// Queues the work, and says whether there is a thread to take it at once.
fn submit(work: Box<dyn FnOnce() + Send>) -> io::Result<bool> {
    let mut pool = pool();
    pool.reserve_thread()?;
    pool.queue.push_back(work);
    WORK_QUEUED.notify_one();
    Ok(pool.grow_if_needed())
}

impl Pool {
    fn reserve_thread(&mut self) -> io::Result<()> {
        if self.threads == 0 { self.grow() } else { Ok(()) }
    }

    fn grow(&mut self) -> io::Result<()> {
        thread::Builder::new().name("blocking".into()).spawn(run_worker)?;
        self.threads += 1;
        Ok(())
    }

    /// Makes threads until there is one for all that is queued, and says whether that succeeded.
    fn grow_if_needed(&mut self) -> bool {
        while self.threads - self.busy < self.queue.len() {
            if self.threads == MOST_THREADS {
                return false;
            }
            if let Err(error) = self.grow() {
                if !self.is_short {
                    tracing::warn!(
                        "cannot make another thread, so requests take turns; the account may be \
                         at its limit of processes (`ulimit -u`): {error}"
                    );
                }
                self.is_short = true;
                return false;
            }
            self.is_short = false;
        }
        true
    }
}

/// The life of one thread of the pool.
fn run_worker() {
    let mut guard = pool();
    loop {
        guard = wait_for_work(guard);
        match guard.queue.pop_front() {
            Some(work) => {
                guard.busy += 1;
                drop(guard);
                // The caller learns of a panic through its dropped channel.
                let _ = panic::catch_unwind(AssertUnwindSafe(work));
                guard = pool();
                guard.busy -= 1;
                WORK_ENDED.notify_all();
            }
            None if guard.threads > 1 => {
                guard.threads -= 1;
                return;
            }
            None => {}
        }
    }
}

/// The last thread never ends, so it sets no timer, which would only wake an idle server.
fn wait_for_work(guard: MutexGuard<'static, Pool>) -> MutexGuard<'static, Pool> {
    let is_idle = |pool: &mut Pool| pool.queue.is_empty();
    if guard.threads == 1 {
        return WORK_QUEUED.wait_while(guard, is_idle).expect("nothing panics under this lock");
    }
    let waited = WORK_QUEUED.wait_timeout_while(guard, IDLE_TIMEOUT, is_idle);
    waited.expect("nothing panics under this lock").0
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[tokio::test]
    async fn work_that_waits_for_other_work_gets_a_thread_of_its_own() {
        let barrier = Arc::new(Barrier::new(20));
        let mut all = tokio::task::JoinSet::new();
        for _ in 0..20 {
            let barrier = Arc::clone(&barrier);
            all.spawn(run(move || barrier.wait().is_leader()));
        }
        let outcomes = all.join_all().await.into_iter().map(Result::unwrap);
        assert_eq!(outcomes.filter(|is_leader| *is_leader).count(), 1);
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_the_pool_goes_on() {
        assert!(run(|| panic!("on purpose")).await.is_err());
        assert_eq!(run(|| 7).await.unwrap(), 7);
        wait_until_idle();
    }
}
