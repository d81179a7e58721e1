//! The same scripts and queries, given to Debian's Slurm and to Ganger.
//!
//! `with-slurm.sh` and `with-ganger.sh` set the two up alike, `run.sh` runs the cases in `alone`
//! and `together`, and `compare.py` allows only the differences in `exceptions.txt`.

use std::{
    env, thread,
    time::{Duration, Instant},
};

use crate::harness::{Running, Sandbox, enter_own_network};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/slurm_peer");

/// A case takes longer than the harness would wait. `run.sh` gives up on it sooner than this.
const TIMEOUT: Duration = Duration::from_secs(900);

#[test]
#[ignore = "needs root, Open MPI, and Debian's Slurm unpacked in $GANGER_TEST_SLURM"]
fn ganger_differs_from_slurm_only_in_the_listed_ways() {
    let packages = env::var("GANGER_TEST_SLURM").expect("GANGER_TEST_SLURM must name a folder");
    let cases = env::var("GANGER_TEST_CASES").unwrap_or_default();
    let [here, packages] = [HERE, &packages].map(|path| shlex::try_quote(path).unwrap());
    enter_own_network();
    let g = Sandbox::without_server();

    let slurm = g.spawn_script(&format!(
        r#"exec unshare --net --pid --mount-proc --kill-child \
            {here}/with-slurm.sh {packages} "$PWD/peer" {here}/run.sh "$PWD/slurm" {cases}"#
    ));
    let ganger = g.spawn_script(&format!(
        r#"exec {here}/with-ganger.sh "$0" "$PWD" {here}/run.sh "$PWD/ganger" {cases}"#
    ));
    wait_for_success(ganger);
    wait_for_success(slurm);

    let compare = format!(r#"python3 {here}/compare.py "$PWD/slurm" "$PWD/ganger" {cases}"#);
    g.spawn_script(&compare).finish().exits(0);
}

#[test]
#[ignore = "needs root, and Debian's Slurm unpacked in $GANGER_TEST_SLURM"]
fn an_ephemeral_server_fits_a_real_allocation() {
    let packages = env::var("GANGER_TEST_SLURM").expect("GANGER_TEST_SLURM must name a folder");
    let [here, packages] = [HERE, &packages].map(|path| shlex::try_quote(path).unwrap());
    let g = Sandbox::without_server();
    g.write(
        "job.sh",
        r#"#!/bin/sh
#SBATCH --cpus-per-task=3 --mem-per-cpu=100 --gpus=2 --output=out
for needs in '--cpu 3 --memory 300Mi --gpu 2' '--cpu 4' '--memory 301Mi' '--gpu 3'; do
    "$1" run --ephemeral $needs -- printenv CUDA_VISIBLE_DEVICES 2>/dev/null || echo "exit $?"
done
"#,
    );
    wait_for_success(g.spawn_script(&format!(
        r#"exec unshare --net --pid --mount-proc --kill-child \
            {here}/with-slurm.sh {packages} "$PWD/peer" sbatch --wait job.sh "$0""#
    )));
    assert_eq!(g.lines("out"), ["0,1", "exit 2", "exit 2", "exit 2"]);
}

#[track_caller]
fn wait_for_success(mut side: Running) {
    let deadline = Instant::now() + TIMEOUT;
    while side.is_running() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    side.finish().exits(0);
}
