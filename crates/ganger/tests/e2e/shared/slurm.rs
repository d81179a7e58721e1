//! Slurm's commands, used by several people.

use ganger_api::JobState;

use super::people;
use crate::harness::Sandbox;

#[test]
#[ignore = "needs root, and the accounts that .ci/install makes"]
fn everybody_sees_a_batch_job_and_only_its_owner_reaches_into_it() {
    let g = Sandbox::shared("--cpus 4");
    let [ann, bob, _] = people(&g);
    ann.ok("slurm sbatch -n 2 --export=NONE --wrap 'srun -n 1 id -un; squeue -h -o %u; sh hold private'");
    g.held("private");
    assert_eq!(g.lines("slurm-1.out"), ["ganger-ann"; 2]);
    assert_eq!(ann.ok("slurm srun --jobid 1 id -un").text(), "ganger-ann\n");
    assert_eq!(ann.ok("slurm sacct -n -P -o jobid").text(), "1\n1.batch\n1.0\n1.1\n");

    assert_eq!(bob.ok("slurm squeue -h -o '%i %u %t %C %Z'").text(), "1 ganger-ann R 2 (null)\n");
    assert_eq!(bob.ok("slurm sacct -n").text(), "");
    for line in ["scancel 1", "scancel -s USR1 1", "srun --jobid 1 true", "scontrol requeue 1"] {
        bob.run(&format!("slurm {line}")).exits(1).mentions(&["Access/permission denied"]);
    }
    assert!(!bob.run("slurm scontrol write batch_script 1 -").exits(1).output.contains("private"));
    bob.ok("slurm scancel --name wrap");

    g.release("private");
    g.ends("1", JobState::Succeeded);
}
