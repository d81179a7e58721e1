//! The names of pods and Services, and where they are found in what an author wrote.

use crate::{pod::pod, support::*};

fn service(metadata: &str, spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Service, metadata: {{{metadata}}}, spec: {{{spec}}}}}\n---\n")
}

#[test]
fn a_name_is_as_written_in_containers_and_this_machine_on_the_host() {
    let web = service("name: web", "selector: {job-name: j}, ports: [{port: 50}]");
    let env = "env: [{name: DB_HOST, value: web}, {name: ROLE, value: web}]";
    for (written, on_host) in [
        ("j-3.net.default.svc j-4.net j-0.net.other", "IP j-4.net j-0.net.other"),
        ("web.default tcp://web me@web web:50 web:$PORT", "IP tcp://IP me@IP IP:50 IP:$PORT"),
        (
            "--role web --master_addr=web; nc -z web 5; echo web",
            "--role web --master_addr=IP; nc -z IP 5; echo web",
        ),
        ("/srv/web.default web: web:1 web:$i a//web", "/srv/web.default web: web:1 web:$i a//web"),
        ("curl -o web web", "curl -o web IP"),
        ("$(DB_HOST) $(ROLE) $(DB_HOST).default.svc $(DB_HOST)-x", "IP web IP web-x"),
    ] {
        let job = job(&(pod("subdomain: net", &format!("{env}, command: [{written:?}]")) + &web));
        let first = replica(&job, "main", 0);
        assert_eq!(first.words(), [written.replace("$(DB_HOST)", "web").replace("$(ROLE)", "web")]);
        assert_eq!(first.on_host().words(), [on_host.replace("IP", "127.0.0.1")]);
    }
}

#[test]
fn a_service_names_only_the_pods_that_it_selects_in_its_namespace() {
    let index = "batch.kubernetes.io/job-completion-index";
    let services = [
        service("name: third", &format!("selector: {{{index}: '2'}}")),
        service("name: beyond", &format!("selector: {{{index}: '4'}}")),
        service("name: other", "selector: {job-name: j, app: x}"),
        service("name: portless", "selector: {job-name: j}, ports: [{port: 80, targetPort: http}]"),
        service("name: deployed", "selector: {batch.kubernetes.io/job-name: j}"),
        manifest(
            "apps/v1",
            "Deployment",
            "template: {metadata: {labels: {batch.kubernetes.io/job-name: j}}}",
        ),
        service("name: far, namespace: far", "selector: {job-name: j}"),
    ];
    let job = job(&(pod("", "") + &services.concat()));
    let mut names = job.tasks["main"].hostnames.clone();
    names.retain(|name| !name.contains('.'));
    assert_eq!(names, ["j-$(@index)", "third@2"]);
}

#[test]
fn a_flow_takes_the_template_of_its_own_namespace() {
    let of = |kind, namespace: &str, spec: &str| {
        let metadata = format!("name: j, namespace: {namespace}");
        manifest("flow.volcano.sh/v1alpha1", kind, spec).replacen("name: j", &metadata, 1)
    };
    let tasks = |name| format!("tasks: [{{name: {name}, replicas: 1, {}}}]", template("Never"));
    let [a, b] = ["a", "b"].map(|namespace| of("JobTemplate", namespace, &tasks(namespace)));
    let job = job(&[a, b, of("JobFlow", "a", "flows: [{name: j}]")].concat());
    assert!(job.tasks.contains_key("a"));
}
