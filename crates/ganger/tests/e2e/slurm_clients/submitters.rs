//! Libraries and workflow managers that submit jobs, watch them and stop them.

use ganger_api::JobState::{Cancelled, Failed, Succeeded};
use serde_json::{Value, json};

use super::Workstation;
use crate::harness::{assert_mentions, wait_for};

/// What `primes.py` says of the bound -1.
const COMPLAINT: &str = "the bound -1 is negative";

fn workstation() -> Workstation {
    Workstation::with_python("GANGER_TEST_SLURM_CLIENTS")
}

/// What a program wrote to `report.json`.
#[track_caller]
fn report(w: &Workstation) -> Value {
    w.ok("cat report.json").json()
}

#[test]
#[ignore = "needs root, and submitit in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn submitit_gets_the_result_the_exception_or_the_death_of_each_element() {
    let w = workstation();
    w.ok("python submitit_array.py");
    let report = report(&w);
    assert_eq!(report["counts"], json!([4, 25, 168]));
    assert_mentions(report["exception"].as_str().unwrap(), &[COMPLAINT]);
    assert_eq!(
        report["states"],
        json!(["COMPLETED", "COMPLETED", "COMPLETED", "FAILED", "FAILED"])
    );
    assert_mentions(report["log"].as_str().unwrap(), &["counting below 100\n"]);
    assert_eq!(w.final_states(), [Succeeded, Succeeded, Succeeded, Failed, Failed]);
}

#[test]
#[ignore = "needs root, and submitit in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn submitit_checkpoints_before_the_time_limit_and_goes_on_in_the_requeued_job() {
    let w = workstation();
    let mut client = w.spawn("python submitit_requeue.py");
    let job = wait_for("half of the work", || {
        assert!(client.is_running(), "{}", client.output());
        w.g.lines("halfway").pop()
    });
    // The signal is now due, and the limit itself is still minutes away.
    w.ok(&format!("scontrol update JobId={job} TimeLimit=5"));
    Workstation::finish(client).exits(0);

    let report = report(&w);
    assert_eq!(report["state"], "COMPLETED");
    assert_eq!(report["counts"], json!([4, 25, 168, 1229]));
    let log = report["log"].as_str().unwrap();
    let runs: Vec<_> = log.lines().filter(|line| line.starts_with("restart")).collect();
    assert_eq!(runs, ["restart 0 begins with 0 counts", "restart 1 begins with 2 counts"]);
    assert_mentions(log, &["Job has timed out"]);
    assert_eq!(w.final_states(), [Succeeded]);
}

#[test]
#[ignore = "needs root, and Hydra in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn hydra_sweeps_in_an_array_and_fails_with_any_of_its_runs() {
    let w = workstation();
    let sweep = "python hydra_sweep.py --multirun hydra/launcher=submitit_slurm";
    w.ok(&format!("{sweep} hydra.sweep.dir=good +bound=10,100,1000"));
    assert_eq!(w.ok("cat good/0/count good/1/count good/2/count").text(), "4\n25\n168\n");
    assert_eq!(w.final_states(), [Succeeded; 3]);

    w.run(&format!("{sweep} hydra.sweep.dir=bad +bound=10,-1")).exits(1).mentions(&[COMPLAINT]);
    assert_eq!(w.final_states().len(), 5);
}

const SNAKEMAKE: &str =
    "snakemake --executor slurm --jobs 4 --slurm-init-seconds-before-status-checks 5";

#[test]
#[ignore = "needs root, and Snakemake in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn snakemake_runs_each_rule_as_a_step_of_a_job() {
    let w = workstation();
    w.ok(&format!("{SNAKEMAKE} table"));
    assert_eq!(w.g.lines("table"), ["25", "168"]);
    assert_eq!(w.final_states(), [Succeeded; 3]);
}

#[test]
#[ignore = "needs root, and Snakemake in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn snakemake_tells_a_failed_job_from_a_good_one_under_the_settings_of_another_site() {
    let w = workstation();
    let site = "--default-resources slurm_account=physics slurm_partition=short runtime=30 \
        --slurm-qos normal --slurm-pass-command-as-script";
    w.run(&format!("{SNAKEMAKE} --keep-going counts/below_10 counts/below_-1 {site}"))
        .exits(1)
        .mentions(&["SLURM status is: 'FAILED'"]);
    assert_eq!(w.g.lines("counts/below_10"), ["4"]);
    w.ok("cat .snakemake/slurm_logs/rule_count_primes/-1/*.log").mentions(&[COMPLAINT]);
    let states = w.final_states();
    assert!(states == [Succeeded, Failed] || states == [Failed, Succeeded], "{states:?}");
}

#[test]
#[ignore = "needs root, and dask-jobqueue in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn dask_computes_on_two_jobs_and_hears_why_a_third_is_refused() {
    let w = workstation();
    w.ok("python dask_cluster.py");
    let report = report(&w);
    assert_eq!(report["total"], 4 + 25 + 168);
    assert_eq!(report["exception"], COMPLAINT);
    assert_mentions(report["refusal"].as_str().unwrap(), &["Batch job submission failed"]);
    assert_eq!(report["jobs"], json!(["1", "2"]));
    for job in [1, 2] {
        w.ok(&format!("cat logs/dask-worker-{job}.err")).mentions(&["Registered to"]);
    }
    // A worker that is told to leave may do so before `scancel` reaches it.
    assert_eq!(w.final_states().len(), 2);
}

#[test]
#[ignore = "needs root, and Parsl in the python that $GANGER_TEST_SLURM_CLIENTS names"]
fn parsl_runs_apps_in_a_block_and_sees_another_block_fail() {
    let w = workstation();
    w.ok("python parsl_apps.py");
    let expected = json!({
        "counts": [4, 25, 168],
        "exception": COMPLAINT,
        "working block": "RUNNING",
        "broken block": "FAILED",
        "its output": "0: no workers today",
    });
    assert_eq!(report(&w), expected);
    assert_eq!(w.final_states(), [Cancelled, Failed]);
}
