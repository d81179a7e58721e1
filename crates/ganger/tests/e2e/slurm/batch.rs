//! `sbatch`, and what becomes of its jobs.

use ganger_api::JobState::{Cancelled, Failed, Succeeded};

use crate::harness::{Sandbox, Workstation, assert_mentions, wait_until};

#[test]
fn a_script_runs_as_written_under_its_directives_variables_and_options() {
    let w = Workstation::new();
    w.g.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -J directive -c 2 --mem=1G\n#SBATCH -t 90 --gres=gpu:1 -o logs/%x-%j\n\
         false\necho \"$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $CUDA_VISIBLE_DEVICES\"\n\
         echo '$(@job) $$(@job)' \"$1\" >&2\nexit 3\n",
    );
    let ended = w.run(
        "SBATCH_JOB_NAME=variable SBATCH_MEM_PER_NODE=300 sbatch -W --mem=200 job.sh '$(@job)'",
    );
    assert_eq!(ended.exits(3).text(), "Submitted batch job 1\n");
    let expected = ["variable 2 200 0", "$(@job) $$(@job) $(@job)"];
    assert_eq!(w.g.lines("logs/variable-1"), expected);
    assert_eq!(Vec::from_iter(w.g.ok("logs 1").text().lines()), expected);
    let row = w.ok("sacct -X -n -P -j 1 -o JobName,State,ExitCode,Timelimit,ReqMem");
    assert_eq!(row.text(), "variable|FAILED|3:0|01:30:00|200M\n");
    assert!(!w.g.home.join("checkpoints/1/main.0").exists());
}

#[test]
fn another_sites_names_get_a_note_and_what_would_change_the_result_is_refused() {
    let w = Workstation::new();
    w.ok("sbatch -p a100 -A lab --mail-type=END --mail-type=FAIL --wrap true")
        .mentions(&["there is no queue a100", "ignored here: --account, --mail-type\n"]);
    for (options, cause) in [
        ("-N 2", "Node count specification invalid"),
        ("-c 5", "5 CPUs, and there are 4"),
        ("--gpus 3", "Requested node configuration is not available"),
        ("--deadline noon", "--deadline is not supported"),
        ("-d afterok:99", "there is no job 99"),
        ("--array 0-10000", "up to 10000 indexes"),
    ] {
        w.run(&format!("sbatch {options} --wrap true")).exits(1).mentions(&[cause]);
    }
    w.ok("sbatch --test-only -c 2 --wrap true").mentions(&["Job 2 to start at 2", "2 processors"]);
    assert_eq!(w.final_states(), [Succeeded]);
}

#[test]
fn a_job_and_its_steps_go_on_while_the_server_is_dead() {
    let w = Workstation::new();
    let job =
        w.sbatch("-n 2 --wrap 'sh hold first; srun sh -c \"echo step >> steps\"; sh hold last'");
    w.g.held("first");
    w.g.while_server_is_dead(|| {
        w.g.release("first");
        w.g.held("last");
        w.g.release("last");
    });
    w.accounts(&job, "COMPLETED");
    assert_eq!(w.g.lines("steps"), ["step"; 2]);
    assert_eq!(w.ok("sacct -n -P -j 1 -o jobid,ntasks").text(), "1|\n1.batch|1\n1.0|2\n");
}

#[test]
fn a_cancelled_job_tells_each_process_once_and_waits_for_it() {
    let w = Workstation::new();
    w.g.write(
        "saver",
        r#"trap 'echo $1 >> told; sh hold saving; exit' TERM; while :; do sh hold $1; done"#,
    );
    let job = w.sbatch("--wrap 'srun sh saver step & sh saver child; echo went on'");
    w.g.held("step");
    w.g.held("child");
    w.ok(&format!("scancel {job}"));
    w.g.all_held("saving", 2);
    assert_eq!(w.ok("squeue -h -o %T").text(), "COMPLETING\n");
    w.g.release("saving");
    assert_eq!(w.final_states(), [Cancelled]);
    assert_eq!(w.g.sorted_lines("told"), ["child", "step"]);
    let output = w.g.lines("slurm-1.out").join("\n");
    assert_mentions(&output, &["*** JOB 1 ON ", " CANCELLED AT "]);
    assert!(!output.contains("went on") && !output.contains("DUE TO"), "{output}");
}

#[test]
fn a_job_is_warned_before_its_limit_and_then_times_out() {
    let w = Workstation::new();
    let job = w.sbatch(r#"-t 60 --signal=B:USR1@600 --wrap 'trap "touch warned" USR1; sh hold a & while :; do wait; done'"#);
    w.g.held("a");
    // Slurm's shortest limit is a minute, but Ganger's own command has no such floor.
    w.g.ok(&format!("update {job}/main --timeout 601s"));
    wait_until("the warning", || w.g.path("warned").exists());
    w.g.ok(&format!("update {job}/main --timeout 1s"));
    w.accounts(&job, "TIMEOUT");
    assert_mentions(&w.g.lines("slurm-1.out").join("\n"), &["DUE TO TIME LIMIT"]);
}

#[test]
fn a_job_that_requeues_itself_runs_again_whatever_it_exits_with() {
    let w = Workstation::new();
    w.g.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH --open-mode=append\ntrap '' TERM\necho run ${SLURM_RESTART_COUNT-0} >> runs\n\
         [ -n \"$SLURM_RESTART_COUNT\" ] || scontrol requeue $SLURM_JOB_ID\n",
    );
    w.ok("sbatch --wait job.sh");
    assert_eq!(w.g.lines("runs"), ["run 0", "run 1"]);
    w.run("scontrol requeue 1").exits(1).mentions(&["already finished"]);
}

#[test]
fn a_job_that_may_not_be_requeued_fails_when_it_is_drained() {
    let w = Workstation::new();
    let (once, again) =
        (w.sbatch("--no-requeue --wrap 'sh hold a'"), w.sbatch("--wrap 'sh hold a'"));
    w.g.all_held("a", 2);
    w.g.ok("node drain local --within 0s");
    w.accounts(&once, "PREEMPTED");
    w.accounts(&again, "PENDING");
    w.g.release("a");
    w.g.ok("node uncordon local");
    assert_eq!(w.final_states(), [Failed, Succeeded]);
}

#[test]
fn a_held_job_is_changed_and_released() {
    let w = Workstation::new();
    w.g.apply_queues(&["name: short, max_timeout: 1h"]);
    let job = w.sbatch("--hold -t 10 --wrap true");
    w.ok(&format!("scontrol update JobId={job} TimeLimit+=5 Partition=short Name='a b'"));
    w.run(&format!("scontrol update JobId={job} TimeLimit=2:00:00")).exits(1);
    assert_eq!(w.ok("squeue -h -n 'a b' -o '%P|%l|%r'").text(), "short|15:00|JobHeldUser\n");
    w.ok(&format!("scontrol release {job}"));
    w.accounts(&job, "COMPLETED");
}

#[test]
fn what_is_not_exported_is_neither_passed_nor_stored() {
    let w = Workstation::new();
    w.ok(r#"KEPT=1 SECRET=hunter2 sbatch -W --export=KEPT,GIVEN=2 --wrap 'echo $KEPT $GIVEN ${SECRET-none}'"#);
    assert_eq!(w.g.lines("slurm-1.out").last().unwrap(), "1 2 none");
    w.ok(r#"grep -rq KEPT "$GANGER_HOME" && ! grep -rq hunter2 "$GANGER_HOME""#);
}

#[test]
fn a_job_from_inside_another_is_no_part_of_that_one() {
    let w = Workstation::new();
    w.g.write("show", r#"echo "${SLURM_JOB_ID-no job}, ${SLURM_NTASKS-no tasks}, $(echo "$PATH" | grep -o '\.slurm' | wc -l)""#);
    w.g.write(
        "job.sh",
        "#!/bin/sh\nsbatch -Q -W -o inner --wrap 'sh show'\n\"$1\" run -- sh show > native\n",
    );
    w.ok(r#"sbatch -W -n 2 job.sh "$0""#);
    assert_eq!(w.g.lines("inner"), ["2, no tasks, 1"]);
    assert_eq!(w.g.lines("native"), ["no job, no tasks, 0"]);
}

#[test]
fn a_name_cannot_pass_for_a_row_or_command_a_terminal() {
    let w = Workstation::new();
    w.sbatch(r#"--hold -J "$(printf 'a\n2|\033[2J')" --wrap true"#);
    for query in ["squeue -h -o %j", "sacct -n -P -o jobname"] {
        assert_eq!(w.ok(query).text(), "a\\n2|\\u{1b}[2J\n");
    }
}

#[test]
fn a_script_requeues_itself_from_its_trap_at_the_time_limit() {
    let w = Workstation::new();
    w.g.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -t 5\necho $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME)) >> runs\n\
         [ -z \"$SLURM_RESTART_COUNT\" ] || exit 0\n\
         trap 'scontrol update JobId=1 TimeLimit=5; scontrol requeue 1; exit' TERM\nsh hold a\n",
    );
    w.sbatch("job.sh");
    w.g.held("a");
    w.g.ok("update 1/main --timeout 1s");
    w.accounts("1", "COMPLETED");
    assert_eq!(w.g.lines("runs"), ["300"; 2]);
}

#[test]
fn a_login_shell_and_a_step_without_variables_still_find_the_commands() {
    let g = Sandbox::new();
    g.write(
        "job.sh",
        "#!/bin/bash -l\n#SBATCH --export=NONE\nsrun sh -c 'squeue -h -o %i' > seen\n",
    );
    g.spawn_script(r#"SECRET=hunter2 "$0" run job.sh && ! grep -rq hunter2 "$GANGER_HOME""#)
        .finish()
        .exits(0);
    assert_eq!(g.lines("seen"), ["1"]);
}
