//! Which of an attempt's processes get the stop signal, and in what order.
//!
//! The programs that shells wait for get it first. Each other process has its turn when those that
//! may still need it have gone. `supervise.sh` in the `task-env` crate does the same in a
//! container.

use std::time::{Duration, Instant};

use ganger_spec::shell::is_shell;
use ganger_task_env::LAUNCHERS;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::Signal;

use crate::process::{PipeId, Process};

/// How long a process that reads a pipe has to pass on the rest, once nothing writes to it.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// Sends a stop signal to a tree of processes, to each one once, when its turn has come.
pub struct SignalSequence {
    signal: Signal,
    /// The processes that have had the signal, or are in line for it.
    seen: FxHashSet<Process>,
    /// The processes that have had it, and have not been seen to end.
    signalled: Vec<Process>,
    waiting: Vec<Waiter>,
}

/// A process whose turn has not come.
struct Waiter {
    process: Process,
    /// The processes that must go first.
    after: Vec<Process>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// A shell or a launcher, which is suspended meanwhile. Left to run, it would start more work,
    /// clean up under a program that is saving, or end and have its own parent do that.
    Parent,
    /// A reader of a pipe. If it ended first, the program that writes to it would fail at its next
    /// line.
    Reader { drained_at: Option<Instant> },
    /// The child of a program, which it may be serving, as a data loader's worker does.
    Child,
}

impl SignalSequence {
    pub fn new(signal: Signal) -> Self {
        Self { signal, seen: FxHashSet::default(), signalled: Vec::new(), waiting: Vec::new() }
    }

    pub fn has_seen(&self, process: Process) -> bool {
        self.seen.contains(&process)
    }

    /// Whether, at the last [`advance`](Self::advance), any process still had its turn or its
    /// grace.
    pub fn is_under_way(&self) -> bool {
        !self.signalled.is_empty() || !self.waiting.is_empty()
    }

    /// Signals this process alone, and at once.
    pub fn signal_only(&mut self, process: Process) {
        if self.seen.insert(process) {
            self.send(process);
        }
    }

    /// Begins with this process, and goes on to all that are below it.
    pub fn begin_at(&mut self, process: Process) {
        if self.seen.insert(process) {
            self.take_turn(process);
        }
    }

    /// Begins with processes whose parents have gone. One of them may be passing on its parent's
    /// output.
    pub fn begin_at_orphans(&mut self, orphans: &[Process]) {
        let writers = writers_among(orphans);
        for orphan in orphans {
            match orphan.pipe(0) {
                Some(pipe) => self.wait_for_writers(*orphan, writers.get(&pipe)),
                None => self.begin_at(*orphan),
            }
        }
    }

    /// Signals the processes whose turn has come.
    pub fn advance(&mut self, now: Instant) {
        self.signalled.retain(|process| process.is_running());
        for mut waiter in std::mem::take(&mut self.waiting) {
            while waiter.after.pop_if(|process| !process.is_running()).is_some() {}
            match &mut waiter.kind {
                _ if !waiter.after.is_empty() => self.waiting.push(waiter),
                // The parent was in the middle of a fork when it was suspended.
                Kind::Parent
                    if waiter.process.children().iter().any(|child| !self.has_seen(*child)) =>
                {
                    self.take_turn(waiter.process);
                }
                Kind::Parent => self.send(waiter.process),
                _ if !waiter.process.is_running() => {}
                Kind::Child => self.take_turn(waiter.process),
                Kind::Reader { drained_at } => {
                    if *drained_at.get_or_insert(now + DRAIN_TIME) <= now {
                        self.take_turn(waiter.process);
                    } else {
                        self.waiting.push(waiter);
                    }
                }
            }
        }
    }

    fn take_turn(&mut self, top: Process) {
        // A list and no recursion, since a task chooses how deep its shells go.
        let mut due = vec![top];
        while let Some(process) = due.pop() {
            let words = process.command_line();
            let line = words.join(" ") + " ";
            let is_shell = words.first().is_some_and(|program| is_shell(program));
            if is_shell || LAUNCHERS.iter().any(|part| line.contains(part)) {
                due.extend(self.suspend(process, is_shell && process.catches(self.signal)));
                continue;
            }
            for child in process.children() {
                self.wait(child, vec![process], Kind::Child);
            }
            self.send(process);
        }
    }

    /// Suspends a shell or a launcher, and returns the children whose turn it is now.
    fn suspend(&mut self, parent: Process, may_have_trap: bool) -> Vec<Process> {
        parent.signal(Signal::STOP);
        let children = parent.children();
        let writers = writers_among(&[&children[..], &[parent]].concat());
        let mut due = Vec::new();
        let mut awaited = Vec::new();
        for child in children {
            let its_writers = child.pipe(0).and_then(|pipe| writers.get(&pipe));
            // A trap would run while the shell waits for the background, where SIGQUIT is ignored.
            let is_passed_by_trap = may_have_trap && child.ignores(Signal::QUIT);
            if !is_passed_by_trap && !its_writers.is_some_and(|all| all.contains(&parent)) {
                awaited.push(child);
            }
            if its_writers.is_some() {
                self.wait_for_writers(child, its_writers);
            } else if self.seen.insert(child) {
                due.push(child);
            }
        }
        self.waiting.push(Waiter { process: parent, after: awaited, kind: Kind::Parent });
        due
    }

    fn wait_for_writers(&mut self, reader: Process, writers: Option<&Vec<Process>>) {
        let others = writers.into_iter().flatten().filter(|writer| **writer != reader);
        self.wait(reader, others.copied().collect(), Kind::Reader { drained_at: None });
    }

    fn wait(&mut self, process: Process, after: Vec<Process>, kind: Kind) {
        if self.seen.insert(process) {
            self.waiting.push(Waiter { process, after, kind });
        }
    }

    fn send(&mut self, process: Process) {
        process.signal(self.signal);
        process.signal(Signal::CONT);
        self.signalled.push(process);
    }
}

/// Groups processes by the pipes that are their standard output and error.
fn writers_among(processes: &[Process]) -> FxHashMap<PipeId, Vec<Process>> {
    let mut writers = FxHashMap::<_, Vec<_>>::default();
    for process in processes {
        for pipe in [1, 2].into_iter().filter_map(|descriptor| process.pipe(descriptor)) {
            writers.entry(pipe).or_default().push(*process);
        }
    }
    writers
}
