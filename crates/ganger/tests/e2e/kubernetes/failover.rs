//! Three controllers on three members of etcd, running real pods while each of them fails.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Instant,
};

use ganger_api::{JobState::Succeeded, ServerRole};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Namespace, ReservedPort, kubeconfig, wait_long};
use crate::harness::{Process, Running, Sandbox, wait_for};

struct Member {
    address: String,
    process: Running,
}

impl Member {
    fn three(files: &Sandbox, ports: &[ReservedPort; 6]) -> [Self; 3] {
        let addresses = ports.each_ref().map(|port| port.address.to_string());
        let peers = [0, 1, 2].map(|n| format!("m{n}=http://{}", addresses[n + 3])).join(",");
        [0, 1, 2].map(|n| {
            let (client, peer) = (&addresses[n], &addresses[n + 3]);
            let line = format!(
                "--pdeathsig KILL etcd --name m{n} --initial-cluster {peers} \
                 --listen-client-urls http://{client} --advertise-client-urls http://{client} \
                 --listen-peer-urls http://{peer} --initial-advertise-peer-urls http://{peer}"
            );
            let mut etcd = Command::new("setpriv");
            etcd.args(line.split_whitespace()).current_dir(files.path(""));
            Self { address: client.clone(), process: Running::start(&mut etcd) }
        })
    }

    fn leads(&self) -> bool {
        let status = || {
            let (mut stream, mut reply) = (TcpStream::connect(&self.address).ok()?, String::new());
            write!(stream, "POST /v3/maintenance/status HTTP/1.0\r\nContent-Length: 2\r\n\r\n{{}}")
                .ok()?;
            stream.read_to_string(&mut reply).ok()?;
            serde_json::from_str::<Value>(reply.split_once("\r\n\r\n")?.1).ok()
        };
        status().is_some_and(|status| {
            status["leader"].is_string() && status["leader"] == status["header"]["member_id"]
        })
    }
}

/// Ends the load, also when the test fails.
struct Enough<'a>(&'a AtomicBool);

impl Drop for Enough<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs Kubernetes and etcd"]
fn nothing_is_lost_or_doubled_when_the_leader_is_killed_or_paused_or_a_member_of_etcd_dies() {
    let (namespace, files) = (Namespace::alone(), Sandbox::without_server());
    let ports = [(); 6].map(|()| ReservedPort::on(Ipv4Addr::LOCALHOST.into()));
    let members = Member::three(&files, &ports);
    let leading_member =
        || wait_for("etcd's leader", || members.iter().find(|member| member.leads()));
    leading_member();
    let options = format!(
        "{} --store etcd://{} --listen 127.0.0.1:0 --log-dir {}",
        namespace.options(&kubeconfig()),
        members.each_ref().map(|member| member.address.as_str()).join(","),
        files.path("logs").display(),
    );
    let controllers = [(); 3].map(|()| Sandbox::without_server());
    for g in &controllers {
        g.start_server_with(&options);
    }
    let leader = || {
        wait_for("a leader", || controllers.iter().find(|g| g.server().role == ServerRole::Leader))
    };
    let other_than = |g: &Sandbox| controllers.iter().find(|other| other.home != g.home).unwrap();

    // One job runs through all the faults, and short ones come all the while.
    let witness = &namespace.witness;
    let file =
        |script: &str, fields| json!({"tasks": {"t": namespace.task(script, fields)}}).to_string();
    let script = "note $GANGER_JOB-$GANGER_INDEX; echo out";
    let long =
        leader().submit(&file(&format!("{script}; hold on"), json!({"replicas": 3, "gang": true})));
    let short = file(script, json!({"replicas": 3}));
    let mut ann = leader().user("ann", "--role admin");
    ann.url = controllers.each_ref().map(|g| g.server().listening.unwrap()).join(",");
    let is_enough = AtomicBool::new(false);
    let mut jobs = thread::scope(|scope| {
        let (is_enough, enough) = (&is_enough, Enough(&is_enough));
        let load = scope.spawn(move || {
            ann.machine.write("short.json", short);
            let mut jobs = Vec::new();
            while !is_enough.load(Relaxed) {
                jobs.push(ann.submit("short.json"));
                if let [.., earlier, _, _] = &jobs[..] {
                    ann.ok(&format!("wait {earlier}"));
                }
            }
            jobs
        });
        let make_progress = || witness.wait_for_notes(witness.notes().len() + 7);
        // A change that must be committed, through a controller that is well.
        let time = |fault: &str, through: &Sandbox, cause: &dyn Fn()| {
            let began = Instant::now();
            cause();
            through.ok(&format!("update {long} --priority {}", fault.len()));
            println!("{fault}: the next change took {:.1?}", began.elapsed());
            make_progress();
        };
        make_progress();

        let killed = leader();
        time("the leader is killed", other_than(killed), &|| killed.kill_server());
        killed.start_server_with(&options);

        let paused = leader();
        let process = Process::find(paused.server().pid).unwrap();
        time("the leader is paused for long", other_than(paused), &|| process.signal(Signal::STOP));
        process.signal(Signal::CONT);
        make_progress();
        assert_eq!(paused.server().role, ServerRole::Follower);

        let member = leading_member();
        time("etcd's leader is killed", leader(), &|| member.process.signal(Signal::KILL));

        let stopped = leader();
        time("the leader is stopped in good order", other_than(stopped), &|| stopped.stop_server());
        stopped.start_server_with(&options);
        drop(enough);
        load.join().unwrap()
    });

    witness.release("on");
    jobs.push(long);
    let g = leader();
    wait_long("all jobs to end", || g.jobs().iter().all(|job| job.state.is_final()));
    let stored: BTreeSet<_> = g.jobs().iter().map(|job| job.id.to_string()).collect();
    assert_eq!(stored, jobs.iter().cloned().collect());
    let mut once_each: Vec<_> =
        jobs.iter().flat_map(|job| [0, 1, 2].map(|n| format!("{job}-{n}"))).collect();
    once_each.sort();
    assert_eq!(witness.notes(), once_each);
    for job in &jobs {
        g.ends(job, Succeeded);
        assert!(g.ok(&format!("logs {job}")).text().matches("out").count() >= 3);
    }
    namespace.assert_is_empty();
    // The last to stop would otherwise be asked while it is being elected.
    controllers.iter().filter(|other| other.home != g.home).for_each(Sandbox::stop_server);
}
