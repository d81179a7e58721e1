//! `srun` inside a job.

use crate::harness::{Workstation, wait_until};

#[test]
fn tasks_get_ranks_labels_and_gpus_of_their_own() {
    let w = Workstation::new();
    w.g.write("task", r#"echo $SLURM_STEP_ID $SLURM_NTASKS $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $(cat); exit $SLURM_PROCID"#);
    w.run("sbatch -W -n 2 -c 2 --gpus-per-task 1 -e errors --wrap 'echo input | srun -l sh task'")
        .exits(1);
    assert_eq!(w.g.sorted_lines("slurm-1.out"), ["0: 0 2 0 2 input", "1: 0 2 1 2 input"]);
    assert!(w.g.lines("errors")[0].ends_with("task 1: Exited with exit code 1"));
}

#[test]
fn exclusive_steps_queue_for_the_jobs_cpus() {
    let w = Workstation::new();
    w.g.write(
        "job.sh",
        "#!/bin/sh\nfor i in 1 2 3; do srun --exclusive -n1 sh hold a & done\nwait\n",
    );
    let job = w.sbatch("-n 2 job.sh");
    w.g.all_held("a", 2);
    wait_until("a step to wait", || {
        w.g.lines("slurm-1.out").iter().any(|line| line.contains("step creation"))
    });
    assert_eq!(w.g.lines("a.pids").len(), 2);
    w.g.release("a");
    w.accounts(&job, "COMPLETED");
    assert_eq!(w.g.lines("a.pids").len(), 3);
}

#[test]
fn lines_of_several_tasks_stay_whole() {
    let w = Workstation::new();
    w.ok("sbatch -W -n 3 --wrap 'srun seq 100000 130000'");
    let lines = w.g.lines("slurm-1.out");
    assert_eq!(lines.len(), 3 * 30_001);
    assert!(lines.iter().all(|line| line.len() == 6));
}

#[test]
fn a_step_ends_with_its_tasks_whatever_they_leave_running() {
    let w = Workstation::new();
    w.g.write("task", "sh hold child & setsid sh hold daemon & sh hold task");
    let job = w.sbatch("--wrap 'srun -l sh task; sh hold after'");
    let (child, daemon) = (w.g.held("child"), w.g.held("daemon"));
    w.g.release("task");
    w.g.held("after");
    child.wait_until_gone();
    w.g.release("after");
    w.accounts(&job, "COMPLETED");
    assert!(!daemon.is_alive());
}

#[test]
fn a_signal_goes_to_the_steps_the_script_or_one_step() {
    let w = Workstation::new();
    w.g.write("listen", r#"trap 'echo $1 >> got' USR1; sh hold $1 & until wait; do :; done"#);
    let job = w.sbatch("--wrap 'srun sh listen step & set -- script; . ./listen'");
    let step = w.g.held("step");
    w.g.held("script");
    for (options, expected) in [("", &["step"][..]), ("--batch", &["step", "script"])] {
        w.ok(&format!("scancel --signal USR1 {options} {job}"));
        wait_until("the signal", || w.g.lines("got") == expected);
    }
    w.ok(&format!("scancel {job}.0"));
    step.wait_until_gone();
    w.g.release("script");
    w.accounts(&job, "COMPLETED");
}

#[test]
fn a_step_from_outside_runs_within_the_job() {
    let w = Workstation::new();
    let job = w.sbatch("-n 2 --gpus 1 --wrap 'sh hold script'");
    w.g.held("script");
    let seen = w.ok(&format!(
        "MINE=yes srun --jobid {job} sh -c 'echo $GANGER_JOB $CUDA_VISIBLE_DEVICES $MINE'"
    ));
    assert_eq!(seen.text(), "1 0 yes\n");

    let guest = w.spawn(&format!("srun --jobid {job} sh hold guest"));
    let process = w.g.held("guest");
    w.ok(&format!("scancel {job}"));
    guest.finish().exits(143);
    w.accounts(&job, "CANCELLED");
    assert!(!process.is_alive());
}

#[test]
fn a_step_whose_output_cannot_be_written_fails() {
    let w = Workstation::new();
    w.run("srun -n 2 -o /dev/full echo lost").exits(1).mentions(&["No space left"]);
    w.accounts("1", "FAILED");
}
