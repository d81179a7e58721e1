//! Environments that many jobs have, wholly or nearly.

use std::{collections::BTreeSet, sync::Arc};

use ganger_core::{Environment, Piece, PieceContent};
use ganger_spec::{Env, JobId};
use ganger_store::MemoryStore;
use serde_json::json;

use super::{NOW, Rig};
use crate::{keys, repair};

const JOBS: usize = 200;
const BYTES: usize = 30_000;

/// `count` variables with `BYTES` between them.
fn shell(count: usize) -> Env {
    (0..count).map(|n| (format!("V{n}"), format!("{n:-<0$}", BYTES / count))).collect()
}

fn with(mut env: Env, name: &str, value: impl ToString) -> Env {
    env.insert(name.into(), value.to_string());
    env
}

/// Counts each piece once, however many jobs point to it.
fn bytes_in_memory(rig: &Rig) -> usize {
    fn measure(piece: &Arc<Piece>, seen: &mut BTreeSet<*const Piece>) -> usize {
        match &piece.content {
            _ if !seen.insert(Arc::as_ptr(piece)) => 0,
            PieceContent::Variables(env) => env.values().map(String::len).sum(),
            PieceContent::Pieces(pieces) => pieces.iter().map(|piece| measure(piece, seen)).sum(),
        }
    }
    let mut seen = BTreeSet::new();
    let mut bytes = 0;
    for job in rig.controller.core().live_jobs() {
        bytes += match &job.plan().submission.captured {
            Environment::Whole(env) => env.values().map(String::len).sum(),
            Environment::Shared(piece) => measure(piece, &mut seen),
        };
    }
    bytes
}

fn captured(rig: &Rig, job: JobId) -> Env {
    rig.controller.core().job(job).unwrap().plan().submission.captured_env()
}

/// The store's bytes for all but environments are left out of `most_per_job`.
#[track_caller]
fn assert_shared(most_per_job: usize, env_of: impl Fn(usize) -> Env) {
    let fill = |env_of: &dyn Fn(usize) -> Env| {
        let mut rig = Rig::new();
        for number in 0..JOBS {
            rig.submit(json!({"suspended": true}), env_of(number));
            rig.settle();
        }
        rig
    };
    let bare = fill(&|_| Env::new());
    let mut rig = fill(&env_of);
    let most = 2 * BYTES + JOBS * most_per_job;
    let stored = rig.bytes_stored() - bare.bytes_stored();
    assert!(stored < most, "{stored} bytes are stored");
    for _ in ["before a restart", "after it"] {
        assert!(bytes_in_memory(&rig) < most, "{} bytes are held", bytes_in_memory(&rig));
        for number in 0..JOBS {
            assert!(captured(&rig, JobId(number as u64 + 1)) == env_of(number));
        }
        rig.restart();
    }
}

#[test]
fn equal_environments_are_kept_once() {
    assert_shared(100, |_| shell(300));
}

#[test]
fn a_variable_that_differs_costs_a_small_piece() {
    for variables in [1, 30, 300] {
        assert_shared(2500, |number| with(shell(variables), "SEED", number));
    }
    assert_shared(2500, |number| with(shell(300), &format!("V{number}"), "another each time"));
}

#[test]
fn a_secret_goes_with_the_last_job_that_has_it() {
    let mut rig = Rig::new();
    let secret = || with(shell(300), "TOKEN", "sesame");
    let jobs = [secret(), with(secret(), "SEED", 1), with(secret(), "TOKEN", "other"), shell(300)]
        .map(|env| rig.submit(json!({}), env));
    rig.settle();
    for job in jobs {
        rig.exit(job, 1);
    }
    rig.settle();
    rig.remove(jobs[0]);
    assert!(rig.stores("sesame"));
    rig.restart();
    rig.remove(jobs[1]);
    assert!(!rig.stores("sesame"));

    rig.retry(jobs[2]);
    rig.retry(jobs[3]);
    assert!(captured(&rig, jobs[3]) == shell(300));
    assert!(bytes_in_memory(&rig) < BYTES + 2000);
    for job in &jobs[2..] {
        rig.exit(*job, 0);
        rig.settle();
        rig.remove(*job);
    }
    assert!(rig.store().inner.iter().all(|(key, _)| !b"EU".contains(&key[0])));
}

#[test]
fn an_environment_may_go_and_come_again_in_one_commit() {
    let mut rig = Rig::new();
    let first = rig.submit(json!({}), shell(300));
    rig.settle();
    rig.exit(first, 0);
    rig.settle();
    rig.controller.remove(&rig.record(first)).unwrap();
    rig.controller.commit(NOW, |_| false).unwrap();
    let second = rig.submit(json!({}), shell(300));
    rig.settle();
    rig.restart();
    assert!(captured(&rig, second) == shell(300));
}

#[test]
fn a_repair_counts_uses_anew_and_names_the_jobs_whose_environment_is_lost() {
    let mut rig = Rig::new();
    let envs =
        [with(shell(300), "TOKEN", "sesame"), with(shell(300), "MARK", "doomed"), shell(300)];
    let [lost, bare, whole] = envs.map(|env| rig.submit(json!({"suspended": true}), env));
    rig.settle();
    let is_intact = |(key, value): &(&[u8], &[u8])| {
        key[0] != b'U'
            && *key != keys::job(lost).0
            && !String::from_utf8_lossy(value).contains("doomed")
    };
    let intact = rig.store().inner.iter().filter(is_intact);
    let salvaged: MemoryStore = intact.map(|(key, value)| (key.to_vec(), value.to_vec())).collect();

    let repaired = repair(&salvaged, whole, NOW).unwrap();
    assert_eq!((repaired.lost, repaired.without_environment), (vec![lost], vec![bare]));
    let rig = Rig::on(repaired.store);
    assert!(captured(&rig, whole) == shell(300) && !rig.stores("sesame"));
}
