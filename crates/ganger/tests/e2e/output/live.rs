//! Output shows as it is written.

use serde_json::json;

use crate::{harness::Sandbox, training::with_python};

#[test]
#[ignore = "needs Python, which $GANGER_TEST_TRAINERS names"]
fn what_python_prints_is_in_the_log_while_it_runs() {
    let g = with_python("GANGER_TEST_TRAINERS");
    let job = g.submit_with("-- bin/python -c 'import time; print(\"epoch\", 1); time.sleep(600)'");
    g.spawn(&format!("logs --follow {job}")).wait_for_output("epoch 1");
}

#[test]
fn each_state_of_a_progress_bar_shows_while_it_is_drawn() {
    let g = Sandbox::new();
    // It never falls silent, and never ends its line.
    let bar =
        r"for i in 1 2; do until [ -e seen$i ]; do printf '\r%s/2' $i >&2; sleep 0.1; done; done";
    g.write("job.json", json!({"tasks": {"t": {"run": bar, "replicas": 2}}}).to_string());
    let run = g.spawn("run job.json");
    run.wait_for_output("t[1] | 1/2");
    let follower = g.spawn("logs --follow job");
    for step in [1, 2] {
        for reader in [&run, &follower] {
            reader.wait_for_output(&format!("t[0] | {step}/2"));
        }
        g.write(&format!("seen{step}"), "");
    }
    run.finish().exits(0);
    follower.finish().exits(0);
}
