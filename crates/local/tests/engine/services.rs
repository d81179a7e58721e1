//! What services need: an instance's identity and address, liveness, and a bounded log.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    os::unix::fs::MetadataExt,
    sync::Arc,
};

use ganger_engine::{
    Effect, Exit, Origin, Plan, Report, Start,
    log::{self, Stream},
};
use ganger_spec::{JobId, StopScope};
use serde_json::{Value, json};

use crate::rig::{FOREVER, GATE, Rig, until};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        an_instance_knows_its_place_and_is_reported_with_its_address,
        only_failures_in_a_row_after_readiness_make_a_task_unhealthy,
        a_probe_that_hangs_stops_its_task_while_no_server_runs,
        a_port_that_closes_makes_a_task_unhealthy,
        a_healthy_task_stops_without_its_probe,
        old_output_is_dropped_while_the_task_runs,
    ]
}

fn start_instance(rig: &mut Rig, id: u64, task: Value) {
    let start = rig.describe(id, id, task);
    let mut submission = start.plan.submission.clone();
    submission.origin =
        Some(Origin::Instance { service: JobId(99), index: 2, replicas: 5, revision: 7 });
    rig.apply([Effect::Start(Start { plan: Arc::new(Plan::new(submission)), ..start })]);
}

/// What each report of the attempt's running has said so far.
fn addresses(rig: &Rig, id: u64) -> Vec<Option<SocketAddr>> {
    let address = |report: &Report| match report {
        Report::Running { attempt, address, .. } if attempt.0 == id => Some(*address),
        _ => None,
    };
    rig.reports.iter().filter_map(address).collect()
}

fn live(probe: Value, timeout: &str, failures: u32) -> Value {
    json!({"probe": probe, "every": "10ms", "timeout": timeout, "failures": failures})
}

fn an_instance_knows_its_place_and_is_reported_with_its_address() {
    let mut rig = Rig::new();
    let run = "echo $GANGER_SERVICE $GANGER_REVISION $GANGER_INDEX/$GANGER_REPLICAS $NEXT \
               >place$GANGER_JOB; echo 127.0.0.1:$PORT >address$GANGER_JOB; exec sleep 600";
    let env = json!({"PORT": "$(@port web)", "NEXT": "$(@index+1)"});
    let ports: Value = serde_json::from_str(r#"{"web": "8080", "zone": "any"}"#).unwrap();
    let task = json!({"run": run, "env": env, "ports": ports});
    let told = [1, 2].map(|id| {
        start_instance(&mut rig, id, task.clone());
        assert_eq!(rig.line(&format!("place{id}")), "job 7 2/5 3");
        let told: SocketAddr = rig.line(&format!("address{id}")).parse().unwrap();
        rig.running(id, true);
        assert!(
            addresses(&rig, id).iter().all(|address| *address == Some(told)),
            "{:?}",
            rig.reports
        );
        told
    });
    assert_ne!(told[0], told[1]);
    rig.start(3, task);
    rig.running(3, true);
    rig.restart();
    assert_eq!([1, 2, 3].map(|id| addresses(&rig, id)[0]), [Some(told[0]), Some(told[1]), None]);
}

fn only_failures_in_a_row_after_readiness_make_a_task_unhealthy() {
    let mut rig = Rig::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/job-$(@job)", listener.local_addr().unwrap());
    let run = "trap 'echo >warned; exit 0' USR1; touch trapped; while :; do sleep 0.01; done";
    let ready = json!({"run": "echo >>tries; test -e trapped -a -e gate"});
    let live = live(json!({"http": url}), "60s", 2);
    rig.start(1, json!({"run": run, "ready": ready, "live": live, "stop_signal": "USR1"}));
    until("tries of `ready`", || fs::read(rig.path("tries")).is_ok_and(|tries| tries.len() > 4));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "it was probed before it was ready");
    rig.open_gate();
    for status in [500, 200, 500, 200, 500, 500] {
        let accepted = std::cell::OnceCell::new();
        until("a try", || listener.accept().is_ok_and(|(stream, _)| accepted.set(stream).is_ok()));
        let mut stream = accepted.into_inner().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(request[0], "GET /job-1 HTTP/1.1");
        write!(stream, "HTTP/1.1 {status} So\r\nContent-Length: 0\r\n\r\n").unwrap();
    }
    let ending = rig.ended(1);
    let cause = "the `http` probe did not pass 2 times in a row";
    assert_eq!(ending.exit, Exit::Unhealthy(cause.into()));
    assert!(ending.ready && !ending.stopped && rig.path("warned").exists());
}

fn a_probe_that_hangs_stops_its_task_while_no_server_runs() {
    let mut rig = Rig::new();
    let run = "trap '' TERM; echo $$ >main; exec sleep 600";
    let live = live(json!({"run": "test ! -e gate || exec sleep 600"}), "2s", 1);
    rig.start(1, json!({"run": run, "live": live, "grace": "50ms"}));
    let main = rig.process("main");
    rig.shut_down();
    rig.open_gate();
    until("the task's end", || main.is_gone());
    rig.restart();
    let ending = rig.ended(1);
    assert_eq!(ending.exit, Exit::Unhealthy("the `run` probe did not pass".into()));
    assert!(!ending.stopped);
}

fn a_port_that_closes_makes_a_task_unhealthy() {
    let mut rig = Rig::new();
    let probe = json!({"tcp": "web"});
    let ports = json!({"web": "any"});
    let run = "echo 127.0.0.1:$GANGER_PORT_WEB >address; exec sleep 600";
    let live = live(probe.clone(), "60s", 1);
    rig.start(1, json!({"run": run, "ports": ports, "ready": probe, "live": live}));
    let listener = TcpListener::bind(rig.line("address")).unwrap();
    assert_eq!(listener.incoming().take(3).flatten().count(), 3);
    drop(listener);
    assert!(matches!(rig.ended(1).exit, Exit::Unhealthy(_)));
}

fn a_healthy_task_stops_without_its_probe() {
    let mut rig = Rig::new();
    let live = live(json!({"run": "trap '' TERM; echo $$ >probe; exec sleep 600"}), "1h", 1);
    rig.start(1, json!({"run": ["sleep", "600"], "live": live}));
    let probe = rig.process("probe");
    rig.stop(1, StopScope::Main, FOREVER);
    let ending = rig.ended(1);
    assert_eq!((ending.exit, ending.stopped), (Exit::Signal(15), true));
    assert!(probe.is_gone());
}

fn old_output_is_dropped_while_the_task_runs() {
    const MIB: usize = 1 << 20;
    let mut rig = Rig::new();
    let run = format!("seq 1000000; echo >written; {GATE}; echo last");
    let job = json!({"name": "job", "log_limit": "1Mi", "tasks": {"t": {"run": run}}});
    let start = rig.describe_job(1, 1, job);
    rig.apply([Effect::Start(start)]);
    rig.line("written");
    let file = fs::metadata(log::path(&rig.log_dir, JobId(1))).unwrap();
    assert!(file.len() as usize > 6 * MIB && (file.blocks() as usize * 512) < 2 * MIB, "{file:?}");
    rig.open_gate();
    rig.ended(1);
    let whole: String = (1..=1_000_000).map(|number| format!("{number}\n")).collect();
    let kept = rig.output(1, Stream::Stdout);
    let whole = whole + "last\n";
    assert_eq!(kept[..10_000], whole[..10_000]);
    assert!(whole.ends_with(&kept[kept.len() - MIB * 7 / 8..]));
    assert!((MIB * 7 / 8..MIB * 11 / 8).contains(&kept.len()), "{} bytes", kept.len());
    assert_eq!(rig.output(1, Stream::Stderr).matches("was dropped").count(), 1);
}
