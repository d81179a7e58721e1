//! Starting attempts, and the order within an allocation.

use std::{fs, os::unix::fs::PermissionsExt};

use ganger_engine::{
    AttemptId, Effect, Exit, Incarnation, Start, Verdict,
    log::Stream::{Stderr, Stdout},
};
use ganger_spec::Milli;
use serde_json::json;

use crate::rig::{GATE, Rig, until};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        status_and_output_are_reported,
        the_environment_is_layered,
        thread_defaults_follow_each_replicas_own_parameters,
        a_task_inherits_nothing_from_its_keeper,
        a_start_that_fails_names_its_cause,
        programs_are_found_in_the_path_of_the_task,
        an_allocation_runs_its_starts_once_each_and_in_order,
        a_failure_halts_its_allocation_until_it_is_forgotten,
        withdrawal_spares_what_has_started,
        keepers_are_reused_and_few_stay_idle,
    ]
}

fn status_and_output_are_reported() {
    let mut rig = Rig::new();
    let script = "head -c 1000000 /dev/zero; echo a >/dev/stderr; echo b >/dev/stderr; exit 3";
    let ending = rig.run(1, json!({"run": script}));
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(3), false));
    assert_eq!((rig.output(1, Stdout).len(), rig.output(1, Stderr)), (1_000_000, "a\nb\n".into()));
    let log = fs::metadata(rig.path("logs/1.log")).unwrap();
    assert_eq!((ending.log, log.permissions().mode() & 0o777), ([0, log.len()], 0o600));
    assert!(ending.log_tail > 900_000 && ending.usage.peak_memory.0 > 0);

    assert_eq!(rig.run(2, json!({"run": "kill -9 $$"})).exit, Exit::Signal(9));
    assert!(!rig.path("logs/2.log").exists());
}

fn the_environment_is_layered() {
    let mut rig = Rig::with(|rig| rig.capacity.gpus = Some(1));
    fs::create_dir(rig.path("sub")).unwrap();
    let words = "echo $(A) $(B) $(C) $(D) $(GANGER_ITEM) $(GANGER_TASK)/$(GANGER_INDEX) \
                 $(GANGER_VERDICT) $(CUDA_VISIBLE_DEVICES) $(PWD)";
    let task = json!({
        "run": words.split(' ').collect::<Vec<_>>(),
        "env": {"B": "task", "D": "task"},
        "matrix": {"D": ["first", "second"]},
        "workdir": "./sub",
    });
    let devices = vec!["4".into(), "5".into()];
    let verdict = Some(Verdict::Failed);
    let start = Start { index: 1, devices, verdict, ..rig.describe(1, 1, task) };
    rig.apply([Effect::Start(start)]);
    rig.ended(1);
    let expected = "job task captured second $(GANGER_ITEM) t/1 failed 4,5";
    assert_eq!(rig.output(1, Stdout), format!("{expected} {}\n", rig.path("sub").display()));
}

fn thread_defaults_follow_each_replicas_own_parameters() {
    let mut rig = Rig::new();
    let task = json!({
        "run": "echo ${OMP_NUM_THREADS-unset} ${MKL_NUM_THREADS-unset}",
        "resources": {"cpu": "2"},
        "each": [{"OMP_NUM_THREADS": "7"}, {"OTHER": "x"}, {"OMP_NUM_THREADS": "5"}],
    });
    let first = Start { cpu: Milli::whole(2), ..rig.describe(1, 1, task) };
    let start = |index: u32| Start { attempt: AttemptId(index.into()), index, ..first.clone() };
    rig.apply([0, 1, 2].map(start).map(Effect::Start));
    rig.ended(2);
    assert_eq!(rig.output(1, Stdout), "7 unset\n2 2\n5 unset\n");
}

fn a_task_inherits_nothing_from_its_keeper() {
    let mut rig = Rig::new();
    rig.run(1, json!({"run": ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]}));
    assert_eq!(rig.output(1, Stdout), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    rig.run(2, json!({"run": "ls /proc/self/fd; readlink /proc/self/fd/0"}));
    assert_eq!(rig.output(2, Stdout), "0\n1\n2\n3\n/dev/null\n", "3 is the folder being listed");
}

fn a_start_that_fails_names_its_cause() {
    let mut rig = Rig::new();
    fs::write(rig.path("plain"), "true").unwrap();
    rig.write_program("orphan", "#!/no/such/interpreter");
    rig.write_program("foreign", "\x7fELF\0\0\0\0");
    let cases = [
        (json!({"run": ["no-such-program"]}), 127, "no-such-program"),
        (json!({"run": ["./absent"]}), 127, "./absent"),
        (json!({"run": ["./orphan"]}), 127, "interpreter"),
        (json!({"run": ["./plain"]}), 126, "Permission denied"),
        (json!({"run": ["./foreign"]}), 126, "format"),
        (json!({"run": "true", "workdir": "nowhere"}), 126, "nowhere"),
        (json!({"run": "true", "shell": "no-such-shell -e"}), 127, "no-such-shell"),
        (json!({"run": ["é".repeat(5000)]}), 127, "éé"),
    ];
    for (id, (task, expected, named)) in (1..).zip(cases) {
        let exit = rig.run(id, task).exit;
        let Exit::CouldNotStart { code, cause } = &exit else { panic!("{exit:?}") };
        assert!(*code == expected && cause.contains(named), "{exit:?}");
    }
}

fn programs_are_found_in_the_path_of_the_task() {
    let mut rig = Rig::new();
    rig.write_program("tool", "echo without a first line, $1");
    rig.run(1, json!({"run": ["tool", "too"], "env": {"PATH": "/nowhere:."}}));
    assert_eq!(rig.output(1, Stdout), "without a first line, too\n");
}

fn an_allocation_runs_its_starts_once_each_and_in_order() {
    let mut rig = Rig::new();
    let first = rig.describe(1, 1, json!({"run": "echo $GANGER_INDEX"}));
    let start = |index: u32| Start { attempt: AttemptId(index.into()), index, ..first.clone() };
    let stale = Start { incarnation: Incarnation(!first.incarnation.0), ..start(1000) };
    rig.apply([Effect::Start(stale)]);
    rig.apply((1..=64).chain(1..=65).map(start).map(Effect::Start));
    rig.ended(65);
    assert_eq!(rig.output(1, Stdout), (1..=65).map(|n| format!("{n}\n")).collect::<String>());
}

fn a_failure_halts_its_allocation_until_it_is_forgotten() {
    let mut rig = Rig::new();
    rig.queue(1, &format!("{GATE}; false"));
    rig.queue(2, "true");
    rig.running(1, false);
    rig.open_gate();
    assert_eq!(rig.outcome(2), None);
    rig.queue(3, "true");
    assert_eq!(rig.outcome(3), None);
    rig.apply([1, 2, 3].map(AttemptId).map(Effect::Forget));
    rig.queue(4, "true");
    assert_eq!(rig.ended(4).exit, Exit::Code(0));
}

fn withdrawal_spares_what_has_started() {
    let mut rig = Rig::new();
    for id in 1..=4 {
        rig.queue(id, GATE);
    }
    rig.running(1, false);
    rig.apply([1, 3, 9].map(AttemptId).map(Effect::Withdraw));
    rig.start(9, json!({"run": "touch ran"}));
    assert_eq!([3, 4, 9].map(|id| rig.outcome(id)), [None, None, None]);
    rig.open_gate();
    assert_eq!([1, 2].map(|id| rig.ended(id).exit), [Exit::Code(0), Exit::Code(0)]);
    assert!(!rig.path("ran").exists());
}

fn keepers_are_reused_and_few_stay_idle() {
    let mut rig = Rig::new();
    let task = json!({"run": "echo $PPID >keeper$GANGER_JOB"});
    for id in 1..=12 {
        rig.run(id, task.clone());
    }
    let keepers: Vec<_> = (1..=12).map(|id| rig.process(&format!("keeper{id}"))).collect();
    let supervisor = keepers[0].parent();
    rig.apply((1..=12).map(AttemptId).map(Effect::Forget));
    until("the surplus to retire", || rig.keeper_files() == 2 * 8);
    rig.run(13, task);
    assert!(keepers.contains(&rig.process("keeper13")));
    drop(rig);
    assert!(supervisor.is_gone() && keepers.iter().all(|keeper| keeper.is_gone()));
}
