//! The commands of Nextflow's Slurm executor, replayed, and their replies read as it reads them.

use std::{collections::BTreeMap, fs};

use super::{Workstation, quote};
use crate::harness::wait_until;

/// The partition that the pipeline's configuration names, which is another site's.
const PARTITION: &str = "compute";

/// Makes a task's folder, with its script and the wrapper that is submitted. Returns the folder.
fn stage(w: &Workstation, name: &str, script: &str, cpus: u32) -> String {
    let folder = w.g.path(&format!("my work/{name}"));
    fs::create_dir_all(&folder).unwrap();
    let shown = folder.to_str().unwrap();
    let wrapper = format!(
        r#"#!/bin/bash
#SBATCH -J nf-{name}_(1)
#SBATCH -o "{shown}/.command.log"
#SBATCH --no-requeue
#SBATCH --signal B:USR2@30
#SBATCH -c {cpus}
#SBATCH -t 48:00:00
#SBATCH --mem 512M
#SBATCH -p {PARTITION}
#SBATCH -A genomics
cd "{shown}" && . ../../nextflow_wrapper.sh
"#
    );
    fs::write(folder.join(".command.run"), wrapper).unwrap();
    fs::write(folder.join(".command.sh"), script).unwrap();
    quote(shown)
}

/// A script that waits for [`Sandbox::release`](crate::harness::Sandbox::release).
fn holding(name: &str) -> String {
    format!("cd ../.. && exec sh hold {name}")
}

#[track_caller]
fn submit(w: &Workstation, line: &str) -> String {
    let reply = w.ok(line);
    reply.text().trim_end().strip_prefix("Submitted batch job ").expect(&reply.output).into()
}

/// Each job's state, from lines that must be two fields with no padding.
#[track_caller]
fn queue(w: &Workstation, filter: &str) -> BTreeMap<String, String> {
    let reply = w.ok(&format!("squeue --noheader -o '%i %t' -t all {filter}"));
    let mut states = BTreeMap::new();
    for line in reply.text().lines() {
        let [job, state] = line.split(' ').collect::<Vec<_>>().try_into().expect(line);
        states.insert(job.into(), state.into());
    }
    states
}

/// Waits until the queue is exactly this, which each of Nextflow's queries must then say.
#[track_caller]
fn queue_becomes(w: &Workstation, expected: &[(&str, &str)]) {
    let expected: BTreeMap<_, _> =
        expected.iter().map(|(job, state)| (job.to_string(), state.to_string())).collect();
    let own = r#"-u "$(id -un)""#;
    wait_until(&format!("the queue to be {expected:?}"), || queue(w, own) == expected);
    assert_eq!(queue(w, &format!("-p {PARTITION} {own}")), expected);
    assert_eq!(queue(w, "--only-job-state"), expected);
}

fn task_file(w: &Workstation, name: &str, file: &str) -> Vec<String> {
    w.g.lines(&format!("my work/{name}/{file}"))
}

#[test]
fn tasks_are_listed_until_they_succeed_fail_or_are_killed() {
    let w = Workstation::with_programs();
    let submit_file = |folder: String| submit(&w, &format!("cd {folder} && sbatch .command.run"));
    let long = submit_file(stage(&w, "LONG", &holding("long"), 4));
    w.g.held("long");
    let good = submit_file(stage(&w, "GOOD", "echo ACGT | tr ACGT TGCA", 2));
    let bad = stage(&w, "BAD", "echo no reads >&2; exit 3", 2);
    let bad = submit(&w, &format!("cat {bad}/.command.run | sbatch"));
    queue_becomes(&w, &[(&long, "R"), (&good, "PD"), (&bad, "PD")]);

    w.ok(&format!("scancel {long}"));
    queue_becomes(&w, &[(&long, "CA"), (&good, "CD"), (&bad, "F")]);
    assert_eq!(task_file(&w, "LONG", ".exitcode"), ["143"]);
    assert_eq!(task_file(&w, "GOOD", ".exitcode"), ["0"]);
    assert_eq!(task_file(&w, "GOOD", ".command.log"), ["TGCA"]);
    assert_eq!(task_file(&w, "BAD", ".exitcode"), ["3"]);
    assert_eq!(task_file(&w, "BAD", ".command.log"), ["no reads"]);
}

#[test]
fn the_elements_of_an_array_are_tracked_and_killed_by_their_indexes() {
    let w = Workstation::with_programs();
    let folders = [("A", "exit 3".into()), ("B", holding("b")), ("C", holding("c"))]
        .map(|(name, script): (_, String)| stage(&w, name, &script, 1))
        .join(" ");
    let launcher = format!(
        r#"#!/bin/bash
#SBATCH --array 0-2
#SBATCH -J nf-ALIGN_(1)
#SBATCH -o /dev/null
#SBATCH --no-requeue
#SBATCH --signal B:USR2@30
#SBATCH -p {PARTITION}
folders=({folders})
bash "${{folders[SLURM_ARRAY_TASK_ID]}}/.command.run"
"#
    );
    w.g.write(".command.run", launcher);
    let array = submit(&w, "sbatch .command.run");
    let [a, b, c] = [0, 1, 2].map(|index| format!("{array}_{index}"));
    w.g.held("b");
    queue_becomes(&w, &[(&a, "F"), (&b, "R"), (&c, "R")]);

    w.ok(&format!("scancel {a} {b}"));
    queue_becomes(&w, &[(&a, "F"), (&b, "CA"), (&c, "R")]);
    w.g.release("c");
    queue_becomes(&w, &[(&a, "F"), (&b, "CA"), (&c, "CD")]);
    assert_eq!(task_file(&w, "A", ".exitcode"), ["3"]);
    assert_eq!(task_file(&w, "C", ".exitcode"), ["0"]);
}
