//! A shared server, and three real accounts. `.ci/install` makes them: Ann and Bob are in the group
//! `ganger-lab`, and Cy in `ganger-admins`.

mod groups;
mod limits;
mod pipelines;
mod quotas;
mod rights;
mod sharing;
mod slurm;

use std::{os::unix::process::CommandExt, process::Command};

use ganger_linux::Account;

use crate::harness::{Finished, Running, Sandbox};

struct Person<'a> {
    g: &'a Sandbox,
    name: String,
    uid: u32,
}

/// Ann, Bob and Cy.
fn people(g: &Sandbox) -> [Person<'_>; 3] {
    ["ann", "bob", "cy"].map(|name| {
        let name = format!("ganger-{name}");
        Person { g, uid: Account::named(&name).unwrap().uid(), name }
    })
}

impl Person<'_> {
    fn command(&self, line: &str) -> Command {
        let mut command = self.g.command(line);
        command.env_remove("GANGER_HOME").env("PATH", "/usr/bin:/bin").uid(self.uid).gid(self.uid);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Finished {
        Running::start(&mut self.command(line)).finish()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Finished {
        self.run(line).exits(0)
    }

    #[track_caller]
    fn submit(&self, arguments: &str) -> String {
        self.ok(&format!("submit {arguments}")).text().trim_end().into()
    }

    #[track_caller]
    fn is_refused(&self, line: &str) {
        let outcome = self.run(line).mentions(&[&format!("`{}` may not", self.name)]);
        assert!(!outcome.status.success());
    }
}
