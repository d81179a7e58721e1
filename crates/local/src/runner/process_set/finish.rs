//! Stopping a pod's processes in order: the main ones, the sidecars, and then whatever is left.

use std::time::{Duration, Instant};

use ganger_engine::{Exit, Stop};
use ganger_spec::{Signal, StopScope};

use super::{ProcessSet, StopOrder};
use crate::{
    cgroup::Cgroups,
    child::{STUCK_AFTER, StopRule, Stopping, native_signal},
    process,
    protocol::{Outcome, RunnerEvent},
    runner::pod_process::PodProcess,
};

/// How long the runtime's own processes get to tidy up after the last container.
const RUNTIME_EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often SIGKILL is repeated for a container.
const KILL_INTERVAL: Duration = Duration::from_secs(1);

/// Whether every process of the pod was started. If not, the attempt cannot have succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Started {
    All,
    NotAll,
}

impl ProcessSet<'_> {
    /// Stops the main processes, tells the outcome, and stops sidecars and whatever is left.
    /// `after_processes` runs when the pod's own processes have ended, before the leftovers are
    /// dealt with.
    pub fn finish(&mut self, how_many: Started, after_processes: impl FnOnce()) -> Outcome {
        self.winding_down = true;
        for process in &mut self.started {
            process.stop_probing();
        }
        let now = Instant::now();
        let own_way =
            StopOrder { stop: self.spec.stop, kill_at: now + self.spec.stop.grace.into() };
        let stop = self.order.get_or_insert(own_way).stop;
        // A runtime can signal only a container's main process, which passes it on.
        let scope = if self.contained { StopScope::Main } else { stop.scope };
        let is_running = self.started.iter().any(|process| !process.has_ended());
        let first = if is_running || self.stopped {
            Stop { scope, ..stop }
        } else {
            Stop { signal: Signal::default(), scope: StopScope::Main, ..stop }
        };
        let mut stopping = Stopping::begin(first, self.spec.stop_rule(), &[], now);
        // A stop of the whole tree has reached every process by now.
        let signal = match scope {
            StopScope::Main => Some(stop.signal),
            StopScope::Tree => None,
        };

        self.stop(&mut stopping, signal, |_, process| !process.is_sidecar);
        let cut_short = Exit::Signal(native_signal(stop.signal).as_raw() as u8);
        let has_ended = |process: &PodProcess| process.is_sidecar || process.has_ended();
        let is_whole = how_many == Started::All && self.started.iter().all(has_ended);
        let exit = self.failure.take().unwrap_or(if is_whole { Exit::Code(0) } else { cut_short });
        // An attempt is no success until its outputs and items are kept, and the runner may not live
        // that long.
        let so_far = match exit {
            Exit::Code(0) if self.spec.has_outputs() => {
                Exit::OutputsNotKept("their collection was cut short".into())
            }
            Exit::Code(0) if self.spec.writes_items => {
                Exit::BadItems("their saving was cut short".into())
            }
            _ => exit.clone(),
        };
        self.send(&RunnerEvent::Decided(Outcome { exit: so_far, stopped: self.stopped }));
        for sidecar in (0..self.started.len()).rev() {
            self.stop(&mut stopping, signal, |position, _| position == sidecar);
        }
        // The culprit is named only now, to be among the last lines, which are shown with a
        // failure.
        if let Some(position) = self.culprit
            && !self.stopped
        {
            self.log(position, exit.clone(), "");
        }
        after_processes();
        self.clear_leftovers(&mut stopping);
        Outcome { exit, stopped: self.stopped }
    }

    /// Signals the processes that `picks` chooses, and waits for their end, or for them to prove
    /// stuck.
    fn stop(
        &mut self,
        stopping: &mut Stopping,
        signal: Option<Signal>,
        picks: impl Fn(usize, &PodProcess) -> bool,
    ) {
        let live = |started: &[PodProcess]| -> Vec<usize> {
            (0..started.len())
                .filter(|&at| !started[at].has_ended() && picks(at, &started[at]))
                .collect()
        };
        for at in live(&self.started) {
            match (&self.started[at], signal) {
                (PodProcess { container: Some(container), .. }, Some(signal)) => {
                    container.signal(signal.short_name());
                }
                (PodProcess { pid: Some(pid), .. }, Some(_)) => stopping.signal_main(*pid),
                _ => {}
            }
        }
        // A wrapper may end at once, while the program that it started goes on saving its work.
        let awaits_programs = signal.is_some() && self.spec.stop_rule() == StopRule::ThroughShells;
        while ((stopping.advance() && awaits_programs) || !live(&self.started).is_empty())
            && !self.is_overdue()
        {
            let next = self.kill_if_due(stopping);
            self.sleep(Some(stopping.next_look(next)));
            self.listen();
            self.poll();
        }
    }

    /// Whether SIGKILL has had its time. The keeper then takes over, and reports what is stuck.
    fn is_overdue(&self) -> bool {
        self.order.is_some_and(|order| order.kill_at + STUCK_AFTER <= Instant::now())
    }

    /// Kills what is left if the grace is over, and returns when that is next due.
    fn kill_if_due(&mut self, stopping: &mut Stopping) -> Instant {
        let now = Instant::now();
        let kill_at = self.order.map_or(now, |order| order.kill_at);
        if now < kill_at {
            return kill_at;
        }
        if self.contained {
            for container in self.started.iter().filter_map(|process| process.container.as_ref()) {
                container.signal("KILL");
            }
        } else {
            stopping.hasten(kill_at);
            stopping.kill_if_due(&[], &Cgroups::default(), now);
        }
        now + KILL_INTERVAL
    }

    /// Waits for what the pod's processes have left behind. What outlasts this is the keeper's to
    /// deal with.
    fn clear_leftovers(&mut self, stopping: &mut Stopping) {
        let runtime_deadline = Instant::now() + RUNTIME_EXIT_TIMEOUT;
        loop {
            self.listen();
            self.poll();
            let end = match self.order {
                Some(order) if !self.contained => order.kill_at,
                _ => runtime_deadline,
            };
            if !self.has_children || process::only_outsiders_remain() {
                return;
            }
            if !self.contained {
                stopping.signal_leftovers();
                self.kill_if_due(stopping);
            }
            if end <= Instant::now() {
                return;
            }
            self.sleep(Some(stopping.next_look(end)));
        }
    }
}
