//! Where the time of one job goes.

use std::{os::unix::fs::FileExt, path::Path, time::Duration};

use anyhow::Result;

use crate::{
    Bench, TASK,
    command::{Run, bare, timed},
    race::Race,
    target::Finding,
};

const COUNT: u32 = 100;
/// The parts take many short turns, since they are compared with each other.
const TURNS_PER_ROUND: usize = 5;

pub fn of_one_job(bench: &Bench) -> Result<Vec<Finding>> {
    let ganger = &bench.ganger()?;
    let over = ganger.submit(&["--", TASK])?;
    ganger.run(&["wait", &over])?;
    ganger.add_paused_queue("held")?;
    Race::new("The parts of one job")
        .enter("`submit` and `wait`", COUNT, |n| ganger.jobs(n))
        .enter("`submit`, to a paused queue", COUNT, |n| {
            repeat(n, || ganger.submit(&["--queue", "held", "--", TASK]))
        })
        .enter("`wait`, for a job that is over", COUNT, |n| {
            repeat(n, || ganger.run(&["wait", &over]))
        })
        .enter("The task, run directly", COUNT, |n| repeat(n, || bare(TASK).text()))
        .enter("A synced write", COUNT, |n| synced_writes(bench.scratch, n))
        .run(bench.rounds() * TURNS_PER_ROUND)?;
    Ok(Vec::new())
}

fn repeat<T>(count: u32, once: impl Fn() -> Result<T>) -> Result<Duration> {
    timed(|| {
        for _ in 0..count {
            once()?;
        }
        Ok(())
    })
}

fn synced_writes(scratch: &Path, count: u32) -> Result<Duration> {
    let file = tempfile::NamedTempFile::new_in(scratch)?;
    let file = file.as_file();
    repeat(count, || Ok(file.write_all_at(&[1; 4096], 0).and_then(|()| file.sync_all())?))
}
