//! Output, while kubelets rotate their files.

use ganger_api::JobState::Succeeded;
use serde_json::json;

use super::rig::{Rig, kubectl, wait_long};
use crate::harness::{Finished, wait_until};

/// In lines of 10 kB, more than the 10Mi at which a kubelet rotates by default.
const FLOOD: &str = "flood() { pad=$(printf %10000s); seq 1100 | sed \"s/.*/$1&$pad/\"; }";

#[test]
#[ignore = "needs Kubernetes"]
fn output_is_followed_across_a_rotation_and_what_one_took_away_is_marked() {
    let g = Rig::new();
    let script = format!(
        "{FLOOD}; echo first; hold 0; flood a; note a; hold 1; echo between; hold 2; \
         flood b; note b; hold 3; echo last"
    );
    let job = g.start(&script, json!({}));
    let rotated_after = |floods: usize| {
        g.witness().wait_for_notes(floods);
        let line = format!("--namespace {} logs --tail 1 -l ganger.dev/job", g.namespace.name);
        let is_empty = |logs: Finished| logs.status.success() && logs.text().is_empty();
        wait_long("the rotation", || is_empty(kubectl(&line)));
    };
    let output = || {
        Vec::from_iter(
            g.ok(&format!("logs {job}")).text().lines().map(|line| line.trim_end().to_owned()),
        )
    };
    // A kubelet notices rotations only once its stream has reached the end of the file.
    let mut expected = vec!["first".to_owned()];
    wait_long("the first line", || output() == expected);
    g.witness().release("0");
    expected.extend((1..=1100).map(|number| format!("a{number}")).chain(["between".into()]));
    rotated_after(1);
    g.witness().release("1");
    wait_until("the line after it", || output().last() == expected.last());

    g.kill_server();
    g.witness().release("2");
    rotated_after(2);
    g.witness().release("3");
    g.start_server();
    g.ends_clean(&job, Succeeded);
    expected.extend([
        "ganger: some output may be missing here, as its node no longer had it in time".into(),
        "last".into(),
    ]);
    assert_eq!(output(), expected);
}
