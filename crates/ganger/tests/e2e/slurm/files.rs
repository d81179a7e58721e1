//! Batch scripts given to Ganger's own commands, and the links to Slurm's.

use crate::harness::{Sandbox, Workstation};

const TWO_NODES: &str = "#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node=2 -c 16 --gres=gpu:2\n\
    srun sh -c 'echo $SLURM_PROCID $SLURM_NODEID $SLURM_LOCALID $SLURM_NNODES $CUDA_VISIBLE_DEVICES' | sort\n";

#[test]
fn run_shrink_folds_a_script_onto_this_machine_with_its_ranks() {
    let w = Workstation::new();
    w.g.write("train.slurm", TWO_NODES);
    w.g.run("run train.slurm").exits(2).mentions(&["train.slurm", "2 nodes", "--shrink"]);
    w.g.ok("check train.slurm").mentions(&["this machine would refuse it", "2 nodes"]);
    let ranks = ["0 0 0 2 0,1", "1 0 1 2 0,1", "2 1 0 2 0,1", "3 1 1 2 0,1"];
    w.g.ok("run --shrink train.slurm").mentions(&ranks);
    assert_eq!(w.g.lines("slurm-1.out"), ranks);
}

#[test]
fn check_names_the_line_of_a_bad_directive_and_starts_no_server() {
    let g = Sandbox::without_server();
    g.write("good.sh", "#!/bin/sh\n#SBATCH --array=1-3 -p elsewhere\ntrue\n");
    g.write("bad.sh", "#!/bin/sh\n\n#SBATCH --time=soon\n");
    g.write("dos.sh", "#!/bin/sh\r\n#SBATCH -c 1\r\n");
    g.ok("check good.sh").mentions(&["good.sh: ok (3 jobs", "no queue elsewhere"]);
    g.run("check bad.sh dos.sh").exits(2).mentions(&["bad.sh:3", "--time", "DOS line breaks"]);
    assert!(g.processes().is_empty());
}

#[test]
fn a_converted_script_runs_as_the_script_would() {
    let g = Sandbox::new();
    g.write("job.sh", "#!/bin/sh\n#SBATCH -a 3-4 -o out.%a\necho '$(@job)' $SLURM_ARRAY_JOB_ID\n");
    g.write("job.yaml", g.ok("convert job.sh").text());
    g.ok("run job.yaml");
    assert_eq!([g.lines("out.3"), g.lines("out.4")], [["$(@job) 2"]; 2]);
}

#[test]
fn only_a_script_that_is_given_as_a_file_is_slurms() {
    let g = Sandbox::new();
    g.write("job.sh", "#!/bin/sh\n#SBATCH -c 2\necho \"${SLURM_JOB_ID-plain}\"\n");
    g.ok("run -- sh job.sh").mentions(&["plain", "#SBATCH lines of job.sh"]);
    g.write("executable", "#!/usr/bin/env -S ganger run\ntasks: {a: echo native}\n");
    g.ok("run executable").mentions(&["native"]);
}

#[test]
fn links_replace_nothing_but_their_like() {
    let w = Workstation::new();
    w.g.ok("generate slurm bin");
    w.ok("rm bin/srun && echo real > bin/srun");
    w.g.run("generate slurm bin").exits(2).mentions(&["bin/srun exists"]);
    assert_eq!(w.g.lines("bin/srun"), ["real"]);
}

#[test]
fn an_ephemeral_server_has_only_what_its_allocation_has() {
    let w = Workstation::new();
    let run = |options: &str| {
        w.run(&format!(
            r#"SLURM_JOB_ID=77 SLURM_CPUS_ON_NODE=7 SLURM_MEM_PER_CPU=100 SLURM_JOB_GPUS=3 \
            CUDA_VISIBLE_DEVICES=3 "$0" run --ephemeral {options} -- \
            sh -c 'echo $CUDA_VISIBLE_DEVICES ${{SLURM_JOB_ID-none}}'"#
        ))
    };
    assert_eq!(run("--cpu 7 --memory 700Mi --gpu 1").exits(0).text(), "3 none\n");
    for more in ["--cpu 8", "--memory 701Mi", "--gpu 2"] {
        run(more).exits(2);
    }
}
