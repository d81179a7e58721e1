//! Migrating a store that the first release left with work in flight.

use std::{fs::File, process::Command};

use ganger_spec::JobId;
use ganger_store::{Batch, Entry, MemoryStore, Op, Order, Read, Sqlite, Store, StoreError};
use tempfile::TempDir;

use super::{Crash, NOW, Watched};
use crate::{
    Controller, keys, load, repair, schema,
    storage::{self, read},
};

/// A folder with the release's `home` and its `backup`.
fn unpack() -> TempDir {
    let archive = "/../ganger/tests/e2e/upgrade/in-flight/0.1.0.tar.gz";
    let folder = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xzf", &format!("{}{archive}", env!("CARGO_MANIFEST_DIR"))]);
    assert!(tar.current_dir(&folder).status().unwrap().success());
    folder
}

fn restored() -> MemoryStore {
    let mut store = MemoryStore::default();
    ganger_store::restore(File::open(unpack().path().join("backup")).unwrap(), &mut store).unwrap();
    store
}

fn everything(store: &impl Read) -> Vec<Entry> {
    store.scan(b"", &[0xff], Order::Ascending, usize::MAX).unwrap()
}

/// `fresh` makes the old store, and gives the means to open it again and again.
fn assert_outlasts_every_crash<S: Store, Reopen: Fn(Option<S>) -> S>(fresh: impl Fn() -> Reopen) {
    let reopen = fresh();
    let mut undisturbed = Watched::new(reopen(None));
    storage::migrate(&mut undisturbed).unwrap();
    let expected = everything(&undisturbed);
    let commits = undisturbed.commits;
    assert!(commits > 2);
    for passing in 0..commits {
        for crash in [Crash::BeforeStoring, Crash::AfterStoring] {
            let reopen = fresh();
            let mut store = Watched { crash: Some((passing, crash)), ..Watched::new(reopen(None)) };
            assert!(storage::migrate(&mut store).is_err());

            let store = Watched::new(reopen(Some(store.inner)));
            let store = Controller::open(store, NOW).unwrap().into_store();
            assert!(everything(&store) == expected, "{crash:?} commit {passing}");
            let done = passing + usize::from(crash == Crash::AfterStoring);
            assert_eq!(store.commits, commits - done, "it goes on from where it was");
        }
    }
}

#[test]
fn a_state_folder_is_migrated_whole_after_a_crash_at_any_commit() {
    assert_outlasts_every_crash(|| {
        let folder = unpack();
        move |crashed| {
            drop(crashed);
            Sqlite::open(&folder.path().join("home")).unwrap()
        }
    });
}

#[test]
fn a_backup_is_migrated_whole_after_a_crash_at_any_commit() {
    assert_outlasts_every_crash(|| |crashed: Option<_>| crashed.unwrap_or_else(restored));
}

#[test]
fn a_migration_neither_reads_nor_writes_finished_jobs() {
    let old = restored();
    let records =
        read::collect(&old, keys::jobs(), schema::decode::<ganger_core::JobRecord>).unwrap();
    let finished: Vec<_> = records.iter().filter(|record| record.run.ended.is_some()).collect();
    assert!(finished.len() > 1);
    let is_of_finished = |key: &[u8]| {
        finished
            .iter()
            .any(|job| key == keys::job(job.id).0 || key.starts_with(&keys::data(job.id).0))
    };
    let spoil = |(key, value): Entry| {
        let value = if is_of_finished(&key) { b"unreadable".to_vec() } else { value };
        (key, value)
    };
    let spoilt: MemoryStore = everything(&old).into_iter().map(spoil).collect();

    let migrated = Controller::open(spoilt, NOW).unwrap().into_store();
    assert!(migrated.iter().all(|(key, value)| is_of_finished(key) == (value == b"unreadable")));
}

#[test]
fn a_migration_shares_the_environments_of_live_jobs() {
    let size = |store: &MemoryStore| store.iter().map(|(_, value)| value.len()).sum::<usize>();
    let old = restored();
    let migrated = Controller::open(old.clone(), NOW).unwrap().into_store();
    assert!(size(&migrated) < size(&old) / 2);
    let environment = |store: MemoryStore, id| {
        let record = load::record(&store, id).unwrap().unwrap();
        let job = load::job_to_run(&store, record, &mut Default::default()).unwrap();
        job.plan.submission.captured_env()
    };
    assert_eq!(environment(migrated, JobId(100)), environment(old, JobId(100)));
}

#[test]
fn a_repair_loses_nothing_of_a_store_that_is_older_or_half_migrated() {
    for commits in 0..2 {
        let mut store = Watched::new(restored());
        store.crash = Some((commits, Crash::BeforeStoring));
        assert!(storage::migrate(&mut store).is_err());
        let jobs = read::collect(&store, keys::jobs(), |_, _| Ok(())).unwrap().len();

        let repaired = repair(&store.inner, JobId(0), NOW).unwrap();
        assert_eq!((repaired.kept, repaired.lost), (jobs, vec![]));
        assert_eq!(repaired.without_environment, []);
    }
}

#[test]
fn a_newer_store_is_neither_opened_nor_repaired() {
    let newer = schema::VERSION + 1;
    let refusal = StoreError::NewerSchema { found: newer, supported: schema::VERSION };
    let with = |key: keys::Key| {
        let mut store = Controller::open(restored(), NOW).unwrap().into_store();
        let ops = vec![Op::Put { key: key.0, value: format!("{newer}:[]").into_bytes() }];
        store.commit(&Batch { fence: store.revision().unwrap(), ops, watermark: 0 }).unwrap();
        store
    };
    let mut store = Watched::new(with(keys::schema()));
    assert_eq!(storage::migrate(&mut store), Err(refusal.clone()));
    assert_eq!(store.commits, 0);
    // Damage may have taken the record that names the schema.
    for key in [keys::schema(), keys::job(JobId(1))] {
        assert_eq!(repair(&with(key), JobId(0), NOW).unwrap_err(), refusal);
    }
}
