//! The folders that outlive attempts.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use ganger_engine::{AllocationId, AttemptId, Effect, Exit, Start, log::Stream::Stdout};
use ganger_local::checkpoints;
use ganger_spec::JobId;
use serde_json::json;

use crate::rig::{Rig, until};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_replica_finds_what_its_earlier_attempts_saved,
        an_unused_folder_exists_only_while_its_attempt_runs,
        a_folder_that_cannot_be_made_fails_the_start,
        discarding_deletes_all_but_what_links_point_to,
        the_next_engine_finishes_a_deletion,
    ]
}

fn remaining(rig: &Rig) -> usize {
    fs::read_dir(rig.path("checkpoints")).unwrap().count()
}

fn a_replica_finds_what_its_earlier_attempts_saved() {
    let mut rig = Rig::new();
    let script = r#"cd "$GANGER_CHECKPOINT_DIR" && if [ $GANGER_INDEX = 1 ]; then touch a$GANGER_ATTEMPT; fi; echo *"#;
    let first = rig.describe(1, 1, json!({"run": script}));
    for (id, index, number) in [(1, 0, 1), (2, 1, 1), (3, 2, 1), (4, 1, 2), (5, 3, 1)] {
        rig.apply([Effect::Start(Start {
            attempt: AttemptId(id),
            index,
            number,
            ..first.clone()
        })]);
    }
    rig.ended(5);
    assert_eq!(rig.output(1, Stdout), "*\na1\n*\na1 a2\n*\n");
    let folder = checkpoints(&rig.log_dir, JobId(1)).join("t.1");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

fn an_unused_folder_exists_only_while_its_attempt_runs() {
    let mut rig = Rig::new();
    let first = rig.describe(1, 1, json!({"run": ["test", "-d", "$(GANGER_CHECKPOINT_DIR)"]}));
    let start = |index: u32| {
        let attempt = AttemptId(index.into());
        let allocation = AllocationId((index % 4).into());
        Effect::Start(Start { attempt, allocation, index, ..first.clone() })
    };
    rig.apply((1..=40).map(start));
    for id in 1..=40 {
        assert_eq!(rig.ended(id).exit, Exit::Code(0));
        assert!(!checkpoints(&rig.log_dir, JobId(1)).join(format!("t.{id}")).exists());
    }
    rig.run(41, json!({"run": ["no-such-program"]}));
    until("the folders to go", || remaining(&rig) == 0);
}

fn a_folder_that_cannot_be_made_fails_the_start() {
    let mut rig = Rig::new();
    fs::write(rig.path("checkpoints"), "").unwrap();
    let exit = rig.run(1, json!({"run": "true"})).exit;
    let Exit::CouldNotStart { code: 126, cause } = &exit else { panic!("{exit:?}") };
    assert!(cause.contains("checkpoint folder"), "{cause}");
}

fn discarding_deletes_all_but_what_links_point_to() {
    let mut rig = Rig::new();
    fs::create_dir(rig.path("data")).unwrap();
    fs::write(rig.path("data/precious"), "").unwrap();
    let script = r#"data=$PWD/data; cd "$GANGER_CHECKPOINT_DIR" &&
        mkdir -p a/b && touch a/b/c && ln -s "$data" a/link && chmod 0 a/b && chmod 500 a"#;
    assert_eq!(rig.run(1, json!({"run": script})).exit, Exit::Code(0));
    symlink(rig.path("data"), checkpoints(&rig.log_dir, JobId(2))).unwrap();
    for job in 1..=3 {
        rig.engine().discard(JobId(job));
    }
    until("the checkpoints to go", || remaining(&rig) == 0);
    assert!(rig.path("data/precious").exists());
}

fn the_next_engine_finishes_a_deletion() {
    let rig = Rig::with(|rig| {
        fs::create_dir_all(rig.path("checkpoints/1.discarded/t.0")).unwrap();
        fs::create_dir_all(rig.path("checkpoints/2/t.0")).unwrap();
    });
    until("the checkpoints to go", || remaining(&rig) == 1);
    assert!(rig.path("checkpoints/2/t.0").exists());
}
