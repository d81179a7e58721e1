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

/// The phases that are written for a Volcano Job of one pod, if it is seen only at these stages.
/// Each comes with the job's count of retries.
fn phases(policies: Value, looks: &[(Stage, u32)]) -> String {
    let spec = json!({"tasks": [{"replicas": 1}], "policies": policies});
    let object = Object::new(&VOLCANO_JOB, json!({"metadata": {"uid": "u"}, "spec": spec}));
    let mut status = Value::Null;
    let mut phases = Vec::new();
    for &(stage, retries) in looks {
        let mut progress = Progress::bare(stage, "", "");
        progress.restarts.counted = retries;
        let tally = Tally {
            running: (stage == Running).into(),
            succeeded: matches!(stage, Finishing(Succeeded) | Ended(Succeeded)).into(),
            failed: matches!(stage, Finishing(Failed) | Ended(Failed)).into(),
            ..Tally::default()
        };
        progress.tasks.push((Name::resembling("t"), tally));
        for step in steps_to(&object, progress.clone(), &status) {
            status = of(&object, &step, &status, Timestamp::UNIX_EPOCH);
            phases.push(text(&status["state"]["phase"]).to_owned());
        }
        assert_eq!(steps_to(&object, progress.clone(), &status), [progress], "it would go again");
    }
    phases.dedup();
    phases.join(" ")
}

#[test]
fn a_volcano_job_shows_each_phase_however_seldom_it_is_seen() {
    let cases: [(&[_], _); 8] = [
        (&[(Ended(Succeeded), 0)], "Pending Running Completed"),
        (&[(Finishing(Succeeded), 0), (Ended(Succeeded), 0)], "Pending Running Completed"),
        (&[(Running, 0), (Finishing(Failed), 0), (Ended(Failed), 0)], "Pending Running Failed"),
        (&[(Running, 0), (Running, 1)], "Pending Running Restarting Pending Running"),
        (&[(Restarting, 1), (Ended(Succeeded), 1)], "Pending Restarting Pending Running Completed"),
        (
            &[(Running, 0), (Finishing(Failed), 1), (Ended(Failed), 1)],
            "Pending Running Restarting Failed",
        ),
        (&[(Waiting, 0), (Ended(Cancelled), 0)], "Pending Terminating Terminated"),
        (
            &[(Running, 0), (Suspended, 0), (Suspended, 1), (Waiting, 1)],
            "Pending Running Aborting Aborted Restarting Pending",
        ),
    ];
    for (looks, expected) in cases {
        assert_eq!(phases(Value::Null, looks), expected);
    }
    assert_eq!(
        phases(json!([{"action": "CompleteJob"}]), &[(Running, 0), (Ended(Succeeded), 0)]),
        "Pending Running Completing Completed"
    );
}
