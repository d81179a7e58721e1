//! The real binary, driven as a user drives it. Tests named `k01_` and so on replay faults that
//! other schedulers have shipped.

mod harness;

mod actions;
mod crashes;
mod dependencies;
mod ending;
mod failures;
mod history;
mod input;
mod output;
mod processes;
mod server;
mod sidecars;
mod storage;
mod sweeps;
