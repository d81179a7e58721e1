//! Filtered lists of jobs.

use std::sync::Arc;

use ganger_api::{Job, ListQuery};
use ganger_spec::{Env, JobId};
use ganger_store::{Batch, Store};
use serde_json::{Value, json};

use super::{NOW, Rig, ann};
use crate::{
    job_list::{Entry, JobList, Look},
    keys,
    storage::Writes,
};

const JOBS: u64 = 2000;

/// A history in which most jobs are alike and have succeeded. The newest few still run.
fn history() -> Rig {
    let mut rig = Rig::new();
    let lab = serde_json::from_value(json!({"name": "lab"})).unwrap();
    rig.controller.core.apply_queues(NOW, vec![lab]).unwrap();
    for id in 1..=JOBS {
        let mut fields = json!({"labels": {"all": "yes"}});
        if id % 150 == 0 {
            fields["labels"]["sweep"] = (id % 300).to_string().into();
        }
        if id % 200 == 0 {
            fields["queue"] = "lab".into();
        }
        if id % 250 == 0 {
            fields["name"] = "rare".into();
        }
        rig.submit(fields, Env::new());
    }
    rig.settle();
    for id in 1..=JOBS - 3 {
        rig.exit(JobId(id), u8::from(id % 100 == 0));
    }
    rig.settle();
    rig
}

fn queries() -> Vec<ListQuery> {
    let queries = json!([
        {"state": "failed"},
        {"state": "cancelled"},
        {"state": "running,failed"},
        {"state": "failed", "before": "1000", "after": "300"},
        {"state": "succeeded", "limit": 5},
        {"label": "sweep"},
        {"label": "sweep=150"},
        {"label": "absent"},
        {"queue": "lab"},
        {"owner": "ann", "state": "failed"},
        {"owner": "bob"},
        {"since": "1970-01-01T00:00:01Z", "label": "sweep"},
        {"since": "1970-01-01T00:00:02Z"},
        {"name": "rare"},
        {"name": "rare", "state": "succeeded"},
        {"name": "job", "state": "failed", "label": "sweep", "queue": "lab"},
    ]);
    serde_json::from_value::<Vec<Value>>(queries).unwrap().into_iter().map(parse).collect()
}

fn parse(query: Value) -> ListQuery {
    serde_json::from_value(query).unwrap()
}

/// The list, put together as the server does it.
fn list(rig: &Rig, query: &ListQuery) -> Vec<Job> {
    let list =
        JobList::<ganger_api::Job>::new(ann(), query.clone(), Arc::new(|folder| folder.on_machine))
            .unwrap();
    let page = list.page(rig.store(), query.before, list.limit(), usize::MAX).unwrap();
    let describe = |entry| match entry {
        Entry::Ended(job) => Some(*job),
        Entry::Live(id) => match list.look(rig.controller.core(), NOW, id, &Default::default()) {
            Look::Shown(job) => Some(job),
            Look::LeftOut => None,
            Look::Ended | Look::NeedsAttempt(_) => panic!("job {id} is not in the core alone"),
        },
    };
    page.entries.into_iter().filter_map(describe).take(list.limit()).collect()
}

fn listed(rig: &Rig, query: &ListQuery) -> Vec<JobId> {
    list(rig, query).iter().map(|job| job.id).collect()
}

#[track_caller]
fn assert_lists_are_right(rig: &Rig) {
    let all = list(rig, &parse(json!({"limit": JOBS})));
    for query in queries() {
        let is_before = |id| query.before.is_none_or(|before| id < before);
        let admitted = all.iter().filter(|job| query.admits(job) && is_before(job.id));
        let expected: Vec<_> =
            admitted.map(|job| job.id).take(query.limit.unwrap_or(usize::MAX)).collect();
        assert_eq!(listed(rig, &query), expected, "{query:?}");
    }
}

#[test]
fn a_filtered_list_reads_in_proportion_to_its_narrowest_filter() {
    let rig = history();
    assert_lists_are_right(&rig);
    for query in queries() {
        let before = rig.store().records_read.get();
        listed(&rig, &query);
        let read = rig.store().records_read.get() - before;
        assert!(read < 200, "{read} records were read for {query:?}");
    }
}

#[test]
fn lists_follow_a_retry_and_a_removal_leaves_no_entry() {
    let mut rig = history();
    rig.retry(JobId(600));
    rig.retry(JobId(1200));
    rig.exit(JobId(1200), 0);
    rig.remove(JobId(1800));
    assert_lists_are_right(&rig);
    let entries_of = |job| {
        let is_entry = |key: &[u8]| b"SQL".contains(&key[0]) && keys::indexed_job(key) == job;
        rig.store().inner.iter().filter(|(key, _)| is_entry(key)).count()
    };
    // Two for each label, and for one that has ended, its verdict and its queue.
    assert_eq!([600, 1200, 1800].map(JobId).map(entries_of), [4, 6, 0]);
}

#[test]
fn jobs_from_before_the_indexes_are_listed_too() {
    let mut store = history().store().inner.clone();
    let mut writes = Writes::default();
    let last = JobId(900);
    for (key, _) in store.iter() {
        if b"SQLO".contains(&key[0]) && keys::indexed_job(key) <= last {
            writes.delete(keys::Key(key.to_vec()));
        }
    }
    writes.put(keys::last_unindexed_job(), &last);
    let fence = store.revision().unwrap();
    store.commit(&Batch { fence, ops: writes.published, watermark: 0 }).unwrap();
    assert_lists_are_right(&Rig::on(store));
}
