//! What is measured. Each measure prints a Markdown table.

use std::{env, fs};

use anyhow::{Context, Result};
use ganger_core::Core;

use crate::{
    Options,
    cluster::{Cluster, Tally},
    subject::{self, Subject},
    workload::Workload,
};

const WAITING_PER_NODE: usize = 100;
/// Two clusters that are compared take this many turns each, so that a change in the machine's
/// speed affects them alike.
const TURNS: usize = 20;
/// How many jobs wait in `sizes`, at a scale of 1.
const BACKLOGS: [f64; 3] = [1_000.0, 10_000.0, 50_000.0];
/// How many jobs are timed behind each of those backlogs.
const JOBS_TIMED: usize = 1000;
/// How many jobs wait in `bytes`, at a scale of 1.
const JOBS_WEIGHED: f64 = 100_000.0;

pub fn rate(options: &Options) -> Result<()> {
    print_rate_heading("The core alone");
    // The smaller comes first, so that each row's peak is its own.
    let small = print_rate(subject::core()?, options.nodes().div_ceil(10), options)?;
    let large = print_rate(subject::core()?, options.nodes(), options)?;
    let ratio = large.micros_each() / small.micros_each();
    println!("\nA placement costs {ratio:.2} times as much at ten times the size.");
    Ok(())
}

pub fn controller(options: &Options) -> Result<()> {
    let parent = options.scratch.clone().unwrap_or(env::current_exe()?.with_file_name(""));
    let folder = tempfile::tempdir_in(&parent)
        .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
    print_rate_heading("The controller on SQLite");
    print_rate(subject::controller(folder.path())?, options.nodes(), options).map(drop)
}

pub fn churn(options: &Options) -> Result<()> {
    let nodes = options.nodes();
    let mut clusters = [mixed(subject::core()?, nodes)?, mixed(subject::core()?, nodes)?];
    clusters[1].begin_churn();
    let [steady, churning] =
        take_turns(&mut clusters, options.placements.get(), options.batch.get())?;
    println!("\nThe core with 1% of its nodes changing each minute:\n");
    println!("| Nodes | Changes | Placements a second | Without | Cost, as a ratio to without |");
    println!("|---|---|---|---|---|");
    println!(
        "| {nodes} | {} | {:.0} | {:.0} | {:.2} |",
        clusters[1].node_changes(),
        churning.per_second(),
        steady.per_second(),
        churning.micros_each() / steady.micros_each()
    );
    Ok(())
}

/// One node runs the jobs, and one ends at a time, as on a single machine.
pub fn sizes(options: &Options) -> Result<()> {
    println!("\nThe core's time for each job, in µs:\n");
    println!("| Waiting jobs | All of different sizes | Of one size | Ratio |\n|---|---|---|---|");
    for backlog in BACKLOGS.map(|jobs| options.scaled(jobs)) {
        let cluster = |workload| Cluster::full(subject::core()?, workload, 1, backlog);
        let mut clusters = [cluster(Workload::ManySizes)?, cluster(Workload::OneSize)?];
        let timed = JOBS_TIMED.min(options.placements.get());
        let [many, one] = take_turns(&mut clusters, timed, 1)?.map(Tally::micros_each);
        println!("| {backlog} | {many:.1} | {one:.1} | {:.2} |", many / one);
    }
    Ok(())
}

pub fn bytes(options: &Options) -> Result<()> {
    println!("\nThe core's memory for a waiting job of one task:\n");
    println!("| Sizes | Jobs | Bytes each |\n|---|---|---|");
    // Each cluster is kept, or the next would reuse its memory and seem to take none.
    let mut clusters = Vec::new();
    for (label, workload) in [("One", Workload::OneSize), ("All different", Workload::ManySizes)] {
        let before = memory_bytes("VmRSS:")?;
        let cluster = Cluster::full(subject::core()?, workload, 1, options.scaled(JOBS_WEIGHED))?;
        let each = (memory_bytes("VmRSS:")? - before) / cluster.jobs() as f64;
        println!("| {label} | {} | {each:.0} |", cluster.jobs());
        clusters.push(cluster);
    }
    Ok(())
}

fn mixed<S: Subject>(subject: S, nodes: usize) -> Result<Cluster<S>> {
    Cluster::full(subject, Workload::Mixed, nodes, nodes * WAITING_PER_NODE)
}

fn take_turns(
    clusters: &mut [Cluster<Core>; 2],
    placements: usize,
    batch: usize,
) -> Result<[Tally; 2]> {
    for turn in 1..=TURNS {
        for cluster in &mut *clusters {
            cluster.run_until(placements * turn / TURNS, batch)?;
        }
    }
    Ok(clusters.each_ref().map(Cluster::tally))
}

fn print_rate_heading(title: &str) {
    println!("\n{title}:\n");
    println!("| Nodes | Unfinished jobs | Waiting | Running | Placements a second | Peak memory |");
    println!("|---|---|---|---|---|---|");
}

fn print_rate(subject: impl Subject, nodes: usize, options: &Options) -> Result<Tally> {
    let mut cluster = mixed(subject, nodes)?;
    cluster.run_until(options.placements.get(), options.batch.get())?;
    println!(
        "| {nodes} | {} | {} | {} | {:.0} | {:.0} MB |",
        cluster.jobs(),
        cluster.waiting(),
        cluster.running(),
        cluster.tally().per_second(),
        memory_bytes("VmHWM:")? / 1e6
    );
    Ok(cluster.tally())
}

/// A field of this process's status, such as `VmRSS:`.
fn memory_bytes(field: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    let kibibytes = value.with_context(|| format!("the kernel gives no {field}"))?;
    Ok(kibibytes.trim().parse::<f64>()? * 1024.0)
}
