//! A real DataLoader, under each launcher and for each reason to stop.

use std::env;

use serde_json::json;

use super::logs;
use crate::{
    harness::wait_until,
    training::{submit_file, with_python},
};

const LAUNCHERS: [&str; 3] = [
    "python dataloader.py",
    "bash train.sh",
    "python -m torch.distributed.run --standalone --nproc-per-node 2 dataloader.py",
];

#[test]
#[ignore = "needs PyTorch, in the python that $GANGER_TEST_PYTORCH names"]
fn a_trainer_saves_under_every_launcher_however_it_is_stopped() {
    let rounds = env::var("GANGER_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        for reason in ["suspend", "cancel", "timeout", "eviction"] {
            all_save_at(reason);
        }
    }
}

fn all_save_at(reason: &str) {
    let g = with_python("GANGER_TEST_PYTORCH");
    g.apply_queues(&["name: default, preemption: true, min_run: 0s"]);
    g.write("dataloader.py", include_str!("dataloader.py"));
    g.write("train.sh", "python dataloader.py\necho later\n");
    let jobs = LAUNCHERS.map(|launcher| {
        let task = json!({"run": format!("{launcher}\necho later"), "grace": "10m"});
        g.write("job.json", json!({"tasks": {"train": task}}).to_string());
        submit_file(&g, "job.json")
    });
    for job in &jobs {
        wait_until("it to train", || logs(&g, job).contains("training"));
    }
    if reason == "eviction" {
        g.submit_with("--cpu 8 --priority 9 -- sh hold urgent");
    } else {
        let command = if reason == "timeout" { "update --timeout 1s" } else { reason };
        for job in &jobs {
            g.ok(&format!("{command} {job}"));
        }
    }
    for (job, launcher) in jobs.iter().zip(LAUNCHERS) {
        wait_until("it to stop", || g.task(job, "train").replicas.running == 0);
        let log = logs(&g, job);
        assert!(log.contains("saved") && !log.contains("later"), "{launcher}, {reason}: {log}");
    }
}
