//! The names and addresses that pods have on a cluster hold on one machine.

use super::batch_job;
use crate::harness::{Podman, Sandbox};

const INDEXED: &str = "completionMode: Indexed, completions: 2, parallelism: 2";

/// A headless one for all pods, and one that leads from port 80 to the first pod's 8080.
const SERVICES: &str = "
{apiVersion: v1, kind: Service, metadata: {name: net}, spec: {clusterIP: None, selector: {job-name: j}}}
---
apiVersion: v1
kind: Service
metadata: {name: leader}
spec:
  selector: {job-name: j, batch.kubernetes.io/job-completion-index: '0'}
  ports: [{port: 80, targetPort: 8080}]
";

#[test]
fn on_the_host_every_form_of_a_name_leads_to_this_machine() {
    let g = Sandbox::new();
    let script = "echo $HOSTNAME is no leader at j-0.net j-1.net.default.svc.cluster.local \
                  --host leader http://leader/x $LEADER_SERVICE_HOST:$LEADER_SERVICE_PORT \
                  $(cat /conf/peer) >> seen";
    let pod = "subdomain: net, volumes: [{name: c, configMap: {name: c}}]";
    let config =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {peer: j-1.net.default}}";
    g.write(
        "job.yaml",
        batch_job(INDEXED, pod, "volumeMounts: [{name: c, mountPath: /conf}]", script) + config,
    );
    g.write("services.yaml", SERVICES);
    g.ok("run --on-host job.yaml services.yaml");
    let rest =
        "is no leader at IP IP --host IP http://IP:8080/x IP:8080 IP".replace("IP", "127.0.0.1");
    assert_eq!(g.sorted_lines("seen"), [format!("j-0 {rest}"), format!("j-1 {rest}")]);
}

#[test]
fn a_secret_belongs_to_its_namespace() {
    let g = Sandbox::new();
    let secret = |namespace| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s, namespace: {namespace}}}, \
             stringData: {{WHO: {namespace}}}}}\n---\n"
        )
    };
    g.write("secrets.yaml", secret("dev") + &secret("prod"));
    let job = batch_job("", "", "envFrom: [{secretRef: {name: s}}]", "echo $WHO >> seen");
    g.write("job.yaml", &job);
    g.write("prod.yaml", job.replace("name: j", "name: j, namespace: prod"));
    g.run("run --on-host secrets.yaml job.yaml")
        .exits(2)
        .mentions(&["namespace default", "--namespace"]);
    g.ok("run --on-host --namespace dev secrets.yaml job.yaml prod.yaml");
    assert_eq!(g.sorted_lines("seen"), ["dev", "prod"]);
}

#[test]
fn a_container_without_limits_is_told_the_size_of_its_machine() {
    let g = Sandbox::new();
    let env = "env: [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}},
        {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]";
    g.write("job.yaml", batch_job("", "", env, "[ $MIB -gt 100 ]; echo $(CPUS)"));
    let cpus = std::thread::available_parallelism().unwrap();
    assert_eq!(g.ok("run --on-host job.yaml").text(), format!("main | {cpus}\n"));
}

#[test]
#[ignore = "needs Podman"]
fn in_containers_pods_and_services_have_the_names_of_a_cluster() {
    let g = Podman::new();
    // The names are put together in the shell, so that only the resolver can find them.
    let script = r#"
        mkdir /www; echo $HOSTNAME > /www/index.html; httpd -p 8080 -h /www
        get() { until wget -qO- "http://$1:8080"; do sleep 0.05; done; }
        [ $JOB_COMPLETION_INDEX = 1 ] || { until [ -e /gate/done ]; do sleep 0.05; done; exit; }
        for end in "" .default .default.svc .default.svc.cluster.local; do
            echo $(get j-$((0)).net$end) $(get j-$((1)).net$end) $(get $(echo lea)der$end)
        done
        wget -qO- http://leader.default.svc.cluster.local./
        grep -w registry.lab /etc/hosts | tr -s '\t ' ' '
        touch /gate/done"#;
    let pod = "subdomain: net, hostAliases: [{ip: 192.0.2.7, hostnames: [registry.lab]}],
        volumes: [{name: gate, persistentVolumeClaim: {claimName: gate}}]";
    g.write(
        "job.yaml",
        batch_job(INDEXED, pod, "volumeMounts: [{name: gate, mountPath: /gate}]", script)
            + SERVICES,
    );
    let expected = ["j-0 j-1 j-0\n".repeat(4), "j-0\n192.0.2.7 registry.lab\n".into()].concat();
    assert_eq!(g.run("run job.yaml").exits(0).text().replace("main[1] | ", ""), expected);

    let env = "env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
        {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]";
    let script = "[ $(hostname) = $POD ]; [ $(hostname -i | cut -d' ' -f1) = $IP ]";
    g.write("job.yaml", batch_job("completions: 2, parallelism: 2", "", env, script));
    g.run("run job.yaml").exits(0);
    g.assert_nothing_is_left();
}
