//! Who gets the machine.

use ganger_api::{JobState, Usage};

use super::people;
use crate::harness::{Sandbox, assert_reason};

#[test]
#[ignore = "needs root and the test accounts"]
fn no_gpu_is_given_out_twice_even_when_the_server_is_down() {
    let g = Sandbox::shared("--cpus 8 --gpus 2");
    let people = people(&g);
    let script =
        "mkdir gpu-$CUDA_VISIBLE_DEVICES && sh hold $USER && rmdir gpu-$CUDA_VISIBLE_DEVICES";
    let jobs = people.each_ref().map(|user| {
        user.submit(&format!("--gpu 1 --replicas 20 --parallelism 1 -- sh -c '{script}'"))
    });
    for user in &people[..2] {
        g.held(&user.name);
    }
    let [ann, _, cy] = &people;
    assert_reason(&g.status(&jobs[2]).job.why, "resources", &["1 gpu"]);
    cy.ok("usage").mentions(&["ganger-ann", "ganger-bob", "gpu=1"]);

    g.kill_server();
    ann.run("run --gpu 1 -- true").exits(125).mentions(&["shared server"]);
    g.start_server();
    for user in &people {
        g.release(&user.name);
    }
    g.ok(&format!("wait {}", jobs.join(" ")));
    let usage: Vec<Usage> = ann.ok("usage --json").json();
    assert!(
        usage.len() == 3 && usage.iter().all(|row| row.attempts == 20 && row.gpu_seconds > 0.0)
    );
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_user_who_floods_the_queue_starves_nobody() {
    let g = Sandbox::shared("--cpus 1");
    let [ann, bob, cy] = people(&g);
    ann.submit("-- sh hold first");
    g.held("first");
    let job = |number| format!("{{name: j{number}, tasks: {{t: sh hold flood}}}}\n---\n");
    g.write("flood.yaml", (0..200).map(job).collect::<String>());
    ann.ok("submit flood.yaml");
    let jobs = [&bob, &cy].map(|user| user.submit("-- true"));
    g.release("first");
    for job in &jobs {
        g.ends(job, JobState::Succeeded);
    }
    g.held("flood");
}
