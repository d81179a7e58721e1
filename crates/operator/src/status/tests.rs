use ganger_spec::Name;
use serde_json::json;

use super::*;
use crate::{
    kind::{BATCH_JOB, Kind, PYTORCH_JOB, VOLCANO_JOB},
    progress::{
        Outcome::*,
        Stage::{self, *},
        Tally,
    },
};

/// Takes an object through the stages, a second apart.
fn after(kind: &'static Kind, stages: &[Stage]) -> Object {
    let spec = json!({
        "ttlSecondsAfterFinished": 60, "runPolicy": {"ttlSecondsAfterFinished": 60},
        "pytorchReplicaSpecs": {"Master": {}},
    });
    let mut object = Object::new(kind, json!({"metadata": {"name": "j"}, "spec": spec}));
    let at = |second| Timestamp::from_second(second).unwrap();
    for (second, stage) in (0..).zip(stages) {
        let mut progress = Progress::bare(*stage, "some_reason", "some words");
        let tally = Tally { running: (*stage == Running).into(), ..Tally::default() };
        progress.tasks.push((Name::resembling("master"), tally));
        let status = of(&object, &progress, object.status(), at(second));
        assert_eq!(of(&object, &progress, &status, at(99)), status, "it would be written again");
        object.value["status"] = status;
    }
    object
}

fn conditions(object: &Object) -> Vec<String> {
    let describe =
        |condition: &Value| format!("{}={}", text(&condition["type"]), text(&condition["status"]));
    items(&object.status()["conditions"]).iter().map(describe).collect()
}

#[test]
fn a_status_is_final_only_once_the_pods_have_ended_and_its_ttl_runs_from_then() {
    for kind in [&VOLCANO_JOB, &PYTORCH_JOB, &BATCH_JOB] {
        for outcome in [Succeeded, Failed, Cancelled] {
            let stages =
                [Waiting, Running, Suspended, Restarting, Finishing(outcome), Ended(outcome)];
            assert!((1..6).all(|count| finished_at(&after(kind, &stages[..count])).is_none()));
            assert_eq!(expires_at(&after(kind, &stages)).unwrap().as_second(), 65);
        }
    }
}

#[test]
fn a_training_jobs_last_condition_is_its_state() {
    let through = |stages| conditions(&after(&PYTORCH_JOB, stages));
    assert_eq!(through(&[Running, Waiting]), ["Created=True", "Restarting=True"]);
    assert_eq!(through(&[Suspended, Running]), ["Created=True", "Suspended=False", "Running=True"]);
    assert_eq!(
        through(&[Running, Ended(Failed)]),
        ["Created=True", "Running=False", "Failed=True"]
    );
}

#[test]
fn the_reason_for_waiting_is_on_the_job() {
    for kind in [&VOLCANO_JOB, &PYTORCH_JOB, &BATCH_JOB] {
        assert!(after(kind, &[Waiting]).status().to_string().contains("some words"));
    }
}

#[test]
fn indexes_are_written_as_kubernetes_writes_them() {
    assert_eq!(batch::ranges(&[1, 3, 4, 5, 7, 8]), "1,3-5,7,8");
}
