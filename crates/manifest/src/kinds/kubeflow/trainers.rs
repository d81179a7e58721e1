//! The variables and verdicts of TFJob, XGBoostJob, PaddleJob and JAXJob.

use std::collections::BTreeMap;

use ganger_spec::Reference;
use serde_json::json;

use super::{Enough, Outcome, Restart, Roles};
use crate::{builder::JobBuilder, pod::Containers};

pub fn tensorflow(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    let is_dynamic = builder.spec.get("enableDynamicWorker").is_true();
    let needs_all = builder.spec.get("successPolicy").one_of(&["AllWorkers"]).is_some();
    let chiefs: Vec<_> =
        ["chief", "master"].into_iter().filter(|name| roles.get(name).is_some()).collect();
    roles.field.require(chiefs.len() < 2, "cannot have both a Chief and a Master");
    if is_dynamic {
        for role in roles.iter_mut() {
            if role.name == "worker" && role.restart == Restart::Never {
                role.pod.task.policies.clear();
            }
        }
    }
    if roles.replicas() > 1 {
        tf_config(builder, roles, is_dynamic);
    }
    Some(match chiefs.first() {
        Some(chief) => Outcome::all_of(chief),
        None if needs_all => Outcome::all_of("worker"),
        None => Outcome { enough: Enough::First, ..Outcome::all_of("worker") },
    })
}

fn tf_config(builder: &mut JobBuilder, roles: &mut Roles, is_dynamic: bool) {
    let mut addresses = BTreeMap::<_, Vec<_>>::new();
    for role in roles.iter() {
        let all = (0..role.pod.replicas).map(|index| role.address(index, builder));
        addresses.insert(role.name.clone(), all.collect());
    }
    let everyone = json!(addresses).to_string();
    let index = Reference::INDEX;
    let parameter_servers = json!(addresses.remove("ps").unwrap_or_default());
    for role in roles.iter_mut() {
        if builder.spec.charge(0).is_none() {
            break;
        }
        let port = builder.port_name(&role.pod.task_name, role.port.number);
        let port = port.map(|name| Reference::Port(None, name).to_string()).unwrap_or_default();
        let own = format!(r#""{}:{port}""#, Reference::Host(None));
        let (cluster, ending) = match role.name.as_str() {
            _ if !is_dynamic => (everyone.clone(), r#","environment":"cloud""#),
            "worker" => {
                (format!(r#"{{"worker":{{"{index}":{own}}},"ps":{parameter_servers}}}"#), "")
            }
            "ps" => (format!(r#"{{"worker":{{}},"ps":[{own}]}}"#), ""),
            _ => (r#"{"worker":{},"ps":[]}"#.into(), ""),
        };
        let task = format!(r#"{{"type":"{}","index":{index}}}"#, role.name);
        let config = format!(r#"{{"cluster":{cluster},"task":{task}{ending}}}"#);
        role.pod.add_env(Containers::Main, "TF_CONFIG", config);
    }
}

pub fn xgboost(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    let master = roles.require("Master")?;
    let host = master.host(0);
    let port = master.port(0, builder);
    roles.add_env("MASTER_PORT", port);
    roles.add_env("MASTER_ADDR", host);
    roles.add_env("WORLD_SIZE", roles.replicas());
    roles.add_rank("RANK");
    roles.add_env("PYTHONUNBUFFERED", 1);
    if let Some(worker) = roles.get("worker") {
        let hosts: Vec<_> =
            (0..worker.pod.replicas).map(|index| worker.host(index).to_string()).collect();
        let port = worker.port(0, builder);
        roles.add_env("WORKER_PORT", port);
        roles.add_env("WORKER_ADDRS", hosts.join(","));
    }
    Some(Outcome::all_of("master"))
}

pub fn paddle(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    builder.spec.get("elasticPolicy").ignore("is ignored, as it is upstream");
    let has_master = roles.get("master").is_some();
    let first = roles.get("master").or_else(|| roles.require("Worker"))?;
    let task = first.pod.task_name.clone();
    let host = first.host(0);
    let port = first.port(0, builder);
    roles.add_env("PYTHONUNBUFFERED", 1);
    roles.add_env("PADDLE_JOB_ID", &builder.id.base_name);
    roles.add_env("PADDLE_NNODES", roles.replicas());
    for role in roles.iter_mut() {
        let pod = &mut role.pod;
        // Paddle serves as the master only where this variable holds its own address.
        if pod.task_name == task {
            let source = json!({"fieldRef": {"fieldPath": "status.podIP"}});
            pod.add_env_entry(
                Containers::Ordinary,
                &json!({"name": "POD_IP_DUMMY", "valueFrom": source}),
            );
            pod.add_env(Containers::Ordinary, "PADDLE_MASTER", format!("$(POD_IP_DUMMY):{port}"));
        } else {
            pod.add_env(Containers::Ordinary, "PADDLE_MASTER", format!("{host}:{port}"));
        }
        if has_master {
            let name =
                if role.name == "master" { "PADDLE_SERVER_NUM" } else { "PADDLE_TRAINER_NUM" };
            pod.add_env(Containers::Ordinary, name, 1);
        }
    }
    Some(Outcome::all_of(if has_master { "master" } else { "worker" }))
}

pub fn jax(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    let worker = roles.require("Worker")?;
    let host = worker.host(0);
    let port = worker.port(0, builder);
    roles.add_env("PYTHONUNBUFFERED", 1);
    roles.add_env("COORDINATOR_PORT", port);
    roles.add_env("COORDINATOR_ADDRESS", host);
    roles.add_env("NUM_PROCESSES", roles.replicas());
    roles.add_env("PROCESS_ID", Reference::INDEX);
    Some(Outcome::all_of("worker"))
}
