//! The pod of a task that was not translated from a manifest.

use base64::prelude::*;
use ganger_engine::Start;
use ganger_spec::{
    Env, HostType, Milli, Mount, Reference, TooLarge,
    kubernetes::{DNS_LABEL_BYTES, GPU},
};
use ganger_task_env::{Identity, Resolver};
use serde_json::{Map, Value, json};

use super::{
    Builder,
    container::{ContainerBuilder, volume_name},
    network::{OWN_ADDRESS, PodNetwork},
};
use crate::{metadata::dns_label, nodes::pods_resource};

/// A name for the pod that no other attempt has, in this installation or another.
pub fn name(builder: &Builder, start: &Start) -> String {
    let job = &start.plan.spec().name;
    let task = start.plan.task_name(start.task);
    let words = dns_label(&format!("{job}-{task}"), 30);
    let index = Identity::of(start).told_index();
    let unique = format!("{index}-{}-{}", dns_label(builder.installation, 4), start.attempt.0);
    dns_label(&format!("{words}-{unique}"), DNS_LABEL_BYTES)
}

/// The pod, and the Secret that holds its files if it has any.
pub fn pod(
    builder: &Builder,
    start: &Start,
    resolver: &Resolver,
    namespace: &str,
) -> Result<(Value, Option<Value>), TooLarge> {
    let job = start.plan.spec();
    let task = start.plan.task(start.task);
    let mut init = task.init_steps();
    let mut mains = task.main_processes();
    let task_name = start.plan.task_name(start.task);
    builder.layout.tensorflow.configure(task_name, init.iter_mut().chain(&mut mains));
    let mut mounts: Vec<&Mount> =
        init.iter().chain(&mains).flat_map(|process| &process.mounts).collect();
    mounts.sort_by_cached_key(|mount| volume_name(mount));
    mounts.dedup_by_key(|mount| volume_name(mount));

    let ports = builder.layout.tasks_with_ports.iter().flat_map(|at| {
        let name = start.plan.task_name(*at);
        let task = start.plan.task(*at);
        task.ports.keys().map(move |port| (name, task.replica_count() as u32, port))
    });
    let own: Env = resolver
        .port_variables(ports)
        .into_iter()
        .chain(ganger_task_env::variables(start))
        .collect();
    let defaults = &ganger_task_env::defaults(start, &Env::new());
    let container_builder = ContainerBuilder {
        job,
        task,
        resolver,
        own: &own,
        defaults,
        has_files_to_move: start.has_files_to_move(),
    };
    let mut init_containers = Vec::new();
    for (position, process) in init.iter().enumerate() {
        init_containers.push(container_builder.container(
            process,
            &format!("init-{position}"),
            None,
        )?);
    }
    let mut containers = Vec::new();
    for (position, process) in mains.iter().enumerate() {
        let live = if position == 0 { task.live.as_ref() } else { None };
        containers.push(container_builder.container(process, &format!("main-{position}"), live)?);
    }
    add_resources(builder, start, &mut containers[0]["resources"]);

    let secret = format!("{}-files", name(builder, start));
    let mut data = Map::new();
    let volumes =
        mounts.into_iter().map(|mount| volume(mount, &container_builder, &secret, &mut data));
    let mut spec = json!({
        "initContainers": init_containers, "containers": containers,
        "volumes": volumes.collect::<Result<Vec<_>, _>>()?, "enableServiceLinks": false,
        "terminationGracePeriodSeconds": task.grace().as_secs_f64().ceil() as u64,
    });
    if !task.host_aliases.is_empty() {
        let alias = |(name, ip)| json!({"ip": ip, "hostnames": [name]});
        spec["hostAliases"] = task.host_aliases.iter().map(alias).collect();
    }
    let network = PodNetwork { job, identity: resolver.identity, layout: builder.layout };
    if builder.layout.has_hostnames {
        spec["hostname"] = json!(resolver.value(&Reference::Host(None)));
    }
    if network.needs_service() {
        let service = builder.job_name(start);
        spec["dnsConfig"] =
            json!({"searches": [format!("{service}.{namespace}.svc.{}", builder.domain)]});
        spec["subdomain"] = service.into();
    }
    let files = (!data.is_empty()).then(|| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "data": data})
    });
    Ok((json!({"spec": spec}), files))
}

/// The first container asks for all that the attempt has reserved.
fn add_resources(builder: &Builder, start: &Start, resources: &mut Value) {
    let task = start.plan.task(start.task);
    resources["requests"] = json!({"cpu": start.cpu, "memory": start.memory.0.to_string()});
    if let Some(limit) = start.memory_limit()
        && resources["limits"].is_null()
    {
        resources["limits"]["memory"] = limit.0.to_string().into();
    }
    let named = task.resources.named.iter().filter(|(name, _)| **name != pods_resource());
    let named = named.map(|(name, amount)| ((builder.resource_name)(name), *amount));
    let gpus = task.resources.gpu.map(|gpus| (GPU.to_owned(), gpus));
    for (name, amount) in named.chain(gpus).filter(|(_, amount)| *amount > Milli(0)) {
        resources["limits"][name] = json!(amount);
    }
}

fn volume(
    mount: &Mount,
    container_builder: &ContainerBuilder,
    secret: &str,
    data: &mut Map<String, Value>,
) -> Result<Value, TooLarge> {
    let mut volume = json!({"name": volume_name(mount)});
    match (&mount.host, &mount.files, &mount.folder) {
        (Some(path), ..) => {
            let kind = match (mount.host_type, mount.create) {
                (None, false) => "",
                (None | Some(HostType::Folder), true) => "DirectoryOrCreate",
                (Some(HostType::Folder), false) => "Directory",
                (Some(HostType::File), true) => "FileOrCreate",
                (Some(HostType::File), false) => "File",
                (Some(HostType::Socket), _) => "Socket",
                (Some(HostType::CharDevice), _) => "CharDevice",
                (Some(HostType::BlockDevice), _) => "BlockDevice",
            };
            volume["hostPath"] = json!({"path": path, "type": kind});
        }
        (_, Some(set), _) if !container_builder.job.files[set].is_empty() => {
            let mut items = Vec::new();
            for (path, file) in &container_builder.job.files[set] {
                let content = match &file.base64 {
                    Some(encoded) => encoded.clone(),
                    None => {
                        let text = container_builder.resolver.text(&file.text)?;
                        BASE64_STANDARD.encode(text.replace(OWN_ADDRESS, "$(@ip)"))
                    }
                };
                let key = data.len().to_string();
                let mode = file.mode.map_or(0o644, |mode| mode.0);
                items.push(json!({"key": key, "path": path, "mode": mode}));
                data.insert(key, content.into());
            }
            volume["secret"] = json!({"secretName": secret, "items": items});
        }
        (.., Some(claim)) if mount.lasts == ganger_spec::Lifetime::Forever => {
            volume["persistentVolumeClaim"] = json!({"claimName": claim});
        }
        _ => volume["emptyDir"] = json!({"medium": if mount.in_memory { "Memory" } else { "" }}),
    }
    Ok(volume)
}
