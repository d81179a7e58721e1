//! Reading traces, and the figures that replaying them gives.

mod reading;
mod schedules;

/// A line of a trace: submit time, run time, processors, time limit and user.
fn line([submitted, run, cpus, limit, user]: [i64; 5]) -> String {
    format!("1 {submitted} -1 {run} {cpus} -1 -1 {cpus} {limit} -1 1 {user} -1 -1 -1 -1 -1 -1\n")
}
