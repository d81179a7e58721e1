//! A reader who types in a page's examples, in order, in one folder.

use super::{
    page::{Block, Language},
    transcript::{self, Exchange},
};
use crate::harness::{Finished, Sandbox};

const ASK_FOR_STATUS: &str = "echo $?";
const MANIFEST: &str = include_str!("../../../../../examples/training/pytorchjob.yaml");

pub struct Reader(Sandbox);

impl Reader {
    /// With nothing but `ganger`, and no server yet.
    pub fn newcomer() -> Self {
        Self::in_sandbox(Sandbox::without_server())
    }

    /// With a large machine, and the programs and files that examples take for granted.
    pub fn equipped() -> Self {
        let large = "--cpus 16 --memory 64Gi --gpus 4 --label zone=a";
        let reader = Self::in_sandbox(Sandbox::with_server(large));
        reader.shell(include_str!("props.sh")).exits(0);
        reader.0.write("work/pytorchjob.yaml", MANIFEST);
        reader
    }

    fn in_sandbox(sandbox: Sandbox) -> Self {
        sandbox.spawn_script(r#"mkdir bin work && ln -s "$0" bin/ganger"#).finish().exits(0);
        Self(sandbox)
    }

    fn shell(&self, script: &str) -> Finished {
        self.0.spawn_script(&format!("PATH=~/bin:$PATH; cd work; set -e\n{script}")).finish()
    }

    pub fn follow(&self, blocks: &[&Block]) {
        for block in blocks {
            let Some(name) = block.file_name() else { continue };
            self.0.write(&format!("work/{name}"), &block.text);
            let mentions = blocks.iter().filter(|other| other.text.contains(name)).count();
            assert!(mentions > 1, "{}: no example that is run uses {name}", block.place);
        }
        for block in blocks.iter().filter(|block| block.file_name().is_none()) {
            eprintln!("{}", block.place);
            match block.language {
                Language::Yaml => self.submit(&block.text),
                Language::Shell => drop(self.shell(&block.text).exits(0)),
                Language::Console => self.converse(&transcript::exchanges(&block.text)),
                Language::Text => panic!("list it among the examples that are not run"),
            }
        }
    }

    fn submit(&self, yaml: &str) {
        self.0.write("work/example.yaml", yaml);
        let lasts = |line: &str| {
            ["kind: queue", "kind: service", "kind: template"].contains(&line)
                || line.starts_with("schedule:")
        };
        let command = if yaml.lines().any(lasts) { "apply --wait" } else { "run" };
        self.shell(&format!("ganger {command} example.yaml")).exits(0);
    }

    /// A command must succeed, unless the next one shows its status.
    fn converse(&self, exchanges: &[Exchange]) {
        let mut exchanges = exchanges.iter().peekable();
        while let Some(Exchange { command, shown }) = exchanges.next() {
            let status = exchanges.next_if(|next| next.command == ASK_FOR_STATUS);
            let status = status.map_or(0, |exchange| exchange.shown.concat().parse().unwrap());
            let output = self.shell(command).exits(status).output;
            assert!(transcript::agrees(shown, &output), "`{command}` printed:\n{output}");
        }
    }
}
