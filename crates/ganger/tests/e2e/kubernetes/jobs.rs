//! Jobs that go well: native ones, and manifests.

use ganger_api::JobState::{Cancelled, Failed, Succeeded};
use serde_json::{Value, json};

use super::rig::{Namespace, Rig, kubeconfig};
use crate::{
    harness::{Sandbox, Terminal, assert_reason, wait_until},
    manifests::{manifest, pod, role, volcano},
};

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_spread_over_two_nodes_talks_by_host_name() {
    let g = Rig::new();
    let script = "mkdir /www; echo $NODE > /www/index.html; httpd -p $GANGER_PORT_WEB -h /www; \
                  until there=$(wget -qO- http://t-$((1 - GANGER_INDEX)):$GANGER_PORT_WEB); do sleep 0.2; done; \
                  note $NODE,$there; hold all";
    let placement = json!({"one_per_node": true});
    let job = g.start(script, json!({"replicas": 2, "gang": true, "placement": placement, "ports": ["web"], "env": {"NODE": "$(@node)"}}));
    g.witness().wait_for_notes(2);
    let notes = g.witness().notes();
    let (one, other) = notes[0].split_once(',').unwrap();
    assert!(one != other && notes[1] == format!("{other},{one}"), "{notes:?}");
    g.witness().release("all");
    g.ends_clean(&job, Succeeded);
}

#[test]
#[ignore = "needs Kubernetes"]
fn logs_are_there_during_the_run_across_a_crash_and_after_the_pod_is_gone() {
    let g = Rig::new();
    let job =
        g.start("echo first; hold on; echo 'second $HOME $(A)'; printf last; exit 3", json!({}));
    wait_until("the first line", || g.ok(&format!("logs {job}")).text() == "first\n");
    g.crash_and_restart_server();
    g.witness().release("on");
    assert_reason(&g.ends_clean(&job, Failed).why, "exit_code", &["code 3"]);
    assert_eq!(g.ok(&format!("logs {job}")).text(), "first\nsecond $HOME $(A)\nlast");
    assert_eq!(g.replica(&job).attempts, 1);
}

#[test]
#[ignore = "needs Kubernetes"]
fn init_steps_files_sidecars_and_retries_work_as_on_one_machine() {
    let g = Rig::new();
    let (mounts, small) =
        (json!([{"at": "/s", "folder": "s"}, {"at": "/f", "files": "f"}]), json!({"cpu": 0.01}));
    let main = "note $(cat /s/made /f/a/b | tr -d '\\n')-$(wget -qO- http://$GANGER_ADDR_DB_WEB/hostname | tr -d '\\n'); [ $GANGER_ATTEMPT = 2 ]";
    let fields = json!({"image": "busybox", "init": ["echo init > /s/made"], "mounts": mounts, "retries": 1, "backoff": "0s", "after": {"db": "ready"}});
    let db = json!({
        "run": ["httpd", "-f", "-p", "$(@port web)", "-h", "/etc"], "ports": "web", "ready": {"tcp": "web"},
        "sidecar": true, "grace": "1s", "resources": small,
    });
    let tasks = json!({"db": db, "main": g.namespace.task(main, fields)});
    let job =
        g.submit(&json!({"files": {"f": {"a/b": "-try$(@retries)"}}, "tasks": tasks}).to_string());
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["init-try0-db-0", "init-try1-db-0"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_failed_process_ends_its_siblings_and_a_cancel_waits_for_the_grace() {
    let g = Rig::new();
    let job = g.start("hold never", json!({"processes": ["exit 4"]}));
    assert_reason(&g.ends_clean(&job, Failed).why, "exit_code", &["code 4"]);

    let job = g.start(
        "trap 'note stopping; hold saved; note saved; exit 0' TERM; note up; hold never",
        json!({"grace": "5m"}),
    );
    g.witness().wait_for_notes(1);
    g.ok(&format!("cancel {job}"));
    g.witness().wait_for_notes(2);
    g.crash_and_restart_server();
    assert!(!g.state(&job).is_final());
    g.witness().release("saved");
    g.ends_clean(&job, Cancelled);
    assert_eq!(g.witness().notes(), ["saved", "stopping", "up"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_volcano_jobs_template_reaches_its_pods_and_a_namesake_waits_its_turn() {
    let g = Rig::new();
    let server = "mkdir /www; cp /root/.ssh/id_rsa.pub /www/key; httpd -p 8080 -h /www; hold never";
    let client = "until wget -qO key http://$(cat /etc/volcano/server.host):8080/key; do sleep 0.2; done; \
                  cmp key /root/.ssh/authorized_keys && note same-key-$VC_TASK_INDEX; hold on";
    let mut client = role("client", 1, &g.witness().script(client));
    client["policies"] = json!([{"event": "TaskCompleted", "action": "CompleteJob"}]);
    client["template"]["metadata"] = json!({"labels": {"mine": "kept"}});
    client["template"]["spec"]["hostAliases"] = json!([{"ip": "10.0.0.9", "hostnames": ["kept"]}]);
    let tasks = [role("server", 1, &g.witness().script(server)), client];
    let plugins = json!({"svc": [], "ssh": [], "env": []});
    let text = volcano(json!({"schedulerName": "volcano", "plugins": plugins, "tasks": tasks}))
        .to_string();
    let first = g.submit(&text);
    g.witness().wait_for_notes(1);

    let pod: Value = g.namespace.kubectl("get pod j-client-0 -o json").json();
    assert_eq!(pod["metadata"]["labels"]["mine"], "kept");
    assert_eq!(pod["metadata"]["labels"]["volcano.sh/task-spec"], "client");
    assert_eq!(pod["spec"]["hostAliases"][0]["hostnames"][0], "kept");
    g.namespace.kubectl("get service/j configmap/j-svc secret/j-ssh networkpolicy/j");

    let second = g.submit(&text);
    wait_until("the namesake to say why", || {
        g.why(&second).job.why.reason.as_deref() == Some("name_in_use")
    });
    g.witness().release("on");
    g.ends(&first, Succeeded);
    g.ends_clean(&second, Succeeded);
    assert_eq!(g.witness().notes(), ["same-key-0"; 2]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pytorch_job_runs_in_its_own_namespace_and_ganger_does_the_restarting() {
    let (g, theirs) = (Rig::new(), Namespace::shared());
    let master = g.witness().script("httpd -p $MASTER_PORT -h /etc; hold master");
    let worker = "[ $GANGER_ATTEMPT = 1 ] && exit 130; \
                  until name=$(wget -qO- http://$MASTER_ADDR:$MASTER_PORT/hostname); do sleep 0.2; done; note $RANK-$name";
    let role = |script: &str| json!({"replicas": 1, "restartPolicy": "ExitCode", "template": pod("pytorch", "Never", script)});
    let roles = json!({"Master": role(&master), "Worker": role(&g.witness().script(worker))});
    let mut job = manifest("kubeflow.org/v1", "PyTorchJob", json!({"pytorchReplicaSpecs": roles}));
    job["metadata"]["namespace"] = theirs.name.clone().into();
    let job = g.submit(&job.to_string());
    g.witness().wait_for_notes(1);
    theirs.kubectl("get pod/j-master-0 service/j-master-0");
    g.witness().release("master");
    g.ends_clean(&job, Succeeded);
    theirs.assert_is_empty();
    assert_eq!(g.witness().notes(), ["1-j-master-0"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn what_cannot_run_on_a_cluster_is_refused_clearly() {
    let g =
        Sandbox::with_server(format!("--engine kubernetes --kubeconfig {}", kubeconfig()).leak());
    g.run("submit -- true").exits(2).mentions(&["image", "--default-image"]);
    g.run("submit --image busybox --on-host -- true").exits(2).mentions(&["on_host"]);
    g.run("submit --image busybox --gpu 0.5 -- true").exits(2).mentions(&["whole GPUs"]);
    assert!(g.jobs().is_empty());
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_manifest_that_names_no_namespace_finds_its_peers_in_the_servers() {
    let g = Rig::new();
    // TensorFlow's peers are told of each other with the namespace.
    let ps = g.witness().script("httpd -p 2222 -h /etc; hold never");
    let worker = "ps=$(echo $TF_CONFIG | grep -o 'j-ps-0[^\"]*'); note $ps; \
                  until wget -qO- http://$ps/hostname; do sleep 0.2; done";
    let role =
        |script: &str| json!({"replicas": 1, "template": pod("tensorflow", "Never", script)});
    let roles = json!({"PS": role(&ps), "Worker": role(&g.witness().script(worker))});
    let job = g.submit(
        &manifest("kubeflow.org/v1", "TFJob", json!({"tfReplicaSpecs": roles})).to_string(),
    );
    g.witness().wait_for_notes(1);
    assert_eq!(g.witness().notes(), [format!("j-ps-0.{}.svc:2222", g.namespace.name)]);
    g.ends_clean(&job, Succeeded);
}

#[test]
#[ignore = "needs Kubernetes"]
fn exec_enters_a_pod_and_ends_with_it() {
    let g = Rig::new();
    let job = g.start("touch /tmp/mark; hold ever", json!({"env": {"WHO": "ann"}}));
    wait_until("it to run", || g.run(&format!("exec {job} -- ls /tmp/mark")).status.success());
    let script = format!("echo in | $0 exec {job} -- sh -c 'cat; echo $WHO >&2; exit 9'");
    let ran = g.spawn_script(&script).finish().exits(9);
    assert_eq!((ran.text(), ran.stderr.as_slice()), ("in\n", &b"ann\n"[..]));

    let mut terminal =
        Terminal::start(&g.command(&format!("exec --pty {job} -- sh -c 'tty; exit 4'")));
    terminal.shows("/dev/pts/");
    terminal.exits(4);

    let inside = g.spawn(&format!("exec {job} -- sh -c 'echo inside >&2; sleep 1000'"));
    inside.wait_for_output("inside");
    g.ok(&format!("cancel {job}"));
    g.ends_clean(&job, Cancelled);
    assert!(!inside.finish().status.success());
}
