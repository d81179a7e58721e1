//! Leaving `run --pty`, and `attach`.

use ganger_api::JobState::{Failed, Running, Succeeded};

use crate::harness::{Sandbox, Terminal, wait_until};

const DETACH: &str = "\x02d";

fn attached(g: &Sandbox, line: &str) -> Terminal {
    let terminal = Terminal::start(&g.command(line));
    wait_until("the terminal to be raw", || terminal.is_raw());
    terminal
}

#[test]
fn a_shell_that_was_left_is_taken_up_again_with_what_it_printed() {
    let g = Sandbox::new();
    let mut first = attached(&g, "run --pty --name shell -- sh -i");
    first.type_in("kept=4; echo before$kept; sh hold away; echo meanwhile$kept; touch printed\r");
    g.held("away");
    first.type_in(DETACH);
    first.exits(0);
    first.shows("`ganger attach 1`");
    assert!(!first.is_raw());
    g.release("away");
    wait_until("it to print", || g.path("printed").exists());
    g.crash_and_restart_server();
    assert_eq!(g.state("shell"), Running);

    let mut second = attached(&g, "attach shell");
    second.shows("before4");
    second.shows("meanwhile4");
    let mut third = attached(&g, "attach shell");
    second.exits(0);
    second.shows("from elsewhere");
    third.type_in("exit $kept\r");
    third.exits(4);
    g.ends("shell", Failed);
    g.run("attach shell").exits(2).mentions(&["has ended"]);
}

#[test]
fn a_terminal_that_is_closed_leaves_the_command_running_and_its_last_output_is_logged() {
    let g = Sandbox::new();
    let mut terminal = attached(&g, "run --pty --name t -- sh -c 'sh hold t; echo unseen'");
    let command = g.held("t");
    terminal.hang_up();
    // Output counts as seen while the server still has the connection.
    g.while_server_is_dead(|| {
        g.release("t");
        command.wait_until_gone();
    });
    g.ends("t", Succeeded);
    assert_eq!(g.ok("logs t").text(), "unseen\r\n");
}

#[test]
fn only_the_owner_may_attach_and_only_to_a_terminal() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    let admin = g.user("boss", "--role admin");
    let mut terminal = attached(&g, "run --pty -- sh -i");
    admin.is_refused("attach 1", &["only its owner may"]);
    let plain = g.submit_with("-- sh hold t");
    g.run(&format!("attach {plain}")).exits(2).mentions(&["has no terminal"]);
    terminal.type_in("exit\r");
    terminal.exits(0);
}
