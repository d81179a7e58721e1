//! The real binary, driven as a user drives it. Tests named `k01_` and so on replay faults that
//! other schedulers have shipped.

mod harness;

mod actions;
mod backup;
mod batch;
mod ci;
mod containers;
mod crashes;
mod dashboard;
mod dependencies;
mod ecosystem;
mod ending;
mod failover;
mod failures;
mod frameworks;
mod gangs;
mod gpus;
mod history;
mod inheritance;
mod input;
mod interactive;
mod kubernetes;
mod manifests;
mod manual;
mod memory;
mod nodes;
mod operator;
mod output;
mod package;
mod pods;
mod ports;
mod priority;
mod processes;
mod queues;
mod remote;
mod server;
mod shared;
mod sidecars;
mod snapshots;
mod standing;
mod storage;
mod sweeps;
mod team;
mod training;
mod upgrade;
