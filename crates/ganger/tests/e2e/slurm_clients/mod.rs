//! Unmodified programs that speak only Slurm. What a user would write for them is in `programs`.

mod nextflow;
mod ranks;
mod submitters;

use std::{env, path::Path};

use crate::harness::{Workstation, enter_own_network};

impl Workstation {
    /// With the `programs` in the working folder.
    fn with_programs() -> Self {
        let workstation = Self::new();
        let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/slurm_clients/programs");
        workstation.ok(&format!("cp {}/* .", quote(programs)));
        workstation
    }

    /// With no network but loopback. Clients listen on every address, look for a route to the
    /// internet, and derive ports from a job's id, which is 1 in every test.
    fn offline() -> Self {
        enter_own_network();
        Self::with_programs()
    }

    /// Offline, and with the environment of the Python that `variable` names activated.
    fn with_python(variable: &str) -> Self {
        let python = env::var(variable).unwrap_or_else(|_| panic!("{variable} must name a python"));
        let folder = quote(Path::new(&python).parent().unwrap().to_str().unwrap());
        let mut workstation = Self::offline();
        workstation.profile += &format!("\nexport PATH={folder}:\"$PATH\" PYTHONPATH=\"$PWD\"");
        workstation
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap().into()
}
