//! Volcano's job plugins, and the three that serve all frameworks: env, svc and ssh.

use std::fmt::Write;

use ganger_spec::{FileSet, Reference, limits};
use serde_json::{Value, json};

use super::{flags::Flags, frameworks};
use crate::{
    builder::{JobBuilder, headless_service},
    catalog::{ConfigKind, file},
    pod::{Containers, Pod},
    read::Field,
};

const PLUGINS: [&str; 8] = ["env", "svc", "ssh", "tensorflow", "pytorch", "mpi", "ray", "hcclrank"];

pub fn configure(builder: &mut JobBuilder, pods: &mut [Pod], replicas: u32) {
    let map = builder.spec.get("plugins");
    let chosen = map.entries();
    for (name, field) in chosen.iter().filter(|(name, _)| !PLUGINS.contains(name)) {
        field.error(format!("there is no plugin {name:?}; there are {}", PLUGINS.join(", ")));
    }
    let has = |plugin: &str| chosen.iter().any(|(name, _)| *name == plugin);
    let has_svc = ["svc", "tensorflow", "pytorch", "mpi", "ray"].into_iter().any(has);
    let has_ssh = has("ssh") || has("mpi");
    if (has_svc || has_ssh) && u64::from(replicas) > limits::TOGETHER {
        let most = limits::TOGETHER;
        return map.error(format!("can list at most {most} hosts, and the job has {replicas}"));
    }

    for pod in pods.iter_mut() {
        let host = pod.setting("hostname").unwrap_or(pod.name()).to_owned();
        let domain =
            pod.setting("subdomain").or((has_svc || has_ssh).then_some(&builder.id.base_name));
        match domain.map(|domain| format!("{host}.{domain}")) {
            Some(name) => pod.publish(&name, builder.id.namespace(), false),
            None => pod.task.hostnames.push(host),
        }
    }
    // The lists of hosts are made before `svc` gives each template a `hostname`.
    let hosts: Vec<_> =
        pods.iter().map(|pod| if has_svc || has_ssh { hosts(pod) } else { Vec::new() }).collect();
    if has("env") {
        Flags::read(&map.get("env"), &[]);
        for pod in pods.iter_mut() {
            pod.add_env(Containers::All, "VK_TASK_INDEX", Reference::INDEX);
            pod.add_env(Containers::All, "VC_TASK_INDEX", Reference::INDEX);
        }
    }
    if has_ssh {
        ssh(&map.get("ssh"), builder, pods, &hosts);
    }
    if has_svc {
        svc(&map.get("svc"), builder, pods, &hosts);
    }
    for name in PLUGINS.into_iter().filter(|name| has(name)) {
        let field = map.get(name);
        match name {
            "tensorflow" => frameworks::tensorflow(&field, builder, pods),
            "pytorch" => frameworks::pytorch(&field, builder, pods),
            "mpi" => frameworks::mpi(&field, pods, &hosts),
            "ray" => frameworks::ray(&field, builder, pods),
            "hcclrank" => frameworks::hccl_rank(&field, pods),
            _ => {}
        }
    }
}

/// Replicas that share a `hostname` are listed once.
fn hosts(pod: &Pod) -> Vec<String> {
    let count = if pod.setting("hostname").is_some() { pod.replicas.min(1) } else { pod.replicas };
    (0..count).map(|index| Reference::host(&pod.task_name, index).to_string()).collect()
}

pub(super) fn job_selector(builder: &JobBuilder) -> Value {
    json!({"volcano.sh/job-name": builder.id.base_name, "volcano.sh/job-namespace": builder.id.namespace()})
}

fn svc(field: &Field, builder: &mut JobBuilder, pods: &mut [Pod], hosts: &[Vec<String>]) {
    let known = ["publish-not-ready-addresses", "disable-network-policy", "inject-hosts-env"];
    let flags = Flags::read(field, &known);
    let job = builder.id.base_name.clone();
    let selector = job_selector(builder);
    let publishes_unready = flags.is_true("publish-not-ready-addresses");
    builder.objects.push(headless_service(&job, selector.clone(), publishes_unready));
    if !flags.is_true("disable-network-policy") {
        let pods = json!({"matchLabels": selector});
        builder.objects.push(json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"name": job},
            "spec": {
                "podSelector": pods, "policyTypes": ["Ingress"],
                "ingress": [{"from": [{"podSelector": pods}]}],
            },
        }));
    }

    let mut files = FileSet::new();
    let mut variables = Vec::new();
    for (pod, hosts) in pods.iter().zip(hosts) {
        let task = pod.task_name.as_str().replace('-', "_");
        files.insert(format!("{task}.host"), file(hosts.join("\n")));
        variables.push((format!("VC_{}_HOSTS", task.to_uppercase()), hosts.join(",")));
        variables.push((format!("VC_{}_NUM", task.to_uppercase()), hosts.len().to_string()));
    }
    files.extend(variables.iter().map(|(name, value)| (name.clone(), file(value))));
    if flags.is_false("inject-hosts-env") {
        variables.clear();
    }
    let name = format!("{job}-svc");
    builder.generate(ConfigKind::ConfigMap, &name, files);
    for pod in pods {
        if field.charge(0).is_none() {
            break;
        }
        let host = pod.name().to_owned();
        pod.set_default("hostname", &host);
        pod.set_default("subdomain", &job);
        for (name, value) in &variables {
            pod.add_env(Containers::All, name, value);
        }
        let volume = json!({"name": name, "configMap": {"name": name}});
        pod.mount(Containers::All, volume, json!({"mountPath": "/etc/volcano"}));
    }
}

fn ssh(field: &Field, builder: &mut JobBuilder, pods: &mut [Pod], hosts: &[Vec<String>]) {
    let known = ["ssh-key-file-path", "ssh-private-key", "ssh-public-key", "ssh-port"];
    let flags = Flags::read(field, &known);
    let (private, public) = match (flags.text("ssh-private-key"), flags.text("ssh-public-key")) {
        (Some(private), Some(public)) => (Reference::escape(private), Reference::escape(public)),
        (None, None) => {
            [true, false].map(|private| Reference::SshKey { private }.to_string()).into()
        }
        _ => return field.error("needs both --ssh-private-key and --ssh-public-key, or neither"),
    };
    // The port stays a number: the image's own sshd listens there, wherever it runs.
    let port = flags.port("ssh-port", 22);
    let mut config = String::from("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n");
    for (pod, hosts) in pods.iter().zip(hosts) {
        let pattern = pod.setting("hostname").unwrap_or(pod.name());
        for (index, host) in hosts.iter().enumerate() {
            let alias = pattern.replace(&Reference::INDEX.to_string(), &index.to_string());
            _ = writeln!(config, "Host {alias}\n  HostName {host}\n  Port {port}");
        }
    }
    let files = [
        ("id_rsa", private),
        ("id_rsa.pub", public.clone()),
        ("authorized_keys", public),
        ("config", config),
    ];
    let item = |(key, _): &(&str, _)| json!({"key": key, "path": format!(".ssh/{key}")});
    let items: Vec<_> = files.iter().map(item).collect();
    let name = format!("{}-ssh", builder.id.base_name);
    builder.generate(
        ConfigKind::Secret,
        &name,
        files.map(|(key, text)| (key.into(), file(text))).into(),
    );

    let path = flags.text("ssh-key-file-path").unwrap_or("/root/.ssh");
    let mode = if path == "/root/.ssh" { 0o600 } else { 0o644 };
    let secret = json!({"secretName": name, "items": items, "defaultMode": mode});
    let mount = json!({"mountPath": Reference::escape(path), "subPath": ".ssh"});
    for pod in pods {
        pod.mount(Containers::All, json!({"name": name, "secret": secret}), mount.clone());
    }
}
