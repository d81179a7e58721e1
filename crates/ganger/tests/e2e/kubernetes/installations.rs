//! Whose work an empty store may take over.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Namespace, kubeconfig};
use crate::harness::{Process, Sandbox, wait_until};

/// Sets how long the namespace's Leases last, for holder and successor alike.
pub fn set_lease_duration(namespace: &Namespace, seconds: u32) {
    let patch = json!({"spec": {"leaseDurationSeconds": seconds}});
    for lease in namespace.kubectl("get leases -o name").text().lines() {
        namespace.kubectl(&format!("patch {lease} --type merge -p '{patch}'"));
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn only_a_namesake_takes_over_and_only_once_the_lease_has_run_out() {
    let namespace = Namespace::shared();
    let [first, stranger, successor] = [(); 3].map(|()| Sandbox::without_server());
    let options = namespace.options(&kubeconfig());
    let named = format!("{options} --installation ours");
    let witness = &namespace.witness;
    let job = |script: &str| {
        let task = namespace.task(script, json!({"ports": ["web"]}));
        json!({"tasks": {"t": task}}).to_string()
    };
    let mut server = first.spawn(&format!("serve {named}"));
    wait_until("the server", || first.run("server status").status.success());
    let old = first.submit(&job("note old; hold end"));
    witness.wait_for_notes(1);
    let [pod] = &namespace.pods()[..] else { panic!() };
    let metadata = || {
        let name = pod["metadata"]["name"].as_str().unwrap();
        namespace.kubectl(&format!("get pod {name} -o json")).json::<Value>()["metadata"].take()
    };

    successor.run(&format!("serve {named}")).exits(3).mentions(&["another server runs", "/ours"]);

    // The holder goes by a shorter duration from its next renewal on.
    set_lease_duration(&namespace, 3);
    let renewed = || namespace.kubectl("get leases -o jsonpath={..renewTime}").text().to_owned();
    let before = renewed();
    wait_until("a renewal", || renewed() != before);
    let paused = Process::find(first.server().pid).unwrap();
    paused.signal(Signal::STOP);

    // Another installation has the same ids for its own jobs and attempts.
    stranger.start_server_with(&options);
    assert_eq!(stranger.submit(&job("note stranger")), old);
    stranger.ok(&format!("wait {old}"));
    stranger.stop_server();

    successor.start_server_with(&named);
    paused.signal(Signal::CONT);
    wait_until("the first server to give up", || !server.is_running());
    server.finish().exits(3).mentions(&["another store has taken over"]);
    first.run(&format!("serve {named}")).exits(3).mentions(&["another store has taken over"]);

    // The cluster does not know a native job, so its pod is left to end.
    let new = successor.submit(&job("note new"));
    assert_ne!(new, old);
    successor.ok(&format!("wait {new}"));
    assert!(metadata()["deletionTimestamp"].is_null());
    assert!(!namespace.kubectl("get services -o name").text().is_empty());
    witness.release("end");
    wait_until("its finalizer to go", || metadata()["finalizers"].is_null());
    namespace.kubectl("wait pod --all --for jsonpath={.status.phase}=Succeeded");
    wait_until("its objects to go", || {
        namespace.kubectl("get podtemplates,services -o name").text().is_empty()
    });
    assert_eq!(witness.notes(), ["new", "old", "stranger"]);
}
