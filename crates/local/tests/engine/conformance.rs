//! The suite that every engine must pass.

use ganger_conformance::{Harness, cases, each_case};
use ganger_local::LocalEngine;
use libtest_mimic::Trial;

macro_rules! define_trials {
    ($($case:ident,)*) => {
        pub fn trials() -> Vec<Trial> {
            vec![$(trial(stringify!($case), cases::$case)),*]
        }
    };
}

each_case!(define_trials);

fn trial(name: &str, case: fn(&mut Harness)) -> Trial {
    Trial::test(format!("conformance::{name}"), move || {
        case(&mut Harness::new(LocalEngine::default()));
        Ok(())
    })
}
