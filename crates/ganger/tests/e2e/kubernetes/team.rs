//! A team whose members are pods.

use std::env;

use ganger_api::JobState::Succeeded;
use serde_json::json;

use super::{
    image,
    rig::{Namespace, ReservedPort, Rig, kubeconfig, wait_long},
};
use crate::{
    harness::Sandbox,
    team::regression::{JOB, PROGRAM_IN_JOB, printed, program, totals},
};

#[test]
#[ignore = "needs Kubernetes, with a way to load an image"]
fn the_regression_gives_its_totals_though_the_server_and_the_roots_pod_are_killed() {
    let (files, host) = (Sandbox::without_server(), env::var("GANGER_TEST_ADDRESS").unwrap());
    let (certificate, key) = (files.certify_for("own", &host), files.path("own.key"));
    // Pods keep the address that they were given, so it must outlast the server.
    let port = ReservedPort::on(host.parse().unwrap());
    let address = port.address;
    let listen = format!("--listen {address} --tls-cert {certificate} --tls-key {}", key.display());
    let g = Rig::with(Namespace::shared(), &kubeconfig(), &listen);
    image::load(&files, "regression", &program());

    let pause =
        "case $MEMBER/$EPOCH/$POINT in 0/[37]/entered) note $EPOCH,$HOSTNAME; hold $EPOCH;; esac";
    let job = JOB.replace(PROGRAM_IN_JOB, "regression").replace("cpu: 0.05", "cpu: 0.01");
    let sabotage = json!(g.witness().script(pause));
    let job = g.submit(&format!(
        "{job}    image: regression\n    grace: 0s\nenv: {{SABOTAGE: {sabotage}}}"
    ));

    wait_long("epoch 3", || g.witness().notes().len() == 1);
    g.kill_server();
    g.witness().release("3");
    g.start_server();

    wait_long("epoch 7", || g.witness().notes().len() == 2);
    let pods = g.namespace.pods();
    let host = g.witness().notes()[1].replace("7,", "");
    let root = pods.iter().find(|pod| pod["spec"]["hostname"] == *host).expect("the root's pod");
    g.namespace.kubectl(&format!("delete pod --wait=false {}", root["metadata"]["name"]));
    wait_long("another root", || g.witness().notes().len() == 3);
    g.witness().release("7");

    g.ends_clean(&job, Succeeded);
    assert_eq!(printed(&g, &job), totals());
    g.ok(&format!("events {job}")).mentions(&["took"]);
}
