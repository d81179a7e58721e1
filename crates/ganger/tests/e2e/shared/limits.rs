//! What a user may ask of the server.

use ganger_api::JobState;

use super::people;
use crate::harness::{Running, Sandbox, assert_reason, wait_until};

#[test]
#[ignore = "needs root and the test accounts"]
fn all_see_who_holds_what_and_only_owners_and_admins_see_inside_or_act() {
    let g = Sandbox::shared("--cpus 4");
    let [ann, bob, cy] = people(&g);
    let job = ann.submit("--env WORD=top-secret --output hold -- sh -c 'echo $WORD; sh hold t'");
    g.held("t");
    bob.ok("ls").mentions(&["ganger-ann", "running"]);
    for look in ["status", "why", "tasks", "events"] {
        assert!(!bob.ok(&format!("{look} --json {job}")).output.contains("top-secret"));
    }
    for act in ["logs", "fetch", "cancel", "suspend", "retry", "rm", "update --timeout 1s"] {
        bob.is_refused(&format!("{act} {job}"));
    }
    for act in
        ["queue pause default", "token create x --role admin", "server stop", "node cordon x"]
    {
        bob.is_refused(act);
    }
    for user in [&bob, &cy] {
        user.is_refused(&format!("exec {job} -- id"));
    }
    wait_until("the output", || cy.ok(&format!("logs {job}")).text() == "top-secret\n");
    assert_eq!(g.ok(&format!("exec {job} -- id -un")).text(), "ganger-ann\n");

    g.write("t.yaml", "{kind: template, tasks: {t: id}}");
    ann.ok("apply t.yaml");
    let template = g.jobs().into_iter().find(|job| job.name.as_str() == "t").unwrap().id;
    cy.is_refused(&format!("trigger {template} --env LD_PRELOAD=x"));
    cy.ok(&format!("cancel --wait {job}"));
    cy.run("server stop").exits(2).mentions(&["only root may"]);
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_queue_limits_each_user_and_only_admins_go_past_its_priority() {
    let g = Sandbox::shared("--cpus 8 --gpus 4");
    let [ann, bob, cy] = people(&g);
    g.write("q.yaml", "{kind: queue, name: lab, max_priority: 5, ceiling_per_user: {gpu: 1}, max_waiting_per_user: 1}");
    ann.is_refused("apply q.yaml");
    cy.ok("apply q.yaml");
    ann.is_refused("submit --priority 1 -- true");
    ann.is_refused("submit --queue lab --priority 6 -- true");
    g.write("s.yaml", "{kind: service, run: x, priority: 1}");
    ann.is_refused("apply s.yaml");

    let submit = "--queue lab --priority 5 --gpu 1 -- sh hold";
    ann.submit(&format!("{submit} ann"));
    g.held("ann");
    let second = ann.submit(&format!("{submit} ann"));
    assert_reason(&g.status(&second).job.why, "user_ceiling", &["1 gpu", "lab"]);
    ann.run(&format!("submit {submit} ann")).exits(2).mentions(&["each user 1 waiting"]);
    g.reaches(&bob.submit(&format!("{submit} bob")), JobState::Running);
    ann.is_refused(&format!("update {second} --priority 6"));
    ann.is_refused(&format!("update {second} --queue default"));
    cy.ok(&format!("update {second} --priority 99"));
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_token_acts_as_its_account_and_only_root_makes_one_for_another() {
    let g = Sandbox::shared("--cpus 2 --listen 127.0.0.1:0");
    let [ann, _, cy] = people(&g);
    for account in ["root", "ganger-ann"] {
        cy.run(&format!("token create x --role submitter --account {account}"))
            .exits(2)
            .mentions(&["only root"]);
    }
    g.run("token create nobody-has-this --role submitter").exits(2).mentions(&["no account"]);
    let laptop = g.user("laptop", "--role submitter --account ganger-ann");
    assert_eq!(
        laptop.ok("run --name far -- sh -c 'id -un; [ $PWD = $HOME ]'").text(),
        "ganger-ann\n"
    );
    ann.ok("logs far");
    Running::start(ann.command("serve --shared").env("GANGER_SHARED", g.path("own")))
        .finish()
        .exits(3)
        .mentions(&["root"]);
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_user_reaches_the_shared_server_at_once_after_its_socket_is_deleted() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, ..] = people(&g);
    std::fs::remove_file(g.path("shared/socket")).unwrap();
    ann.ok("run --name hers -- true");
    g.ends("1", JobState::Succeeded);
}
