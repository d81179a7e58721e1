//! What has been seen of a pod so far, and what that comes to: a decision, and reports.

use std::time::Duration;

use ganger_engine::{Clock, Date, Ending, Exit, Obstacle, ObstacleKind, Report, Skew, Time};
use ganger_spec::Span;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::Instant;

use super::{
    delay,
    doubts::Doubts,
    logs::Log,
    status::{self, Outlook},
};
use crate::{
    marks::{Decision, Replica},
    world::World,
};

/// The scheduler may not have heard yet that the room is free.
const UNPLACED_PATIENCE: Duration = Duration::from_secs(5);
/// A claim's volume is made, and an image loaded by hand, within a little while.
const HOPELESS_PATIENCE: Duration = Duration::from_secs(15);
/// How long a pod may be starting before that is worth saying.
const SLOW_AFTER: Duration = Duration::from_secs(15);
/// How often the cause is looked for, while a pod has not started.
const INQUIRE_EVERY: Duration = Duration::from_secs(10);

/// What has been seen and done so far.
pub struct Course {
    pub replica: Replica,
    began: Instant,
    troubled_since: Option<Instant>,
    /// What its kubelet says holds it up, and when to ask again.
    delay: Option<String>,
    inquire_at: Instant,
    started: Option<Time>,
    was_ready: bool,
    pub is_admitted: bool,
    pub decision: Option<Decision>,
    /// The grace with which it has been deleted.
    pub deleted: Option<Span>,
    /// When, in Unix seconds, somebody else was first seen to have deleted it.
    pub deleted_by_other: Option<i64>,
    doubts: Doubts,
}

/// Where a date that the cluster gives, in Unix seconds, lies on our timeline.
fn time_of(seconds: i64, now: Time) -> Time {
    Skew::between(now, Clock::system_date()).time(Date(seconds.unsigned_abs() * 1_000_000))
}

/// When it was asked to go.
fn deletion(pod: &Pod) -> Option<i64> {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
    Some(pod.metadata.deletion_timestamp.as_ref()?.0.as_second() - grace)
}

impl Course {
    pub fn new(replica: Replica, decision: Option<Decision>) -> Self {
        Self {
            replica,
            began: Instant::now(),
            troubled_since: None,
            delay: None,
            inquire_at: Instant::now() + INQUIRE_EVERY,
            started: None,
            was_ready: false,
            is_admitted: false,
            decision,
            deleted: None,
            deleted_by_other: None,
            doubts: Doubts::default(),
        }
    }

    /// Now and then, asks what keeps the pod from starting.
    pub async fn inquire(&mut self, world: &World, pod: &Pod) {
        if self.started.is_none() && self.inquire_at <= Instant::now() {
            self.delay = delay::cause(world, pod).await.or(self.delay.take());
            self.inquire_at = Instant::now() + INQUIRE_EVERY;
        }
    }

    /// Finds out whether the containers that have ended were cut short, unless that is known.
    pub async fn settle_doubts(&mut self, world: &World, pod: &Pod) {
        let asked = match (&self.decision, status::disruption(pod)) {
            (Some(Decision::Stopped(at)), _) => Some(*at),
            (None, Some((_, Some(at)))) => Some(at),
            (None, None) if status::broken_limit(pod).is_none() => self.deleted_by_other,
            _ => return,
        };
        self.doubts.settle(world, pod, asked, self.replica.is_native).await;
    }

    pub fn observe(&mut self, pod: &Pod, now: Time) {
        let (began, _) = status::times(pod);
        if status::containers(pod).any(status::has_begun) {
            // Kubernetes counts whole seconds, so our own clock is better while it is near.
            let told = began.map_or(now, |at| time_of(at, now));
            self.started.get_or_insert(
                if now.since(told) < Span::secs(2) && !status::has_ended(pod) {
                    now
                } else {
                    told.min(now)
                },
            );
        }
        self.was_ready |= status::is_ready(pod);
        if self.decision.is_none() && !status::has_ended(pod) {
            self.deleted_by_other = self.deleted_by_other.or(deletion(pod));
        }
    }

    /// Decides on a pod that cannot go on. Returns what to report, and when to look again.
    pub fn assess(
        &mut self,
        pod: &Pod,
        world: &World,
        log: &Log,
    ) -> (Option<Report>, Option<Instant>) {
        let (now, attempt) = (Instant::now(), self.replica.attempt);
        let start_within = Duration::from(world.setup.cluster.start_within);
        let slow = || {
            let message = self.delay.clone().unwrap_or_else(|| {
                format!("its pod {} is slow to start; `kubectl describe` tells why", pod.name_any())
            });
            let is_slow = self.started.is_none()
                && (now >= self.began + SLOW_AFTER.min(start_within) || self.is_found_late(pod));
            is_slow.then_some((Obstacle { kind: ObstacleKind::NotStarted, message }, Outlook::Slow))
        };
        let trouble = status::trouble(pod).or_else(slow);
        let is_troubled = trouble.as_ref().is_some_and(|(_, outlook)| *outlook != Outlook::Slow);
        let since = *self.troubled_since.insert(self.troubled_since.unwrap_or(now));
        self.troubled_since.take_if(|_| !is_troubled);
        let limit = match trouble.as_ref().map(|(_, outlook)| *outlook) {
            Some(Outlook::Unplaced) => Some(since + UNPLACED_PATIENCE),
            Some(Outlook::Hopeless) => Some(since + HOPELESS_PATIENCE.min(start_within)),
            // A pull that fails is tried again, and looks healthy in between.
            Some(Outlook::Doubtful) if self.started.is_none() => Some(self.began + start_within),
            Some(Outlook::Doubtful) => Some(since + start_within),
            Some(Outlook::Slow) => self.replica.is_in_gang.then_some(self.began + start_within),
            None => None,
        };
        let is_open = self.decision.is_none() && self.deleted_by_other.is_none();
        if is_open && self.doubts.exit.is_some() && !status::have_mains_ended(pod) {
            self.decision = self.doubts.exit.clone().map(Decision::Failed);
        } else if is_open && status::outlives_a_failure(pod) {
            self.decision = status::failure(pod).map(Decision::Failed);
        } else if let Some((obstacle, outlook)) =
            trouble.clone().filter(|_| is_open && limit.is_some_and(|at| at <= now))
        {
            self.decision = Some(match outlook {
                Outlook::Unplaced | Outlook::Slow => Decision::Refused { obstacle, by_node: true },
                _ => Decision::Failed(status::could_not_start(&obstacle.message)),
            });
        }
        let report = match self.started {
            Some(started) => Some(Report::Running {
                attempt,
                started,
                ready: self.was_ready,
                log_from: log.from(),
                address: self.replica.service_port.and_then(|port| status::address(pod, port)),
            }),
            None => trouble.map(|(obstacle, _)| Report::HeldUp(attempt, obstacle)),
        };
        let looks = [self.began + SLOW_AFTER.min(start_within), self.inquire_at];
        let looks = looks.into_iter().filter(|_| self.started.is_none());
        (report, limit.into_iter().chain(looks).filter(|at| *at > now).min())
    }

    /// Whether it was adopted long after it was made.
    fn is_found_late(&self, pod: &Pod) -> bool {
        let now = k8s_openapi::jiff::Timestamp::now().as_second();
        pod.creation_timestamp()
            .is_some_and(|at| now - at.0.as_second() > SLOW_AFTER.as_secs() as i64 + 60)
    }

    pub fn last_report(&self, pod: &Pod, now: Time, log: &Log) -> Report {
        let attempt = self.replica.attempt;
        let (own, (_, finished)) = (status::own_exit(pod), status::times(pod));
        let is_believed = own.is_some() && self.doubts.exit.is_none();
        let came_before =
            |at: Option<i64>| is_believed && finished.zip(at).is_some_and(|(end, at)| end < at);
        let disruption = status::disruption(pod);
        let (exit, stopped) = match (self.decision.clone(), disruption) {
            (Some(Decision::Failed(exit)), _) => (exit, false),
            (Some(Decision::Refused { obstacle, by_node }), _) if self.started.is_none() => {
                return Report::Refused { attempt, obstacle, by_node };
            }
            (Some(_), _) if self.started.is_none() && status::has_ended(pod) => {
                return Report::Withdrawn(attempt);
            }
            (Some(decision), _) => {
                let at = if let Decision::Stopped(at) = decision { Some(at) } else { None };
                let lost = || Exit::Lost("its node did not tell how it ended".into());
                (own.clone().unwrap_or_else(lost), own.is_some() && !came_before(at))
            }
            // A kubelet turns a pod down if it finds its room taken.
            (None, Some((message, _)))
                if self.started.is_none() && pod.metadata.deletion_timestamp.is_none() =>
            {
                let obstacle = Obstacle { kind: ObstacleKind::NotPlaced, message };
                return Report::Refused { attempt, obstacle, by_node: true };
            }
            (None, Some((cause, at))) if !came_before(at) => (Exit::Evicted(cause), false),
            (None, _) => (self.exit_unless_cut_short(pod, own.clone(), came_before), false),
        };
        let started = self.started.unwrap_or(now);
        let told = finished.map_or(now, |at| time_of(at, now));
        let ended = if now.since(told) < Span::secs(5) { now } else { told.max(started) };
        // A probe may pass and the pod end between two reports of its kubelet.
        let ready = self.was_ready || exit == Exit::Code(0);
        let (log, log_tail) = log.span();
        Report::Ended(
            attempt,
            Ending { started, ended, exit, stopped, ready, usage: <_>::default(), log, log_tail },
        )
    }

    /// An exit counts if it came before anybody asked the pod to go, and nothing overrules it.
    fn exit_unless_cut_short(
        &self,
        pod: &Pod,
        own: Option<Exit>,
        came_before: impl Fn(Option<i64>) -> bool,
    ) -> Exit {
        if let Some(exit) = status::broken_limit(pod).or(self.doubts.exit.clone()) {
            return exit;
        }
        let is_own = self.deleted_by_other.is_none() || came_before(self.deleted_by_other);
        match own.filter(|_| is_own) {
            Some(exit) => exit,
            None if deletion(pod).is_some() => Exit::Evicted(status::DELETED.into()),
            None => Exit::Lost("its node lost track of its pod".into()),
        }
    }
}
