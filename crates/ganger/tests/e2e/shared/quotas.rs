//! How much each user may keep on the server.

use ganger_api::JobState::{Failed, Running, Succeeded};

use super::people;
use crate::harness::{Sandbox, assert_reason, wait_until};

#[test]
#[ignore = "needs root and the test accounts"]
fn the_job_that_takes_its_owner_over_quota_fails_and_they_must_make_room() {
    let g = Sandbox::shared("--cpus 4 --disk-quota 20Mi --disk-quota ganger-bob=100Mi");
    let [ann, bob, _] = people(&g);
    let bystander = ann.submit("-- sh -c 'echo small; sh hold t'");
    g.held("t");
    let save = "head -c 30M /dev/zero > $GANGER_CHECKPOINT_DIR/state";
    let greedy = ann.submit(&format!("-- sh -c '{save}; sleep 600'"));
    assert_reason(&g.ends(&greedy, Failed).why, "disk_quota", &["ganger-ann", "20Mi"]);
    assert_eq!(g.state(&bystander), Running);
    ann.run("submit -- true").exits(2).mentions(&["disk quota of 20Mi", "ganger rm"]);
    g.ends(&bob.submit(&format!("-- sh -c '{save}'")), Succeeded);

    ann.ok(&format!("rm {greedy}"));
    wait_until("the room to be given back", || ann.run("run -- true").status.success());
}

#[test]
#[ignore = "needs root and the test accounts"]
fn logs_count_towards_the_quota_and_by_default_keep_well_within_it() {
    let g = Sandbox::shared("--cpus 4 --disk-quota 20Mi");
    let [ann, ..] = people(&g);
    g.ends(&ann.submit("-- head -c 100M /dev/zero"), Succeeded);
    g.write("job.yaml", "{log_limit: 50Mi, tasks: {t: head -c 30M /dev/zero; sleep 600}}");
    assert_reason(&g.ends(&ann.submit("job.yaml"), Failed).why, "disk_quota", &[]);
}

#[test]
#[ignore = "needs root and the test accounts"]
fn far_over_the_quota_or_in_a_closed_folder_a_job_is_still_stopped() {
    let g = Sandbox::shared("--cpus 4 --disk-quota 20Mi");
    let [ann, ..] = people(&g);
    let save = "cd $GANGER_CHECKPOINT_DIR; mkdir closed; exec 3>closed/state; chmod 0 closed; head -c 30M /dev/zero >&3; exec 3>&-; sleep 600";
    let late = ann.submit(&format!("-- sh -c 'sh hold t; {save}'"));
    g.held("t");
    let early = ann.submit(&format!("-- sh -c '{save}'"));
    assert_reason(&g.ends(&early, Failed).why, "disk_quota", &[]);
    g.release("t");
    assert_reason(&g.ends(&late, Failed).why, "disk_quota", &[]);
}
