//! The simulator's quick form, and the scenario files.

use std::{env, fs, path::Path};

use ganger_sim::{
    Tally, scenario, simulate, simulate_notify, simulate_order, simulate_pipelines,
    simulate_services, simulate_takeover, simulate_team, simulate_waits,
};

const QUICK_SEEDS: u64 = 400;
const A_LARGE_SEED: u64 = 1999;
/// Seeds that reach what the quick ones do not.
const RARE_SEEDS: [(u64, &str); 13] = [
    (5048, "a node is removed just before a hold takes its room there back"),
    (55_259, "a worker is bound to a node that its hold has filled with helpers' spots"),
    (104_040, "a hold fits only if equal nodes are tried in one order"),
    (139_686, "an orchestrator puts another job's helper in the room of a hold"),
    (146_740, "an attempt is abandoned before it has run"),
    (155_221, "a resize makes a helper of a task that is being drained"),
    (268_435, "a resize makes helpers of replicas that an orchestrator has crowded together"),
    (288_499, "a gang is let go after a crash, before a member's node has reported"),
    (416_597, "a job is restarted while it avoids the only node that fits it"),
    (512_516, "a gang that waits to be bound loses the helper that it depends on"),
    (712_940, "a job's first start is reported after a forced cancel"),
    (913_656, "a task fails by an attempt that was abandoned before it ran"),
    (942_254, "another job's pod leaves the room of a hold"),
];

#[test]
fn the_promises_hold_in_rare_cases() {
    for (seed, case) in RARE_SEEDS {
        simulate(seed).unwrap_or_else(|failure| panic!("when {case}:\n{failure}"));
    }
}

#[test]
fn the_promises_hold_under_every_kind_of_fault() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS {
        tally.merge(simulate(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for (group, name) in [
        ("fault", "crash between decision and commit"),
        ("fault", "crash between commit and effects"),
        ("fault", "commit failed"),
        ("fault", "commit's reply lost"),
        ("fault", "report lost"),
        ("fault", "report doubled"),
        ("fault", "report late, and so reordered"),
        ("fault", "node returned"),
        ("fault", "node stayed dead"),
        ("fault", "node joined"),
        ("fault", "node left"),
        ("fault", "node relabelled"),
        ("scale", "medium"),
        ("fault", "clock jumped back"),
        ("fault", "starts held up"),
        ("job", "amended"),
        ("process", "ignored SIGTERM, and was killed"),
        ("process", "outlasted its stop"),
        ("effect", "start ahead"),
        ("effect", "withdraw"),
        ("effect", "ask to evict"),
        ("effect", "ask for nodes"),
        ("orchestrator", "added to a request"),
        ("effect", "sync a log"),
        ("job ended by", "disk_full"),
        ("effect", "snapshot deleted"),
        ("user", "submit what never fits"),
        ("attempt failed by", "timeout"),
        ("attempt failed by", "idle_gpu_timeout"),
        ("event", "updated"),
        ("effect", "resize"),
        ("event", "retried"),
        ("event", "preempted"),
        ("event", "gang_restarted"),
        ("steps with a node", "draining"),
        ("steps with a node", "quarantined"),
        ("job", "suspended"),
    ] {
        assert!(tally.get(group, name) > 0, "no seed reached {group}: {name}");
    }
}

#[test]
fn the_promises_hold_with_hundreds_of_nodes_and_jobs() {
    let tally = simulate(A_LARGE_SEED).unwrap_or_else(|failure| panic!("\n{failure}"));
    assert!(tally.get("event", "submitted") >= 100, "{tally}");
}

#[test]
fn jobs_start_in_the_order_that_the_manual_gives() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 2 {
        tally.merge(simulate_order(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for (group, name) in [
        ("went first by", "guarantee"),
        ("went first by", "queue's precedence"),
        ("went first by", "queue's share"),
        ("went first by", "priority"),
        ("went first by", "user's share"),
        ("went first by", "job's share"),
        ("went first by", "wait"),
        ("backfilled", "ending in time"),
        ("backfilled", "in spare room"),
        ("left waiting", "behind a reservation"),
        ("node", "joined"),
        ("node", "left"),
        ("node", "relabelled"),
    ] {
        assert!(tally.get(group, name) > 0, "no seed reached {group}: {name}");
    }
}

#[test]
fn every_operation_on_a_service_ends_and_none_stops_what_is_needed() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 4 {
        tally.merge(simulate_services(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for outcome in ["succeeded", "overdue", "cancelled"] {
        assert!(tally.get("deploy", outcome) > 0 && tally.get("bounce", outcome) > 0, "{outcome}");
    }
    for fault in
        ["balancer failed", "node drained", "clock set", "crash between commit and effects"]
    {
        assert!(tally.get("service fault", fault) > 0, "{fault}");
    }
    assert_eq!(simulate_services(1), simulate_services(1));
}

#[test]
fn a_team_keeps_its_ids_epochs_and_exit_steps() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 4 {
        tally.merge(simulate_team(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for name in ["took over", "old epoch refused", "old attempt refused"] {
        assert!(tally.get("team", name) > 0, "{name}");
    }
    for reason in ["completed", "member_failed", "signal"] {
        assert!(tally.get("team ended by", reason) > 0, "{reason}");
    }
}

#[test]
fn each_end_of_a_job_is_told_of_once() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 50 {
        tally.merge(simulate_notify(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for name in [
        "succeeded",
        "failed",
        "cancelled",
        "nothing had started",
        "timed out",
        "commit's reply lost",
    ] {
        assert!(tally.get("notify", name) > 0, "{name}");
    }
}

#[test]
fn each_replica_of_a_pipeline_waits_for_its_own_inputs_and_no_others() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 10 {
        tally.merge(simulate_pipelines(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for name in [
        "began beside its upstream task",
        "skipped for its own upstream task",
        "began with an item that was found",
        "found nothing",
        "retried",
    ] {
        assert!(tally.get("pipeline", name) > 0, "{name}");
    }
}

#[test]
fn a_takeover_stops_nothing_and_runs_nothing_twice() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 8 {
        tally.merge(simulate_takeover(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for name in ["kept a running attempt", "checked a retry"] {
        assert!(tally.get("takeover", name) > 0, "{name}");
    }
}

#[test]
fn jobs_wait_for_others_and_for_their_turns_as_long_as_they_must() {
    let mut tally = Tally::default();
    for seed in 0..QUICK_SEEDS / 40 {
        tally.merge(simulate_waits(seed).unwrap_or_else(|failure| panic!("\n{failure}")));
    }
    for name in [
        "began beside a job that had to start",
        "began before all of after_any",
        "after_any hopeless",
        "dependencies replaced",
        "cycle refused",
        "passed a suspended job",
        "suspended while waiting",
        "left running",
        "requeued, and stopped",
        "requeued, and exited",
        "commit's reply lost",
    ] {
        assert!(tally.get("waits", name) > 0, "{name}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(simulate(seed), simulate(seed));
        assert_eq!(simulate_order(seed), simulate_order(seed));
    }
    assert_ne!(simulate(1), simulate(2));
}

#[test]
fn scenarios_lead_to_the_decisions_written_in_them() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let mut played = 0;
    let mut differences = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let written = fs::read_to_string(&path).unwrap();
        let found =
            scenario::play(&written).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        if env::var_os("GANGER_REWRITE").is_some() {
            fs::write(&path, found).unwrap();
        } else if found != written {
            differences.push(format!("{} now gives:\n{found}", path.display()));
        }
        played += 1;
    }
    assert!(played > 0);
    assert!(
        differences.is_empty(),
        "{}\nIf that is right, set GANGER_REWRITE=1.",
        differences.join("\n")
    );
}
