//! A job's time limit, as its supervisor follows it. It is Ganger that enforces the limit.

use std::time::Duration;

use ganger_client::Client;
use ganger_spec::{JobId, Span};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    records::{self, Record, State},
    values::Warning,
};

/// How often to ask whether the limit has been changed.
const ASK_EVERY: Duration = Duration::from_secs(5);
/// A job does not depend on its server, so it does not wait long for an answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// A warning that would be due at the start comes this much later, when the job can handle it.
const TIME_TO_SETTLE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Clock {
    pub client: Option<Client>,
    pub job: JobId,
    pub started: Instant,
    /// The limit when the job started.
    pub limit: Option<Span>,
}

impl Clock {
    /// Says whenever the warning is due: once, and again if the limit is put off and then nears.
    pub async fn warn(self, warning: Warning, due: UnboundedSender<Warning>) {
        let mut limit = self.limit;
        let mut has_warned = false;
        loop {
            if let Some(record) = self.ask().await {
                limit = record.time_limit().timeout();
            }
            let now = Instant::now();
            let time = limit.map(|limit| self.started + time_of(warning, limit.into()));
            let is_due = time.is_some_and(|time| time <= now);
            if is_due && !has_warned {
                let _ = due.send(warning);
            }
            has_warned = is_due;
            let next = now + ASK_EVERY;
            sleep_until(time.filter(|_| !is_due).map_or(next, |time| time.min(next))).await;
        }
    }

    /// Why the job has been told to stop, in the words that end Slurm's line about it.
    pub async fn cause_of_stop(&self) -> &'static str {
        const TIME_LIMIT: &str = " DUE TO TIME LIMIT";
        let record = self.ask().await;
        let limit = record.as_ref().map_or(self.limit, |record| record.time_limit().timeout());
        // Ganger began to count a moment before this process did.
        let elapsed = self.started.elapsed() + Duration::from_secs(2);
        match record {
            Some(record) if record.is_timing_out() => TIME_LIMIT,
            Some(record) if record.state == State::Completing => "",
            _ if limit.is_some_and(|limit| elapsed >= limit.into()) => TIME_LIMIT,
            Some(_) => " DUE TO JOB REQUEUE",
            None => "",
        }
    }

    /// The job as the server has it now.
    pub async fn ask(&self) -> Option<Record> {
        let asked = records::find_exactly(self.client.as_ref()?, self.job);
        timeout(ANSWER_WITHIN, asked).await.ok()?.ok()?
    }
}

/// How long after the start the warning is due.
fn time_of(warning: Warning, limit: Duration) -> Duration {
    match limit.saturating_sub(Duration::from_secs(warning.seconds_before.into())) {
        Duration::ZERO => TIME_TO_SETTLE.min(limit / 2),
        time => time,
    }
}
