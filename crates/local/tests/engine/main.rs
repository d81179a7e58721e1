//! The engine against real processes.

mod checkpoints;
mod conformance;
mod contained;
mod crashes;
mod limits;
mod pods;
mod probes;
mod references;
mod rig;
mod running;
mod services;
mod stopping;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// Makes a trial of each function named.
#[macro_export]
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(stringify!($test), || {
            $test();
            Ok(())
        })),*]
    };
}

fn main() -> ExitCode {
    ganger_local::run_subprocess_if_asked();
    let privileged = limits::trials().into_iter().chain(contained::trials());
    let privileged = privileged.map(|trial| trial.with_kind("needs root").with_ignored_flag(true));
    let trials = [
        conformance::trials(),
        running::trials(),
        stopping::trials(),
        probes::trials(),
        pods::trials(),
        services::trials(),
        references::trials(),
        crashes::trials(),
        checkpoints::trials(),
    ];
    let trials: Vec<Trial> = trials.into_iter().flatten().chain(privileged).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
