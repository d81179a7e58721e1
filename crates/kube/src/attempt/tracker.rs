//! What has been seen of a pod so far, and what that comes to: a decision, and reports.

use std::time::Duration;

use ganger_engine::{Clock, Date, Ending, Exit, Obstacle, ObstacleKind, Report, Skew, Time};
use ganger_spec::Span;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use tokio::time::{Instant, timeout};

use super::{exit_check::ExitCheck, logs::Log};
use crate::{
    api::Backoff,
    context::Context,
    metadata::{Decision, Replica},
    nodes::node_of,
    pod::{
        events,
        status::{self, Disruption, Holdup, Outlook},
    },
};

/// How long a pod may be unschedulable. The cluster's scheduler may not have heard yet that the
/// room is free.
const UNPLACED_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a hopeless holdup is waited out. An image may be loaded by hand within a little while.
const HOPELESS_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a pod may be starting before that is worth saying.
const SLOW_AFTER: Duration = Duration::from_secs(15);
/// How often the cause is looked up while a pod has not started, at first and in the end.
const DELAY_LOOKUP_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_DELAY_LOOKUP_INTERVAL: Duration = Duration::from_secs(300);
/// How long that may take. It is short, because the pod is not supervised meanwhile.
const DELAY_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The history of one pod, as far as its latest status does not show it.
///
/// The tracker decides when a pod cannot go on, and what its end comes to. A pod's own exit counts
/// only if it came before anybody asked the pod to go, so work that was cut short never succeeds.
pub struct Tracker {
    pub replica: Replica,
    /// When this engine began to follow the pod, or saw others lift their gates.
    began: Instant,
    /// Since when the pod has had a holdup that is more than slowness.
    held_up_since: Option<Instant>,
    /// What the kubelet says keeps the pod from starting.
    cause_of_delay: Option<String>,
    next_delay_lookup: Instant,
    delay_lookups: Backoff,
    started: Option<Time>,
    was_ready: bool,
    /// The gate has been removed, though the watch may not show that yet.
    pub is_ungated: bool,
    /// The pod had somebody else's gate at the last look.
    had_other_gate: bool,
    /// The pod is pinned whatever its rules, so if it is turned down, another node may do.
    pub is_tied_to_node: bool,
    /// The pod is bound, and the core has been told.
    pub is_bound: bool,
    /// The pod's volume waits for its gang.
    pub is_held_back: bool,
    pub decision: Option<Decision>,
    /// The grace with which the engine has deleted the pod.
    pub deletion_grace: Option<Span>,
    /// When a grace ends that is shorter than the one to which the kubelet keeps.
    pub kill_at: Option<Instant>,
    /// When somebody else was first seen to have deleted the pod, in Unix seconds.
    pub deleted_by_other: Option<i64>,
    exit_check: ExitCheck,
}

/// What comes of one look at a pod that has not ended.
pub struct Assessment {
    pub report: Option<Report>,
    /// When to look again if nothing changes before.
    pub look_again_at: Option<Instant>,
}

/// Where a date that the cluster gives, in Unix seconds, lies on our timeline.
fn time_of(seconds: i64, now: Time) -> Time {
    Skew::between(now, Clock::system_date()).time(Date(seconds.unsigned_abs() * 1_000_000))
}

/// When the pod was asked to go, in Unix seconds.
fn deletion_requested_at(pod: &Pod) -> Option<i64> {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
    Some(pod.metadata.deletion_timestamp.as_ref()?.0.as_second() - grace)
}

/// Whether the pod was made long ago, as one that is adopted may have been.
fn is_old(pod: &Pod) -> bool {
    let now = Timestamp::now().as_second();
    pod.creation_timestamp()
        .is_some_and(|at| now - at.0.as_second() > SLOW_AFTER.as_secs() as i64 + 60)
}

impl Tracker {
    pub fn new(replica: Replica, decision: Option<Decision>) -> Self {
        Self {
            replica,
            began: Instant::now(),
            held_up_since: None,
            cause_of_delay: None,
            next_delay_lookup: Instant::now() + DELAY_LOOKUP_INTERVAL,
            delay_lookups: Backoff::between(DELAY_LOOKUP_INTERVAL, LONGEST_DELAY_LOOKUP_INTERVAL),
            started: None,
            was_ready: false,
            is_ungated: false,
            had_other_gate: false,
            is_tied_to_node: false,
            is_bound: false,
            is_held_back: replica.awaits_gang.is_some(),
            decision,
            deletion_grace: None,
            kill_at: None,
            deleted_by_other: None,
            exit_check: ExitCheck::default(),
        }
    }

    /// Asks now and then what keeps the pod from starting. Without an answer, the last one stands.
    pub async fn look_up_delay(&mut self, cx: &Context, pod: &Pod) {
        if self.started.is_some() || Instant::now() < self.next_delay_lookup {
            return;
        }
        // Only a kubelet tells of causes, so there is none to find before the pod has a node.
        if node_of(pod).is_none() || !cx.delay_lookups.admits(Instant::now()) {
            self.next_delay_lookup =
                Instant::now() + DELAY_LOOKUP_INTERVAL.mul_f32(0.5 + fastrand::f32());
            return;
        }
        if let Ok(Ok(events)) = timeout(DELAY_LOOKUP_TIMEOUT, events::list(&cx.api, pod)).await
            && let Some(cause) = events::cause_of_delay(pod, &events)
        {
            self.cause_of_delay = Some(cause);
        }
        self.next_delay_lookup = Instant::now() + self.delay_lookups.next_delay();
    }

    /// Finds out whether the containers that have ended were cut short, unless that is known.
    pub async fn check_exits(&mut self, cx: &Context, pod: &Pod) {
        if status::would_restart(pod) {
            return;
        }
        let asked_to_go = match (&self.decision, status::disruption(pod)) {
            (Some(Decision::Stopped(at)), _) => Some(*at),
            (None, Some(Disruption { requested_at: Some(at), .. })) => Some(at),
            (None, None) if status::broken_limit(pod).is_none() => self.deleted_by_other,
            _ => return,
        };
        self.exit_check.update(cx, pod, asked_to_go, self.replica.is_native).await;
    }

    pub fn observe(&mut self, pod: &Pod, now: Time) {
        if self.started.is_none() && status::containers(pod).any(status::has_begun) {
            // Kubernetes counts whole seconds, so our own clock is better while it is near.
            let stated = status::started_at(pod).map_or(now, |at| time_of(at, now));
            let is_just_now = now.since(stated) < Span::secs(2) && !status::has_ended(pod);
            self.started = Some(if is_just_now { now } else { stated.min(now) });
        }
        self.was_ready |= status::is_ready(pod);
        if self.decision.is_none() && !status::has_ended(pod) {
            self.deleted_by_other = self.deleted_by_other.or(deletion_requested_at(pod));
        }
    }

    /// Makes a decision if the pod cannot go on, and says what to report.
    pub fn assess(&mut self, pod: &Pod, cx: &Context, log: &Log) -> Assessment {
        let now = Instant::now();
        let start_within = Duration::from(cx.setup.cluster.start_within);
        let has_other_gate = status::other_gate(pod).is_some();
        if std::mem::replace(&mut self.had_other_gate, has_other_gate) && !has_other_gate {
            self.began = now;
            let Replica { job, task, index, .. } = self.replica;
            cx.job_state(job).let_through.borrow_mut().insert((task, index));
        }
        let slow_at = self.began + SLOW_AFTER.min(start_within);
        let mut holdup = status::holdup(pod);
        if holdup.is_none() && self.started.is_none() && (now >= slow_at || is_old(pod)) {
            holdup = Some(self.slow_start(pod));
        }
        let outlook = holdup.as_ref().map(|holdup| holdup.outlook);
        let since = self.held_up_since.unwrap_or(now);
        self.held_up_since = match outlook {
            None | Some(Outlook::Slow | Outlook::Gated) => None,
            Some(_) => Some(since),
        };
        let is_unplaced = self.is_held_back && outlook == Some(Outlook::Unplaced);
        let stuck_gang = self.replica.awaits_gang.filter(|_| is_unplaced);
        let progress = &cx.job_state(self.replica.job).gang_progress;
        let since = stuck_gang.map_or(since, |gang| progress.stuck_since(gang, since));
        let deadline = outlook.and_then(|outlook| self.deadline(outlook, since, start_within));
        if self.decision.is_none() && self.deleted_by_other.is_none() {
            let is_overdue = deadline.is_some_and(|at| at <= now);
            self.decision = self.decide(pod, if is_overdue { holdup.as_ref() } else { None });
            if is_overdue && let Some(gang) = stuck_gang {
                progress.note_given_up(gang, now);
            }
        }

        let attempt = self.replica.attempt;
        let (report, timers) = match self.started {
            Some(started) => {
                let running = Report::Running {
                    attempt,
                    started,
                    ready: self.was_ready,
                    log_from: log.start(),
                    address: self.replica.service_port.and_then(|port| status::address(pod, port)),
                };
                (Some(running), [deadline, None, None])
            }
            None => {
                let held_up = holdup.map(|holdup| Report::HeldUp(attempt, holdup.obstacle));
                (held_up, [deadline, Some(slow_at), Some(self.next_delay_lookup)])
            }
        };
        let look_again_at = timers.into_iter().flatten().filter(|at| *at > now).min();
        Assessment { report, look_again_at }
    }

    fn slow_start(&self, pod: &Pod) -> Holdup {
        let message = self.cause_of_delay.clone().unwrap_or_else(|| {
            if self.is_bound && self.is_held_back {
                return format!("its pod {} waits for its gang to be bound", pod.name_any());
            }
            format!("its pod {} is slow to start; `kubectl describe` tells why", pod.name_any())
        });
        Holdup {
            obstacle: Obstacle { kind: ObstacleKind::NotStarted, message },
            outlook: Outlook::Slow,
        }
    }

    /// When a holdup that began at `since` has lasted too long.
    fn deadline(
        &self,
        outlook: Outlook,
        since: Instant,
        start_within: Duration,
    ) -> Option<Instant> {
        match outlook {
            Outlook::Unplaced => Some(since + UNPLACED_TIMEOUT),
            Outlook::Hopeless => Some(since + HOPELESS_TIMEOUT.min(start_within)),
            // A pull that fails is tried again, and looks healthy in between.
            Outlook::Fixable if self.started.is_none() => Some(self.began + start_within),
            Outlook::Fixable => Some(since + start_within),
            Outlook::Slow if self.replica.is_in_gang => Some(self.began + start_within),
            Outlook::Slow | Outlook::Gated => None,
        }
    }

    /// Why the pod has to be deleted, if it has. `overdue` is a holdup that is past its deadline.
    fn decide(&self, pod: &Pod, overdue: Option<&Holdup>) -> Option<Decision> {
        if let Some(exit) = &self.exit_check.overruling_exit
            && !status::have_mains_ended(pod)
        {
            return Some(Decision::Failed(exit.clone()));
        }
        if status::outlives_a_failure(pod) {
            return status::failure(pod).map(Decision::Failed);
        }
        let Holdup { obstacle, outlook } = overdue?;
        Some(match outlook {
            Outlook::Unplaced | Outlook::Slow | Outlook::Gated => {
                let by_node = self.is_tied_to_node || (self.is_bound && !self.is_held_back);
                Decision::Refused { obstacle: obstacle.clone(), by_node }
            }
            Outlook::Hopeless | Outlook::Fixable => {
                Decision::Failed(status::could_not_start(&obstacle.message))
            }
        })
    }

    /// The report for a pod that has ended, or that has been given up.
    pub fn last_report(&self, pod: &Pod, now: Time, log: &Log) -> Report {
        let attempt = self.replica.attempt;
        let mut stopped = false;
        let exit = match (self.decision.clone(), status::disruption(pod)) {
            (Some(Decision::Failed(exit)), _) => exit,
            (Some(Decision::Refused { obstacle, by_node }), _) if self.started.is_none() => {
                return Report::Refused { attempt, obstacle, by_node };
            }
            (Some(_), _) if self.started.is_none() && status::has_ended(pod) => {
                return Report::Withdrawn(attempt);
            }
            (Some(decision), _) => match status::own_exit(pod) {
                Some(exit) => {
                    let stopped_at =
                        if let Decision::Stopped(at) = decision { Some(at) } else { None };
                    stopped = !self.exited_before(pod, stopped_at);
                    exit
                }
                None => Exit::Lost("its node did not tell how it ended".into()),
            },
            // A kubelet turns a pod down if it finds its room taken.
            (None, Some(Disruption { cause, .. }))
                if self.started.is_none() && pod.metadata.deletion_timestamp.is_none() =>
            {
                let obstacle = Obstacle { kind: ObstacleKind::NotPlaced, message: cause };
                return Report::Refused { attempt, obstacle, by_node: true };
            }
            (None, Some(Disruption { cause, requested_at }))
                if !self.exited_before(pod, requested_at) =>
            {
                Exit::Evicted(cause)
            }
            (None, _) => self.exit_unless_cut_short(pod),
        };
        let started = self.started.unwrap_or(now);
        let stated = status::finished_at(pod).map_or(now, |at| time_of(at, now));
        let ended = if now.since(stated) < Span::secs(5) { now } else { stated.max(started) };
        // A probe may pass and the pod end between two reports of its kubelet.
        let ready = self.was_ready || exit == Exit::Code(0);
        let ending = Ending {
            stopped,
            ready,
            log: log.span(),
            log_tail: log.tail(),
            ..Ending::bare(started, ended, exit)
        };
        Report::Ended(attempt, ending)
    }

    /// Whether the pod is known to have ended by itself before that time, in Unix seconds.
    fn exited_before(&self, pod: &Pod, time: Option<i64>) -> bool {
        status::own_exit(pod).is_some()
            && !status::would_restart(pod)
            && self.exit_check.overruling_exit.is_none()
            && status::finished_at(pod).zip(time).is_some_and(|(end, time)| end < time)
    }

    /// The pod's own exit counts if it came before anybody asked the pod to go, and nothing
    /// overrules it.
    fn exit_unless_cut_short(&self, pod: &Pod) -> Exit {
        if let Some(exit) = status::broken_limit(pod).or(self.exit_check.overruling_exit.clone()) {
            return exit;
        }
        let is_own =
            self.deleted_by_other.is_none() || self.exited_before(pod, self.deleted_by_other);
        match status::own_exit(pod) {
            Some(exit) if is_own && !status::would_restart(pod) => exit,
            _ if deletion_requested_at(pod).is_some() => Exit::Evicted(status::DELETED.into()),
            _ => Exit::Lost("its node lost track of its pod".into()),
        }
    }
}
