//! What fits Ganger to other tools: configuration, logs, metrics, schemas and generated files.

mod conformance;

use std::fs;

use serde_json::Value;

use crate::harness::{Sandbox, assert_mentions};

#[test]
fn the_configuration_file_holds_on_demand_and_yields_to_the_command_line() {
    let g = Sandbox::without_server();
    g.ok("ls");
    g.stop_server();
    let config = g.home.join("config.yaml");
    for (bad, cause) in [
        ("cpu: 3", "did you mean `cpus`"),
        ("cpus: many", "many"),
        ("json: 3", "true"),
        ("log_dir: ~/logs", "in full"),
        ("cpus: [1, 2]", "a list"),
    ] {
        fs::write(&config, bad).unwrap();
        g.run("ls").exits(3).mentions(&["config.yaml", cause]);
        g.spawn_script("KUBECONFIG=none GANGER_CONTAINER_RUNTIME=/none $0 doctor")
            .finish()
            .exits(3)
            .mentions(&["config.yaml"]);
        g.run("serve").exits(2).mentions(&["config.yaml", cause]);
    }
    fs::write(&config, "{cpus: 7, resource: {licences: 4}, label: [a=b], json: true, shared: no}")
        .unwrap();
    let total = |name: &str| {
        g.node().resources.iter().find(|resource| resource.name == name).unwrap().total
    };
    assert_eq!((total("cpu"), total("licences"), &*g.node().labels["a"]), (7.0, 4.0, "b"));
    g.ok("queue pause default");
    g.stop_server();
    let log = fs::read_to_string(g.home.join("server.log")).unwrap();
    let line: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("pause")).unwrap()).unwrap();
    assert!(line["level"] == "info" && line["time"].is_string());

    g.start_server_with("--cpus 5");
    assert_eq!((total("cpu"), total("licences")), (5.0, 4.0));
}

#[test]
fn metrics_count_what_happened_and_name_no_job() {
    let g = Sandbox::new();
    g.run("run --name secretive --replicas 3 -- sh -c '[ $GANGER_INDEX = 0 ]'").exits(1);
    let (_, metrics) = g.http("GET /metrics", "");
    assert_mentions(
        &metrics,
        &[
            r#"ganger_jobs_ended_total{state="failed"} 1"#,
            r#"ganger_attempts_ended_total{outcome="failed"} 2"#,
            r#"ganger_queue_jobs{queue="default"} 0"#,
        ],
    );
    assert!(!metrics.contains("secretive"));
    assert_eq!(g.http("GET /readyz", "").0, 200);
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let g = Sandbox::without_server();
    let complete = "$0 generate completions bash >it && bash -c '. ./it; COMP_WORDS=(ganger sus); \
                    COMP_CWORD=1; _ganger ganger sus ganger; echo $COMPREPLY'";
    assert_eq!(g.spawn_script(complete).finish().exits(0).text(), "suspend\n");
    g.ok("generate man pages");
    assert_mentions(&g.lines("pages/ganger-queue-pause.1").concat(), &[".TH", "SYNOPSIS"]);
}

#[test]
fn the_doctor_says_what_is_lost_and_starts_no_server() {
    let g = Sandbox::without_server();
    let doctor = "KUBECONFIG=none GANGER_CONTAINER_RUNTIME=/none $0 doctor";
    g.spawn_script(doctor).finish().exits(0).mentions(&[
        "/none does not exist",
        "--on-host",
        "no usable kubeconfig",
    ]);
    assert!(!g.run("server status").status.success());
}
