//! Putting commands to the argument parser, without letting them do anything.

use std::fs;

use crate::harness::{Running, Sandbox};

/// The arguments of each `ganger` in a script, also behind `sudo`, `ssh` or `kubectl exec`.
/// `[--option value]` counts as given.
pub fn invocations(script: &str) -> Vec<Vec<String>> {
    let spaced = script.replace("\\\n", " ").replace([';', '(', ')'], " ; ");
    let mut found = Vec::new();
    for line in spaced.replace(['[', ']'], "").lines() {
        let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is left open: {line}"));
        for command in words.split(|word| [";", "|", "&&", "||", "<", ">"].contains(&&**word)) {
            // In `cargo test -p ganger` and `kubectl -n ganger`, it is not the program.
            let is_value = |at: usize| at > 0 && ["-p", "-n"].contains(&&*command[at - 1]);
            let program = (0..command.len()).find(|&at| command[at] == "ganger" && !is_value(at));
            found.extend(
                program
                    .map(|at| command[at + 1..].to_vec())
                    .filter(|arguments| !arguments.is_empty()),
            );
        }
    }
    found
}

/// Once it has been parsed, a client's command stops at a malformed `$GANGER_SERVER`, and `serve`
/// at a malformed configuration.
pub struct DeadEnd(Sandbox);

impl DeadEnd {
    pub fn new() -> Self {
        let sandbox = Sandbox::without_server();
        for home in [sandbox.home.clone(), sandbox.path("shared/state")] {
            fs::create_dir_all(&home).unwrap();
            fs::write(home.join("config.yaml"), "[").unwrap();
        }
        Self(sandbox)
    }

    /// What the parser has against these arguments.
    pub fn objection(&self, arguments: &[String]) -> Option<String> {
        let mut command = self.0.command("");
        command.args(arguments).env("GANGER_SERVER", "no://").env("PATH", "");
        let ended = Running::start(&mut command).finish();
        // Only the parser's refusals point to the help.
        (!ended.status.success() && ended.output.contains("--help")).then_some(ended.output)
    }
}

#[test]
fn misuse_is_found_wherever_the_command_stands() {
    let script = "ganger ls --lmit 1; sudo ganger serve --tls-cert \\\n c | cat\n\
                  kubectl exec -n ganger pod -- ganger scale web many < file # ganger ls\n\
                  id=$(ganger submit) && ganger queue";
    let (dead_end, misuses) = (DeadEnd::new(), invocations(script));
    let commands: Vec<_> = misuses.iter().map(|arguments| &arguments[0]).collect();
    assert_eq!(commands, ["ls", "serve", "scale", "submit", "queue"]);
    for arguments in &misuses {
        assert!(dead_end.objection(arguments).is_some(), "{arguments:?}");
    }
}
