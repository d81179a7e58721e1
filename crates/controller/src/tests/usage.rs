//! What was used in a period.

use ganger_api::UsageQuery;
use ganger_core::{Date, Ending, Exit, Report, Time};
use ganger_spec::{Env, Span};
use serde_json::json;

use super::{NOW, Rig};
use crate::{keys, storage::read, usage};

const DAY: u64 = 86_400;

fn second(number: u64) -> Time {
    NOW + Span::secs(number)
}

impl Rig {
    /// Starts jobs that each have two CPUs.
    fn with_jobs(count: usize) -> Self {
        let mut rig = Self::new();
        let tasks = json!({"tasks": {"main": {"run": "true", "resources": {"cpu": "2"}}}});
        for _ in 0..count {
            rig.submit(tasks.clone(), Env::new());
        }
        rig.settle();
        rig
    }

    /// Ends one of them, which ran between these seconds.
    fn ran(&mut self, from: u64, to: u64) {
        let ending = Ending::bare(second(from), second(to), Exit::Code(0));
        let attempt = self.running.pop().unwrap().attempt;
        self.controller.report(second(to), Report::Ended(attempt, ending));
        self.controller.commit(second(to), |_| false).unwrap();
    }

    /// The attempts and the CPU seconds between two seconds, as of the later one.
    fn used(&self, since: u64, until: u64) -> (u64, f64) {
        let [since, until] = [since, until].map(second);
        let timestamp = |time: Time| Some(Date(time.0).timestamp());
        let query = UsageQuery { since: timestamp(since), until: timestamp(until) };
        let all = self.controller.usage(until);
        let found = usage::in_period(self.store(), until, all, query).unwrap();
        found.first().map_or((0, 0.0), |usage| (usage.attempts, usage.cpu_seconds.round()))
    }

    fn usage_records(&self) -> usize {
        read::collect(self.store(), keys::usage_records(), |_, _| Ok(())).unwrap().len()
    }
}

#[test]
fn a_period_has_the_part_of_each_attempt_that_lies_in_it() {
    let mut rig = Rig::with_jobs(4);
    rig.ran(10, 20);
    rig.ran(25, 30);
    rig.restart();
    rig.ran(100, 30 * DAY);
    let attempt = rig.running[0].attempt;
    let started = second(30 * DAY);
    let running = Report::Running { attempt, started, ready: false, log_from: 0, address: None };
    rig.controller.report(started, running);
    rig.controller.commit(started, |_| false).unwrap();

    assert_eq!(rig.used(0, 10), (0, 0.0));
    assert_eq!(rig.used(15, 26), (2, 12.0));
    assert_eq!(rig.used(20, 25), (0, 0.0));
    assert_eq!(rig.used(DAY, DAY + 50), (1, 100.0));
    assert_eq!(rig.used(30 * DAY - 5, 30 * DAY + 7), (2, 24.0));
}

#[test]
fn many_short_attempts_leave_few_records_and_old_records_go() {
    let mut rig = Rig::with_jobs(101);
    for number in 0..100 {
        rig.ran(number, number + 1);
    }
    assert_eq!(rig.usage_records(), 16);
    assert_eq!(rig.used(0, 100), (100, 200.0));
    assert_eq!(rig.used(50, 60).1, 20.0);

    rig.ran(401 * DAY, 401 * DAY + 1);
    assert_eq!(rig.usage_records(), 1);
}
