//! Arrays, and dependencies between jobs.

use ganger_api::JobState::Succeeded;

use crate::harness::Workstation;

#[test]
fn elements_have_ids_of_their_own_and_take_turns_under_a_limit() {
    let w = Workstation::new();
    let script = "'echo $SLURM_JOB_ID $SLURM_ARRAY_JOB_ID; sh hold $SLURM_ARRAY_TASK_ID'";
    assert_eq!(w.sbatch(&format!("--array 0-8:2%2 --wrap {script}")), "5");
    let queue = "squeue -h -o '%i %t %r'";
    w.comes_to_print(queue, "5_[4,6,8%2] PD JobArrayTaskLimit\n5_0 R None\n5_2 R None\n");
    w.ok("scancel 5_[0,6] && scontrol update JobId=5 ArrayTaskThrottle=3");
    w.comes_to_print(queue, "5_2 R None\n5_4 R None\n5_8 R None\n");
    for index in ["2", "4", "8"] {
        w.g.release(index);
    }
    w.accounts("5", "CANCELLED COMPLETED COMPLETED CANCELLED COMPLETED");
    assert_eq!(w.g.lines("slurm-5_4.out"), ["3 5"]);

    // The array is still found once the element that has its id is gone.
    w.g.ok("rm 5");
    w.accounts("5_2", "COMPLETED");
}

#[test]
fn cancelling_an_array_starts_none_of_its_waiting_elements() {
    let w = Workstation::new();
    let array = w.sbatch("--array 1-100%1 --wrap 'sh hold a'");
    w.g.held("a");
    w.ok(&format!("scancel {array}"));
    w.final_states();
    assert_eq!(w.g.lines("a.pids").len(), 1);
}

#[test]
fn a_large_script_is_stored_once_for_a_whole_array() {
    let w = Workstation::new();
    let mut script = b"#!/bin/sh\nwc -c < \"$0\" >> sizes\nexit\n".to_vec();
    script.resize(1 << 20, 0xfe);
    w.g.write("job.sh", script);
    w.ok("sbatch -W --array 1-5 job.sh");
    assert_eq!(w.g.lines("sizes"), ["1048576"; 5]);
    assert!(w.g.ok("show 1").text().len() < 10_000);
}

#[test]
fn each_kind_of_dependency_starts_its_job_or_ends_it() {
    let w = Workstation::new();
    let array = w.sbatch("--array 1-2 --wrap 'sh hold a; exit $((SLURM_ARRAY_TASK_ID - 1))'");
    let (good, bad) = (format!("{array}_1"), format!("{array}_2"));
    let cases = [
        (format!("afterok:{good}"), "COMPLETED"),
        (format!("afterok:{array}"), "CANCELLED"),
        (format!("afterany:{array}"), "COMPLETED"),
        (format!("afternotok:{array}"), "COMPLETED"),
        (format!("afternotok:{good}"), "CANCELLED"),
        (format!("afterok:{array}?afternotok:{good}"), "CANCELLED"),
        (format!("afterok:{array}?afternotok:{bad}"), "COMPLETED"),
        (format!("aftercorr:{array}' --array '1-2"), "COMPLETED CANCELLED"),
    ];
    let jobs =
        cases.map(|(dependency, end)| (w.sbatch(&format!("-d '{dependency}' --wrap true")), end));
    let started = w.sbatch(&format!("-d after:{array} --wrap true"));
    let delayed = w.sbatch(&format!("-d after:{array}+60 --wrap true"));
    w.accounts(&started, "COMPLETED");
    assert_eq!(w.ok("squeue -h -r -t pd -o %r").text(), "Dependency\n".repeat(10));

    w.g.release("a");
    for (job, end) in jobs {
        w.accounts(&job, end);
    }
    w.accounts(&delayed, "PENDING");
    w.ok(&format!("scontrol update JobId={delayed} Dependency="));
    w.accounts(&delayed, "COMPLETED");
}

#[test]
fn singletons_never_run_together_even_if_they_are_submitted_together() {
    let w = Workstation::new();
    w.sbatch("-J one --wrap 'mkdir lock; sh hold first; rmdir lock'");
    w.g.held("first");
    w.ok("for i in 1 2 3 4; do sbatch -J one -d singleton --wrap 'mkdir lock && rmdir lock' & done; wait");
    assert_eq!(w.ok("squeue -h -t pd -o %r").text(), "Dependency\n".repeat(4));
    w.g.release("first");
    assert_eq!(w.final_states(), [Succeeded; 5]);
}

#[test]
fn a_copy_of_an_element_hides_no_other_job() {
    let w = Workstation::new();
    w.sbatch("--hold --array 1-2 --wrap true");
    w.ok(r#""$0" show 1 | "$0" submit -"#);
    assert_eq!(w.sbatch("--hold --wrap true"), "4");
    w.ok("scancel 3 4");
    w.comes_to_print("squeue -h -r -o %A", "1\n2\n");
}

#[test]
fn a_file_that_an_array_shares_is_named_in_each_log_and_not_copied() {
    let w = Workstation::new();
    w.ok("sbatch -W --array 1-2 -o all --open-mode append --wrap 'echo line'");
    assert_eq!(w.g.lines("all"), ["line"; 2]);
    assert_eq!(w.g.ok("logs 1").text(), "the output of the whole array is in all\n");
}

#[test]
fn a_long_queue_is_listed_whole_and_in_order() {
    let w = Workstation::new();
    w.sbatch("--hold --array 1-600 --wrap true");
    w.ok("scancel 600_[1,50-52,300]");
    let left = (2..=600).filter(|id| !(50..=52).contains(id) && *id != 300);
    let expected: String = left.map(|id| format!("{id}\n")).collect();
    w.comes_to_print("squeue -h -r -o %A", &expected);
    w.ok("scancel 600");
    w.comes_to_print("squeue -h", "");
    assert_eq!(w.ok("squeue -h -r -t all -j 600").text().lines().count(), 600);
}
