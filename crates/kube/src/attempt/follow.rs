//! Following a pod from its gate to its end, and stopping it when that is called for.

use std::{pin::pin, time::Duration};

use ganger_core::{Ending, Exit, Obstacle, ObstacleKind, Report, Time};
use ganger_spec::Span;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    Attempt, View, delay,
    logs::Log,
    path,
    standing::{self, Outlook},
};
use crate::{
    api::Call,
    build::DRAIN,
    marks::{self, Decision, Replica},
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
/// How long a log may take after its pod, if it makes no progress or the core waits for a stop.
const LOG_PATIENCE: Duration = Duration::from_secs(20);
/// How long the kubelet of a node that returns gets to end what it was told of meanwhile.
const RETURN_PATIENCE: Duration = Duration::from_secs(10);

/// What has been seen and done so far.
struct Course {
    replica: Replica,
    began: Instant,
    troubled_since: Option<Instant>,
    /// What its kubelet says holds it up, and when to ask again.
    delay: Option<String>,
    inquire_at: Instant,
    started: Option<Time>,
    was_ready: bool,
    is_admitted: bool,
    decision: Option<Decision>,
    /// The grace with which it has been deleted.
    deleted: Option<Span>,
    /// When, in Unix seconds, somebody else was first seen to have deleted it.
    deleted_by_other: Option<i64>,
}

fn seconds(time: Time) -> i64 {
    (time.0 / 1_000_000) as i64
}

/// When it was asked to go.
fn deletion(pod: &Pod) -> Option<i64> {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
    Some(pod.metadata.deletion_timestamp.as_ref()?.0.as_second() - grace)
}

impl Attempt {
    /// Returns its last report, once its processes are gone and its log is complete.
    pub(super) async fn follow(&self, world: &World, replica: Replica) -> Report {
        let mut course = Course {
            replica,
            began: Instant::now(),
            troubled_since: None,
            delay: None,
            inquire_at: Instant::now() + INQUIRE_EVERY,
            started: None,
            was_ready: false,
            is_admitted: false,
            decision: self.pod().as_deref().and_then(Decision::of),
            deleted: None,
            deleted_by_other: None,
        };
        let log = Log::open(world, replica);
        let (mut copying, mut is_copied) = (pin!(log.copy(world, self)), false);
        {
            let mut steering = pin!(self.steer(world, &mut course, &log));
            let (mut carrying, mut is_carried) = (Box::pin(self.carry(world)), false);
            loop {
                tokio::select! {
                    () = &mut steering => break,
                    () = &mut carrying, if !is_carried => is_carried = true,
                    () = &mut copying, if !is_copied => is_copied = true,
                }
            }
        }
        while !is_copied {
            let before = log.progress();
            is_copied = timeout(LOG_PATIENCE, &mut copying).await.is_ok();
            if !world.is_blind() && (log.progress() == before || self.view.borrow().stop.is_some())
            {
                log.cut_short();
            }
        }
        let pod = self.pod().unwrap_or_default();
        course.last_report(&pod, world.setup.clock.now(), &log)
    }

    async fn steer(&self, world: &World, course: &mut Course, log: &Log) {
        let (mut views, mut missing) = (self.view.subscribe(), self.site.missing.subscribe());
        loop {
            self.look_at_node(&world.nodes.borrow());
            let view = views.borrow_and_update().clone();
            let pod = view.pod.clone().unwrap_or_default();
            course.observe(&pod, world.setup.clock.now());
            if standing::has_ended(&pod) {
                return;
            }
            if view.is_gone || (view.is_node_silent && view.stop == Some(Span::ZERO)) {
                return self.give_up(world, &view).await;
            }
            if course.started.is_none() && course.inquire_at <= Instant::now() {
                course.delay = delay::cause(world, &pod).await.or(course.delay.take());
                course.inquire_at = Instant::now() + INQUIRE_EVERY;
            }
            if course.deleted_by_other.is_none() {
                course.decision =
                    course.decision.take().or(view.doom.clone().map(Decision::Failed));
            }
            let (report, deadline) = course.assess(&pod, world, log);
            report.into_iter().for_each(|report| self.tell(world, report));
            let is_gated = standing::is_gated(&pod) && !course.is_admitted;
            let is_whole = *missing.borrow_and_update() == 0 || !course.replica.is_in_gang;
            if course.decision.is_some() || view.stop.is_some() {
                self.delete(world, course, &pod, view.stop).await;
            } else if is_gated && view.is_wanted && is_whole {
                let gates = json!([{"name": marks::GATE, "$patch": "delete"}]);
                let lifted =
                    json!({"metadata": {"uid": pod.uid()}, "spec": {"schedulingGates": gates}});
                self.change(world, &Call::merge(&path(&pod), &lifted)).await;
                course.is_admitted = true;
            }
            tokio::select! {
                _ = views.changed() => {}
                _ = missing.changed(), if is_gated => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
        }
    }

    async fn delete(&self, world: &World, course: &mut Course, pod: &Pod, stop: Option<Span>) {
        let own_grace = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        let drains = |grace: Span| course.replica.service_port.is_some() && grace > Span::ZERO;
        let stop = stop.map(|grace| if drains(grace) { grace + DRAIN } else { grace });
        let grace = stop.unwrap_or(Span::secs(own_grace.unwrap_or(30).unsigned_abs()));
        if course.deleted.is_some_and(|given| given <= grace) {
            return;
        }
        let decision =
            course.decision.get_or_insert(Decision::Stopped(seconds(world.setup.clock.now())));
        if course.deleted.replace(grace).is_none() {
            let metadata = json!({"uid": pod.uid(), "annotations": {marks::DECISION: json!(decision).to_string()}});
            self.change(world, &Call::merge(&path(pod), &json!({"metadata": metadata}))).await;
        }
        // A grace of none would remove the pod without waiting for its processes.
        let seconds = (grace.as_secs_f64().ceil() as u64).max(1);
        let options = json!({"gracePeriodSeconds": seconds, "preconditions": {"uid": pod.uid()}});
        self.change(world, &Call::delete(&path(pod), &options)).await;
    }

    /// Nobody will tell how the pod ended. Its name is freed at once, but its room only when its
    /// node has had the chance to end it.
    async fn give_up(&self, world: &World, view: &View) {
        self.let_go(world, false).await;
        self.until(|view| !view.is_node_silent).await;
        if view.pod.as_ref().is_some_and(|pod| crate::nodes::node_of(pod).is_some()) {
            sleep(RETURN_PATIENCE).await;
        }
    }
}

impl Course {
    fn observe(&mut self, pod: &Pod, now: Time) {
        let (began, _) = standing::times(pod);
        if standing::containers(pod).any(standing::has_begun) {
            // Kubernetes counts whole seconds, so our own clock is better while it is near.
            let told = began.map_or(now, |at| Time(at.unsigned_abs() * 1_000_000));
            self.started.get_or_insert(
                if now.since(told) < Span::secs(2) && !standing::has_ended(pod) {
                    now
                } else {
                    told.min(now)
                },
            );
        }
        self.was_ready |= standing::is_ready(pod);
        if self.decision.is_none() && !standing::has_ended(pod) {
            self.deleted_by_other = self.deleted_by_other.or(deletion(pod));
        }
    }

    /// Decides on a pod that cannot go on. Returns what to report, and when to look again.
    fn assess(&mut self, pod: &Pod, world: &World, log: &Log) -> (Option<Report>, Option<Instant>) {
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
        let trouble = standing::trouble(pod).or_else(slow);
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
        if is_open && standing::outlives_a_failure(pod) {
            self.decision = standing::failure(pod).map(Decision::Failed);
        } else if let Some((obstacle, outlook)) =
            trouble.clone().filter(|_| is_open && limit.is_some_and(|at| at <= now))
        {
            self.decision = Some(match outlook {
                Outlook::Unplaced | Outlook::Slow => Decision::Refused { obstacle, by_node: true },
                _ => Decision::Failed(standing::could_not_start(&obstacle.message)),
            });
        }
        let report = match self.started {
            Some(started) => Some(Report::Running {
                attempt,
                started,
                ready: self.was_ready,
                log_from: log.from(),
                address: self.replica.service_port.and_then(|port| standing::address(pod, port)),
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

    fn last_report(&self, pod: &Pod, now: Time, log: &Log) -> Report {
        let attempt = self.replica.attempt;
        let (own, (_, finished)) = (standing::own_exit(pod), standing::times(pod));
        let came_before =
            |at: Option<i64>| own.is_some() && finished.zip(at).is_some_and(|(end, at)| end < at);
        let disruption = standing::disruption(pod);
        let (exit, stopped) = match (self.decision.clone(), disruption) {
            (Some(Decision::Failed(exit)), _) => (exit, false),
            (Some(Decision::Refused { obstacle, by_node }), _) if self.started.is_none() => {
                return Report::Refused { attempt, obstacle, by_node };
            }
            (Some(_), _) if self.started.is_none() && standing::has_ended(pod) => {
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
            (None, _) => (self.exit_unless_deleted(pod, own.clone(), came_before), false),
        };
        let started = self.started.unwrap_or(now);
        let told = finished.map_or(now, |at| Time(at.unsigned_abs() * 1_000_000));
        let ended = if now.since(told) < Span::secs(5) { now } else { told.max(started) };
        // A probe may pass and the pod end between two reports of its kubelet.
        let ready = self.was_ready || exit == Exit::Code(0);
        let (log, log_tail) = log.span();
        Report::Ended(
            attempt,
            Ending { started, ended, exit, stopped, ready, usage: <_>::default(), log, log_tail },
        )
    }

    /// An exit counts if it came before anybody asked the pod to go.
    fn exit_unless_deleted(
        &self,
        pod: &Pod,
        own: Option<Exit>,
        came_before: impl Fn(Option<i64>) -> bool,
    ) -> Exit {
        let is_own = match self.deleted_by_other {
            Some(at) => came_before(Some(at)),
            // Its kubelet has since rewritten the time of the deletion. As Kubernetes does, take
            // an exit at its word unless it is that of a signal to stop.
            None => deletion(pod).is_none() || !matches!(own, Some(Exit::Code(137 | 143))),
        };
        match own.filter(|_| is_own) {
            Some(exit) => exit,
            None if deletion(pod).is_some() => Exit::Evicted("its pod was deleted".into()),
            None => Exit::Lost("its node lost track of its pod".into()),
        }
    }
}
