//! Links the program at a fixed address, as Go does. Otherwise the loader rewrites a megabyte of
//! pointers at every start, which is much of a short command's time and each keeper's memory.
//! Libraries, the heap and the stacks are still placed at random.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is =
        |variable, value| env::var(variable).is_ok_and(|it| it.split(',').any(|it| it == value));
    // A static program is linked with `-static-pie`, which this would not undo.
    if is("CARGO_CFG_TARGET_ENV", "gnu") && !is("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
