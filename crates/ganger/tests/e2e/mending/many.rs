//! Acting on one's own jobs by label and state.

use ganger_api::JobState::{self, Cancelled, Failed, Running, Suspended};

use crate::harness::Sandbox;

fn states(g: &Sandbox) -> Vec<JobState> {
    g.jobs().iter().rev().map(|job| job.state).collect()
}

#[test]
fn labels_and_states_choose_only_ones_own_jobs() {
    let g = Sandbox::with_server("--cpus 8 --listen 127.0.0.1:0");
    let hold = format!("-- sh -c 'cd {} && sh hold t'", g.path("").display());
    g.user("ann", "--role submitter").submit(&format!("--label exp=a {hold}"));
    for labels in ["--label exp=a --label size=big", "--label exp=a", "--label exp=b"] {
        g.submit_with(&format!("{labels} {hold}"));
    }
    g.ends(&g.submit_with("--label exp=a -- false"), Failed);
    g.all_held("t", 4);

    let listed = g.ok("cancel --label exp=a --dry-run");
    assert_eq!(
        listed.text(),
        "would cancel job 3 (sh): running\nwould cancel job 2 (sh): running\n"
    );
    g.ok("rm 4 5 --dry-run").mentions(&["would not remove job 4", "would remove job 5"]);
    g.run("cancel").exits(2);
    g.run("cancel --dry-run").exits(2);
    g.run("cancel 2 --all").exits(2);
    g.run("rm --state running").exits(2).mentions(&["--force"]);
    g.ok("cancel --label nothing").mentions(&["no such job"]);
    assert_eq!(states(&g), [Running, Running, Running, Running, Failed]);

    g.ok("suspend --label exp");
    assert_eq!(states(&g), [Running, Suspended, Suspended, Suspended, Failed]);
    g.ok("cancel --label exp=a --label size=big --wait");
    g.ok("resume --all");
    assert_eq!(states(&g), [Running, Cancelled, Running, Running, Failed]);
    g.run("retry --state failed --wait").exits(1);
    assert_eq!(Vec::from_iter(g.jobs().iter().map(|job| job.run)), [2, 1, 1, 1, 1]);
    g.ok("rm --all");
    assert_eq!(states(&g), [Running; 3]);
    g.ok("rm --all --force");
    assert_eq!(g.jobs()[0].owner.as_str(), "ann");
    assert_eq!(states(&g), [Running]);
    g.ok("cancel 1 --wait");
}
