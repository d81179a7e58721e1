//! Programs that form a group from Slurm's variables, on one node and folded from two.

use ganger_api::JobState::{Failed, Succeeded};

use super::Workstation;
use crate::training::MPI_SUM;

#[test]
#[ignore = "needs root, and Lightning in the python that $GANGER_TEST_PYTORCH names"]
fn lightning_finds_its_ranks_in_a_step() {
    let w = Workstation::with_python("GANGER_TEST_PYTORCH");
    w.ok("sbatch --wait --ntasks-per-node=2 --wrap 'srun python fabric_fit.py' || ! cat slurm-*");
    let expected = [
        "SLURMEnvironment: rank 0 of 2 is 0 on node 0, and the mean is 5",
        "SLURMEnvironment: rank 1 of 2 is 1 on node 0, and the mean is 5",
    ];
    assert_eq!(w.g.sorted_lines("ranks"), expected);
}

#[test]
#[ignore = "needs root, and Lightning in the python that $GANGER_TEST_PYTORCH names"]
fn lightning_keeps_the_ranks_of_two_nodes_that_are_folded() {
    let w = Workstation::with_python("GANGER_TEST_PYTORCH");
    run_folded(&w, "fabric_two_nodes.sh");
    let expected = [
        "SLURMEnvironment: rank 0 of 4 is 0 on node 0, and the mean is 15",
        "SLURMEnvironment: rank 1 of 4 is 1 on node 0, and the mean is 15",
        "SLURMEnvironment: rank 2 of 4 is 0 on node 1, and the mean is 15",
        "SLURMEnvironment: rank 3 of 4 is 1 on node 1, and the mean is 15",
    ];
    assert_eq!(w.g.sorted_lines("ranks"), expected);
}

#[test]
#[ignore = "needs root, and Lightning in the python that $GANGER_TEST_PYTORCH names"]
fn one_torchrun_for_each_folded_node_meets_the_other_at_the_head_node() {
    let w = Workstation::with_python("GANGER_TEST_PYTORCH");
    run_folded(&w, "torchrun_two_nodes.sh");
    let expected = [
        "TorchElasticEnvironment: rank 0 of 2 is 0 on node 0, and the mean is 5",
        "TorchElasticEnvironment: rank 1 of 2 is 0 on node 1, and the mean is 5",
    ];
    assert_eq!(w.g.sorted_lines("ranks"), expected);
}

#[test]
#[ignore = "needs root and Open MPI"]
fn mpirun_starts_a_rank_for_each_task_and_fails_the_job_with_any() {
    let w = with_mpi_program();
    let sbatch = "sbatch --wait --output out";
    w.ok(&format!("{sbatch} --ntasks 3 --wrap 'mpirun ./sum' || ! cat out"));
    assert_eq!(w.g.lines("out"), ["the sum is 6"; 3]);

    w.g.write("second-fails", r#"[ "$OMPI_COMM_WORLD_RANK" != 1 ] || exit 7"#);
    w.run(&format!("{sbatch} --ntasks 2 --wrap 'mpirun sh second-fails'")).exits(7);
    assert_eq!(w.final_states(), [Succeeded, Failed]);
}

/// Ganger hands out no particular cores, so the ranks of two jobs would be bound to the same ones.
#[test]
#[ignore = "needs root and Open MPI"]
fn mpirun_binds_no_rank_to_a_core() {
    let w = with_mpi_program();
    let cores = "grep Cpus_allowed_list /proc/self/status";
    w.ok(&format!("sbatch --wait --output out --ntasks 1 --wrap 'mpirun {cores}'"));
    assert_eq!(w.g.lines("out"), [w.ok(cores).text().trim_end()]);
}

#[test]
#[ignore = "needs root and Open MPI"]
fn mpirun_forms_one_group_of_two_nodes_that_are_folded() {
    let w = with_mpi_program();
    run_folded(&w, "mpi_two_nodes.sh");
    assert_eq!(w.g.lines("every-task"), ["the sum is 10"; 4]);
    assert_eq!(w.g.lines("every-node"), ["the sum is 3"; 2]);
}

fn with_mpi_program() -> Workstation {
    let mut w = Workstation::offline();
    w.profile += "\nexport OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";
    w.g.write("sum.c", MPI_SUM);
    w.ok("mpicc -o sum sum.c");
    w
}

/// Runs a script that is too large for the workstation.
#[track_caller]
fn run_folded(w: &Workstation, script: &str) {
    w.run(&format!("sbatch {script}")).exits(1).mentions(&["Batch job submission failed"]);
    w.ok(&format!(r#""$0" run --shrink {script}"#));
    assert_eq!(w.final_states(), [Succeeded]);
}
