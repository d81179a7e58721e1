//! The system's clock jumps ahead, and is corrected.

use ganger_api::{Job, JobDetail, JobState};
use jiff::{SignedDuration, Timestamp};

use super::rig::{Machine, User};

/// Puts the clock back by as much as it put it ahead, however the test ends.
struct ClockAhead<'a>(User<'a>);

impl<'a> ClockAhead<'a> {
    fn new(machine: &'a Machine) -> Self {
        machine.root().ok("date --set '+30 days'");
        Self(machine.root())
    }
}

impl Drop for ClockAhead<'_> {
    fn drop(&mut self) {
        self.0.run("date --set '-30 days'");
    }
}

fn job(user: &User, name: &str) -> Job {
    user.ok(&format!("ganger status --json {name}")).json::<JobDetail>().job
}

#[track_caller]
fn assert_is_recent(user: &User, date: Timestamp) {
    let now = Timestamp::from_second(user.text("date +%s").parse().unwrap()).unwrap();
    assert!(now.duration_since(date).abs() < SignedDuration::from_hours(1), "{date} at {now}");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn dates_follow_the_clock_and_durations_do_not() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    ann.write("tick.yaml", "{schedule: '@every 5s', tasks: {t: {run: echo $GANGER_DUE >>dues, resources: {cpu: 0.1}}}}");
    ann.ok("ganger run --name before -- true; ganger apply tick.yaml
            ganger submit --name tomorrow --at $(date --utc --date tomorrow +%FT%TZ) -- touch it-is-tomorrow");
    ann.hold("long", "--timeout 1d");

    let ahead = ClockAhead::new(&machine);
    root.until(&format!("[ -e {}/it-is-tomorrow ]", ann.home()));
    // The second server starts while the clock is wrong.
    ann.ok("ganger server stop; ganger run --name during -- true");
    assert_is_recent(&ann, job(&ann, "during").submitted_at);
    assert_is_recent(&ann, job(&ann, "long").started_at.unwrap());
    drop(ahead);

    ann.ok("ganger run --name after -- true; ganger server status").mentions(&["set back by"]);
    for name in ["before", "during", "after"] {
        assert_is_recent(&ann, job(&ann, name).submitted_at);
    }
    let runs = ann.text("wc -l <dues");
    ann.until(&format!("[ $(wc -l <dues) -gt $(({runs} + 1)) ]"));
    assert_is_recent(&ann, ann.text("tail -n 1 dues").parse().unwrap());
    assert_eq!(ann.text("sort dues | uniq --repeated"), "");
    assert_eq!(ann.state("long"), JobState::Running);
    ann.release("long");
}
