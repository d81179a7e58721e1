//! The submissions of waiting jobs, which stay packed until they are needed.

use std::sync::Arc;

use ganger_api::{JobBrief, ListQuery};
use ganger_spec::{Command, Env, JobId, TaskIx};
use serde_json::json;

use super::{NOW, Rig, ann};
use crate::{
    job_list::{JobList, Look},
    view::JobView,
};

/// Submits a job that takes the whole node.
fn submit(rig: &mut Rig, run: &str) -> JobId {
    let tasks = json!({
        "first": {"run": run, "resources": {"cpu": 10_000}},
        "second": {"run": "true", "after": {"first": "succeeded"}},
    });
    let job = rig.submit(json!({"tasks": tasks}), Env::new());
    rig.settle();
    job
}

fn is_packed(rig: &Rig, job: JobId) -> bool {
    rig.controller.core().job(job).unwrap().plan().submission.is_packed()
}

#[test]
fn a_waiting_job_stays_packed_through_passes_questions_and_a_restart() {
    let mut rig = Rig::new();
    submit(&mut rig, "running");
    let waiting = submit(&mut rig, "waiting");
    for when in ["before a restart", "after it"] {
        submit(&mut rig, "later");
        let core = rig.controller.core();
        let view = JobView::live(core.job(waiting).unwrap(), core, NOW);
        assert!(view.why().place_in_line.is_some());
        assert_eq!(view.detail(None, 10).tasks[1].after[0].as_str(), "first");
        assert!(crate::find_part(view.job.plan(), None, None).unwrap().is_none());
        let list = JobList::<JobBrief>::new(
            ann(),
            ListQuery::default(),
            Arc::new(|folder| folder.on_machine),
        )
        .unwrap();
        let Look::Shown(listed) = list.look(core, NOW, waiting, &Default::default()) else {
            panic!("the core alone describes a job that has never run");
        };
        assert_eq!(listed.folder.as_deref(), Some("/"));
        assert!(is_packed(&rig, waiting), "{when}");
        rig.restart();
    }
}

#[test]
fn a_job_that_was_packed_starts_as_it_was_submitted() {
    let mut rig = Rig::new();
    let running = submit(&mut rig, "running");
    let waiting = submit(&mut rig, "waiting");
    rig.settle();
    assert!(is_packed(&rig, waiting));

    rig.exit(running, 1);
    rig.settle();
    let start = rig.running.iter().find(|start| start.job == waiting).unwrap();
    assert_eq!(start.plan.task(TaskIx(0)).run, Command::Shell("waiting".into()));
}
