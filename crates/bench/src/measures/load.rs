//! A server with much behind it or around it, beside one with nothing.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    Bench, TASK,
    command::{timed, wait_until},
    ganger::{Ending, Ganger},
    history, processes,
    race::Race,
    target::{Finding, Target},
};

const FREE: &str = "Without";
const LOADED: &str = "With";
/// The two take many short turns, since the difference that is looked for is small.
const TURNS_PER_ROUND: usize = 5;
const SLEEPERS: u64 = 1000;
const IDLE_WATCH: Duration = Duration::from_secs(10);

pub fn history(bench: &Bench) -> Result<Vec<Finding>> {
    let mut servers = [bench.ganger()?, bench.ganger()?];
    let many = bench.many();
    eprintln!("Storing {many} finished jobs");
    servers[1].restart(Ending::Stop, |home| history::fill(home, many))?;
    let oldest = servers[1].count("1", "succeeded")?;
    ensure!(oldest == 1, "the first of the stored jobs is not shown as succeeded");

    let mut compare = |what: &str, count, once: fn(&mut Ganger) -> Result<Duration>| {
        let what = format!("{what}, with {many} finished jobs");
        let ratio = race(bench, &what, &mut servers, count, once)?;
        anyhow::Ok(Target::AtMost(1.2).judge(format!("{what}, as a ratio to without"), ratio))
    };
    let mut findings = vec![
        // Start-up comes first, while one store is still empty: after a crash a small one is
        // checked whole, at a cost.
        compare("Start-up", 4, |server| server.restart(Ending::Stop, |_| Ok(())))?,
        compare("Start-up after `kill -9`", 4, |server| server.restart(Ending::Kill, |_| Ok(())))?,
        compare("One job", 100, |server| server.jobs(1))?,
        // By now both have a full page to show.
        compare("`ls`", 100, |server| timed(|| server.run(&["ls"]).map(drop)))?,
    ];
    // A server that has just worked wakes to let go of its threads and keepers.
    servers[1].restart(Ending::Stop, |_| Ok(()))?;
    let what = format!("Wake-ups in {IDLE_WATCH:?} of idleness, with {many} finished jobs");
    findings.push(Target::AtMost(0.0).judge(what, wake_ups(&servers[1])? as f64));
    Ok(findings)
}

pub fn crowd(bench: &Bench) -> Result<Vec<Finding>> {
    let mut servers = [bench.ganger()?, bench.ganger()?];
    let many = bench.many();
    let crowded = &servers[1];
    crowded.add_paused_queue("held")?;
    let queued =
        crowded.submit(&["--queue", "held", "--replicas", &many.to_string(), "--", TASK])?;
    // Together the sleepers take one of the two CPUs.
    let replicas = SLEEPERS.to_string();
    let sleepers =
        crowded.submit(&["--cpu", "0.001", "--replicas", &replicas, "--", "sleep", "3600"])?;
    wait_until("the sleepers to start", || Ok(crowded.count(&sleepers, "running")? == SLEEPERS))?;

    let what = format!("One job, with {many} replicas paused and {SLEEPERS} tasks asleep");
    let ratio = race(bench, &what, &mut servers, 100, |server| server.jobs(1))?;
    ensure!(servers[1].count(&queued, "pending")? == u64::from(many), "the paused queue moved");
    Ok(vec![Target::AtMost(2.0).judge(format!("{what}, as a ratio to without"), ratio)])
}

fn race(
    bench: &Bench,
    title: &str,
    [free, loaded]: &mut [Ganger; 2],
    count: u32,
    once: fn(&mut Ganger) -> Result<Duration>,
) -> Result<Option<f64>> {
    let race = Race::new(title).enter(FREE, count, |n| (0..n).map(|_| once(free)).sum()).enter(
        LOADED,
        count,
        |n| (0..n).map(|_| once(loaded)).sum(),
    );
    Ok(race.run(bench.rounds() * TURNS_PER_ROUND)?.ratio(LOADED, FREE))
}

fn wake_ups(server: &Ganger) -> Result<u64> {
    // The server says that it is ready just before its threads fall asleep.
    thread::sleep(Duration::from_secs(1));
    let before = processes::switches(server.pid())?;
    thread::sleep(IDLE_WATCH);
    let after = processes::switches(server.pid())?;
    let ended = before.keys().filter(|thread| !after.contains_key(thread)).count() as u64;
    let since = |(thread, count): (&u32, &u64)| count - before.get(thread).unwrap_or(&0);
    Ok(ended + after.iter().map(since).sum::<u64>())
}
