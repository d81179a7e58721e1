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
    container::{Context, volume_name},
    network::{OWN_ADDRESS, PodNetwork},
};
use crate::{marks::dns_label, nodes::pods_resource};

pub fn name(builder: &Builder, start: &Start) -> String {
    let words = [&start.plan.spec().name, start.plan.task_name(start.task)];
    let words = dns_label(&format!("{}-{}", words[0], words[1]), 30);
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
    let (job, task) = (start.plan.spec(), start.plan.task(start.task));
    let (mut init, mut mains) = (task.init_steps(), task.main_processes());
    let task_name = start.plan.task_name(start.task);
    builder.layout.tensorflow.configure(task_name, init.iter_mut().chain(&mut mains));
    let mut mounts: Vec<&Mount> = init.iter().chain(&mains).flat_map(|it| &it.mounts).collect();
    mounts.sort_by_cached_key(|mount| volume_name(mount));
    mounts.dedup_by_key(|mount| volume_name(mount));

    let ports = builder.layout.tasks_with_ports.iter().flat_map(|at| {
        let (name, task) = (start.plan.task_name(*at), start.plan.task(*at));
        task.ports.keys().map(move |port| (name, task.replica_count() as u32, port))
    });
    let own: Env = resolver
        .port_variables(ports)
        .into_iter()
        .chain(ganger_task_env::variables(start))
        .collect();
    let defaults = &ganger_task_env::defaults(start, &Env::new());
    let context = Context {
        job,
        task,
        resolver,
        own: &own,
        defaults,
        has_files_to_move: start.has_files_to_move(),
    };
    let init =
        init.iter().enumerate().map(|(at, it)| context.container(it, &format!("init-{at}"), None));
    let containers = mains.iter().enumerate().map(|(at, it)| {
        context.container(it, &format!("main-{at}"), task.live.as_ref().filter(|_| at == 0))
    });
    let init = init.collect::<Result<Vec<_>, _>>()?;
    let mut containers = containers.collect::<Result<Vec<_>, _>>()?;
    add_resources(builder, start, &mut containers[0]["resources"]);

    let (secret, mut data) = (format!("{}-files", name(builder, start)), Map::new());
    let volumes = mounts.into_iter().map(|mount| volume(mount, &context, &secret, &mut data));
    let mut spec = json!({
        "initContainers": init, "containers": containers,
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
    if let Some(limit) = task.memory_limit().filter(|_| resources["limits"].is_null()) {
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
    context: &Context,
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
        (_, Some(set), _) if !context.job.files[set].is_empty() => {
            let mut items = Vec::new();
            for (path, file) in &context.job.files[set] {
                let content = match &file.base64 {
                    Some(encoded) => encoded.clone(),
                    None => {
                        let text = context.resolver.text(&file.text)?;
                        BASE64_STANDARD.encode(text.replace(OWN_ADDRESS, "$(@ip)"))
                    }
                };
                let (key, mode) = (data.len().to_string(), file.mode.map_or(0o644, |mode| mode.0));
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
