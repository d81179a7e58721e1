//! `run --pty`, `run --stdin` and `exec`.

use ganger_api::JobState::{Cancelled, Failed, Running, Suspended};

use crate::harness::{Podman, Sandbox, Terminal, wait_until};

#[test]
fn a_terminal_waits_its_turn_and_then_behaves_like_one() {
    let g = Sandbox::with_server("--cpus 2 --gpus 1");
    g.submit_with("--gpu 1 -- sh hold first");
    let mut terminal = Terminal::start(&g.command("run --pty --gpu 1 --name shell -- sh -i"));
    terminal.shows("waiting for 1 gpu");
    assert!(!terminal.is_raw());
    g.release("first");
    wait_until("the terminal to be raw", || terminal.is_raw());
    terminal.type_in("echo gpu=$CUDA_VISIBLE_DEVICES $TERM $(stty size)\r");
    terminal.shows("gpu=0 vt100 24 80");

    terminal.resize(132, 50);
    terminal.type_in("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.02; done; sh hold long\r");
    let long = g.held("long");
    terminal.type_in("\x03");
    long.wait_until_gone();
    assert_eq!(g.state("shell"), Running);

    g.crash_and_restart_server();
    // What is typed while the connection is broken may be lost.
    wait_until("the session to go on", || {
        terminal.type_in("touch back\r");
        g.path("back").exists()
    });
    terminal.type_in("exit 7\r");
    terminal.exits(7);
    assert!(!terminal.is_raw());
    g.ends("shell", Failed);
    g.assert_nothing_is_reserved();
}

#[test]
fn a_stopped_terminal_gets_its_grace_and_gives_the_keyboard_back_until_it_is_resumed() {
    let g = Sandbox::new();
    g.write(
        "work",
        "trap 'echo saved >>saved; exit 9' TERM; echo attempt $GANGER_ATTEMPT; sleep 1000 & wait",
    );
    let mut terminal = Terminal::start(&g.command("run --pty --name t -- sh work"));
    terminal.shows("attempt 1");
    g.ok("suspend t");
    wait_until("the keyboard", || !terminal.is_raw());
    g.ok("resume t");
    terminal.shows("attempt 2");
    g.ok("suspend t");
    wait_until("the keyboard", || !terminal.is_raw() && g.state("t") == Suspended);
    terminal.type_in("\x03");
    terminal.exits(9);
    g.ends("t", Cancelled);
    assert_eq!(g.lines("saved"), ["saved", "saved"]);
}

#[test]
fn piped_input_arrives_whole_or_the_task_fails() {
    let g = Sandbox::new();
    g.spawn_script("head -c 3000000 /dev/urandom >in; $0 run --stdin -- cat <in | cmp - in")
        .finish()
        .exits(0);
    g.spawn_script("yes | $0 run --stdin -- sh -c 'head -n 1; exit 3'")
        .finish()
        .exits(3)
        .mentions(&["y\n"]);
    g.run("run --stdin -- no-such-program")
        .exits(127)
        .mentions(&["cannot run \"no-such-program\""]);

    let script = "(echo a; sh hold pipe) | $0 run --stdin --name cut -- sh -c 'read a; touch began; cat; touch whole'";
    let run = g.spawn_script(script);
    wait_until("it to read", || g.path("began").exists());
    g.crash_and_restart_server();
    g.ends("cut", Failed);
    g.release("pipe");
    run.finish().exits(125).mentions(&["its input was cut off"]);
    assert!(!g.path("whole").exists());
}

#[test]
fn exec_runs_inside_an_attempt_and_ends_with_it() {
    let g = Sandbox::new();
    let job = g.submit(
        "{env: {WHO: ann}, tasks: {plain: sh hold t, pod: {run: sh hold t, replicas: 2, resources: {cpu: 0.1}, env: {N: '$(@index+5)'}}}}",
    );
    g.all_held("t", 3);
    for part in ["plain", "pod/1"] {
        wait_until("it to be known to run", || {
            g.run(&format!("exec {job}/{part} -- true")).status.success()
        });
    }
    g.run(&format!("exec {job} -- true")).exits(125).mentions(&["several attempts"]);
    let script = format!(
        "echo in | $0 exec {job}/pod/1 -- sh -c 'cat; echo $WHO $GANGER_INDEX $N >&2; ls hold; exit 9'"
    );
    let ran = g.spawn_script(&script).finish().exits(9);
    assert_eq!((ran.text(), ran.stderr.as_slice()), ("in\nhold\n", &b"ann 1 6\n"[..]));

    let left = g.spawn(&format!("exec {job}/plain -- sh hold left"));
    let orphan = g.held("left");
    left.signal(rustix::process::Signal::KILL);
    orphan.wait_until_gone();

    let flood = format!("yes | $0 exec {job}/plain -- sh hold deaf & sh hold client; kill $!");
    let (flood, deaf) = (g.spawn_script(&flood), g.held("deaf"));
    g.release("client");
    flood.finish().exits(0);
    deaf.wait_until_gone();

    let inside = g.spawn(&format!("exec {job}/plain -- sh hold inside"));
    let process = g.held("inside");
    g.ok(&format!("cancel --wait {job}"));
    assert!(!process.is_alive() && g.state(&job) == Cancelled);
    assert!(!inside.finish().status.success());
    g.run(&format!("exec {job}/plain -- true")).exits(125).mentions(&["has ended"]);
}

#[test]
fn exec_works_over_tcp_for_the_owner_alone() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    let (ann, bob) = (g.user("ann", "--role submitter"), g.user("bob", "--role submitter"));
    let job = ann.submit("-- sh hold t");
    wait_until("it to run", || ann.run(&format!("exec {job} -- echo inside")).text() == "inside\n");
    bob.run(&format!("exec {job} -- true")).exits(125).mentions(&["ann's"]);
}

#[test]
#[ignore = "needs root and Podman"]
fn exec_enters_a_container() {
    let g = Podman::new();
    let job = g
        .submit("tasks: {t: {image: busybox, run: 'touch /tmp/mark; exec sleep 1000', grace: 0s}}");
    wait_until("it to run", || g.run(&format!("exec {job} -- ls /tmp/mark")).status.success());
    let mut terminal =
        Terminal::start(&g.command(&format!("exec --pty {job} -- sh -c 'tty; exit 4'")));
    terminal.shows("/dev/pts/");
    terminal.exits(4);
    g.ok(&format!("cancel --wait {job}"));
    g.assert_nothing_is_left();
}
