//! All that is done for a user is done as that user.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink},
};

use ganger_api::JobState;

use super::people;
use crate::harness::{Running, Sandbox, wait_until};

/// A folder that only root may enter, with a file in it.
fn vault(g: &Sandbox) -> String {
    fs::create_dir(g.path("vault")).unwrap();
    fs::set_permissions(g.path("vault"), Permissions::from_mode(0o700)).unwrap();
    g.write("vault/secret", "top-secret");
    g.path("vault").display().to_string()
}

fn assert_vault_is_untouched(g: &Sandbox) {
    assert_eq!(fs::read_dir(g.path("vault")).unwrap().count(), 1);
    assert_eq!(g.lines("vault/secret"), ["top-secret"]);
    assert_eq!(g.path("vault").metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
#[ignore = "needs root and the test accounts"]
fn notify_runs_as_the_owner_whoever_ends_the_job() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, bob, cy] = people(&g);
    let job = ann.submit("--name j --at 1d --notify 'id -un' -- true");
    cy.ok(&format!("cancel --wait {job}"));
    let notification = g.status(&job).job.notification.unwrap();
    ann.ok("wait j-notify");
    assert_eq!(ann.ok("logs j-notify").text(), "ganger-ann\n");
    bob.is_refused(&format!("logs {notification}"));
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_log_file_is_opened_as_its_submitter() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, ..] = people(&g);
    let vault = vault(&g);
    symlink(format!("{vault}/secret"), g.path("link")).unwrap();
    for path in [format!("{vault}/secret"), format!("{vault}/new/file"), "link".into()] {
        ann.run(&format!("run --log {path} -- echo mine")).exits(126).mentions(&["denied"]);
    }
    assert_vault_is_untouched(&g);
    ann.ok("run --log logs/mine -- echo mine");
    assert_eq!(g.lines("logs/mine"), ["mine"]);
    for path in ["logs", "logs/mine"] {
        assert_eq!(g.path(path).metadata().unwrap().uid(), ann.uid);
    }
}

#[test]
#[ignore = "needs root and the test accounts"]
fn tasks_probes_steps_and_hooks_run_as_their_submitter() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, bob, _] = people(&g);
    let script = "id -Gn >/dev/stdout; grep -E '^(Uid|CapPrm)' /proc/self/status; ls /proc/self/fd | wc -l; touch made-$USER; ! kill -0 $PPID";
    for person in [&ann, &bob] {
        let (name, uid) = (&person.name, person.uid);
        let expected = format!(
            "{name} ganger-lab\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\nCapPrm:\t0000000000000000\n4\n"
        );
        assert_eq!(
            person.ok(&format!("run --memory 100Mi -- sh -c \"{script}\"")).text(),
            expected
        );
        assert_eq!(g.path(&format!("made-{name}")).metadata().unwrap().uid(), uid);
    }
    let service = "{kind: service, init: [{run: touch init}], run: sh hold main, ready: {run: touch ready}, \
                   live: {run: touch live, every: 10ms}, balancer: {run: 'id -Gn >hook', drain: 0s}}";
    g.write("web.yaml", service);
    ann.ok("apply --wait web.yaml");
    for file in ["init", "main.pids", "ready", "live", "hook"] {
        wait_until(file, || g.path(file).exists());
        assert_eq!(g.path(file).metadata().unwrap().uid(), ann.uid, "{file}");
    }
    assert_eq!(g.lines("hook"), ["ganger-ann ganger-lab"]);
    g.write("web.yaml", "{kind: service, run: x, balancer: {http: 'http://127.0.0.1:1'}}");
    ann.is_refused("apply web.yaml");
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_task_reaches_neither_the_servers_state_nor_another_users_and_may_be_a_team() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, bob, _] = people(&g);
    let kept = ann
        .ok("run -- sh -c 'cd $GANGER_CHECKPOINT_DIR && touch x && pwd'")
        .text()
        .trim()
        .to_owned();
    for place in [kept.as_str(), "shared/state", "shared/state/logs"] {
        bob.run(&format!("run -- ls {place}")).exits(2).mentions(&["Permission denied"]);
    }
    bob.run("run -- touch shared/x shared/users/x shared/tasks/x").exits(1);
    g.write("team.yaml", "tasks: {m: {replicas: 2, team: true, run: './ganger task join && ./ganger task barrier 0'}}");
    bob.ok("run team.yaml");
    ann.ok("rm sh");
    wait_until("the checkpoint to go", || !std::path::Path::new(&kept).exists());
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_link_takes_the_server_nowhere_that_its_user_may_not_go() {
    let g = Sandbox::shared("--cpus 2");
    let ([ann, ..], vault) = (people(&g), vault(&g));
    symlink(&vault, g.path("link")).unwrap();
    lchown(g.path("link"), Some(ann.uid), None).unwrap();
    g.write("job.yaml", "{workdir: link, tasks: {t: cat secret}}");
    ann.run("run job.yaml").exits(1).mentions(&["cannot enter the working folder"]);
    ann.run("run -- link/secret").exits(126);

    // Everything that Ganger keeps in her own folder becomes a link: logs, checkpoints, runners' notes.
    let own = g.path(&format!("shared/users/{}", ann.uid)).display().to_string();
    let plant = format!(
        "cd {own} && rm -rf * && for name in logs checkpoints run scratch; do ln -s {vault} $name; done"
    );
    let planted = ann.submit(&format!("-- sh -c '{plant}; echo said'"));
    g.ends(&planted, JobState::Succeeded);
    assert_eq!(ann.ok(&format!("logs {planted}")).text(), "said\n");
    ann.run("run -- true").exits(126).mentions(&["checkpoint folder"]);
    fs::create_dir(g.path(&format!("vault/{planted}"))).unwrap();
    ann.ok(&format!("rm {planted}"));
    wait_until("the sweep to give up", || g.server_output().contains("cannot delete all of"));
    fs::remove_dir(g.path(&format!("vault/{planted}"))).unwrap();
    assert_vault_is_untouched(&g);
}

#[test]
#[ignore = "needs root and the test accounts"]
fn snapshots_and_outputs_are_the_users_own_and_follow_no_link() {
    let g = Sandbox::shared("--cpus 2");
    let ([ann, ..], vault) = (people(&g), vault(&g));
    ann.ok("run -- sh -c 'mkdir code && echo mine >code/file'");
    let run = |line: &str| Running::start(ann.command(line).current_dir(g.path("code"))).finish();
    let script = format!("stat -c %U file >owner; ln -s {vault}/secret leak; mkdir -m 0 shut");
    run(&format!("run --name j --snapshot --output '**/owner' --output leak -- sh -c '{script}'"))
        .exits(0)
        .mentions(&["may not look for outputs in \"shut\""]);
    run("fetch j --to got").exits(0);
    assert_eq!(g.lines("code/got/owner"), ["ganger-ann"]);
    assert!(g.path("code/got/leak").is_symlink());

    // What was kept is swapped for a link to an archive that only root may read.
    let own = g.path(&format!("shared/users/{}", ann.uid)).display().to_string();
    let swap = format!(
        "f=$(find {own} -name 0.0.1.tar); tar -C vault -cf vault/0.0.1.tar secret; rm -r ${{f%/*}}; ln -s {vault} ${{f%/*}}"
    );
    g.spawn_script(&swap).finish().exits(0);
    assert!(!run("fetch j --to stolen").status.success() && !g.path("code/stolen/secret").exists());
    fs::remove_file(g.path("vault/0.0.1.tar")).unwrap();
    assert_vault_is_untouched(&g);
}

#[test]
#[ignore = "needs root and the test accounts"]
fn a_container_runtime_that_a_user_chose_is_only_ever_run_as_that_user() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, ..] = people(&g);
    let calls = g.path("calls").display().to_string();
    let hold = format!("cd {}; sh hold create", g.path("").display());
    g.write("script", format!("#!/bin/sh\necho $(id -ru) $(id -u) $1 >>{calls}\n[ $1 != network ] || [ $2 != create ] || {{ {hold}; }}\n"));
    // Made by another process, so that no thread of ours can hold it open while it is executed.
    g.spawn_script("install script podman").finish().exits(0);
    g.write("job.yaml", "tasks: {t: {image: x, run: y, on_lost: fail}}");
    let mut submit = ann.command("submit job.yaml");
    let job =
        Running::start(submit.env("GANGER_CONTAINER_RUNTIME", g.path("podman"))).finish().exits(0);
    // With its keeper dead, it is the server that has to clean up.
    let mut ancestors = std::iter::successors(Some(g.held("create")), |process| process.parent());
    ancestors.find(|process| process.is_named("ganger-keeper")).unwrap().kill();
    g.ends(job.text().trim(), JobState::Failed);
    let calls = g.lines("calls");
    assert!(calls.iter().any(|call| call.ends_with(" ps")), "{calls:?}");
    assert!(calls.iter().all(|call| call.starts_with(&format!("{0} {0} ", ann.uid))), "{calls:?}");
}
