//! The part of the guide to a lab's machine that needs a terminal.

use ganger_api::JobState::{Running, Succeeded};

use super::page::{Page, repository};
use crate::harness::{Sandbox, Terminal, wait_until};

#[test]
fn the_labs_shell_is_left_and_taken_up_again_under_the_labs_queues() {
    let page = Page::named(&repository(), "docs/guides/lab-machine.md");
    let queues = page.blocks.iter().find(|block| block.file_name() == Some("queues.yaml"));
    let shell = page.blocks.iter().find(|block| block.section == "a-shell-with-a-gpu");
    let [open, take_up] = Vec::from_iter(shell.unwrap().text.lines()).try_into().unwrap();
    let g = Sandbox::with_server("--cpus 16 --memory 64Gi --gpus 4");
    g.write("queues.yaml", &queues.unwrap().text);
    g.ok("apply queues.yaml");
    let at_terminal = |line: &str| {
        let terminal = Terminal::start(&g.command(line.strip_prefix("ganger ").unwrap()));
        wait_until("the terminal to be raw", || terminal.is_raw());
        terminal
    };

    let mut first = at_terminal(open);
    first.type_in("kept=gpu$CUDA_VISIBLE_DEVICES; echo $kept\r");
    first.shows("gpu0");
    first.type_in("\x02d");
    first.exits(0);
    assert_eq!(g.state("shell"), Running);

    let mut second = at_terminal(take_up);
    second.type_in("echo still $kept; exit\r");
    second.shows("still gpu0");
    second.exits(0);
    g.ends("shell", Succeeded);
}
