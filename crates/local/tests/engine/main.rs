//! The engine against real processes.

mod checkpoints;
mod crashes;
mod limits;
mod probes;
mod rig;
mod running;
mod stopping;

use std::{env, process::ExitCode};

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
    if env::args().nth(1).as_deref() == Some(ganger_local::SUPERVISOR_ARG) {
        ganger_local::supervisor_main();
    }
    let privileged = limits::trials().into_iter();
    let privileged = privileged.map(|trial| trial.with_kind("needs root").with_ignored_flag(true));
    let trials = [
        running::trials(),
        stopping::trials(),
        probes::trials(),
        crashes::trials(),
        checkpoints::trials(),
    ];
    let trials: Vec<Trial> = trials.into_iter().flatten().chain(privileged).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
