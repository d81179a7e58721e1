//! PyTorchJob's variables, with and without `elasticPolicy`.

use ganger_spec::Reference;

use super::{Enough, Outcome, Roles};
use crate::{builder::JobBuilder, read::Field};

pub fn configure(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    let policy = builder.spec.get("elasticPolicy");
    let per_node =
        processes_per_node(&builder.spec.get("nprocPerNode"), &policy.get("nProcPerNode"));
    let has_master = roles.get("master").is_some();
    roles.add_env("PYTHONUNBUFFERED", 1);
    if let Some(master) = roles.get("master") {
        let host = master.host(0);
        let port = master.port(0, builder);
        for prefix in ["", "PET_"] {
            roles.add_env(&format!("{prefix}MASTER_PORT"), &port);
            roles.add_env(&format!("{prefix}MASTER_ADDR"), &host);
        }
        let each = per_node.parse::<u32>().unwrap_or(1);
        roles.add_env("WORLD_SIZE", u64::from(roles.replicas()) * u64::from(each));
        roles.add_rank("RANK");
        roles.add_rank("PET_NODE_RANK");
    }
    roles.add_env("PET_NPROC_PER_NODE", per_node);
    let mut outcome = Outcome::all_of(if has_master { "master" } else { "worker" });
    if policy.is_present() {
        outcome.least_workers = Some(elastic(&policy, builder, roles)?);
        outcome.enough = if has_master { Enough::All } else { Enough::Any };
    } else {
        roles.add_env("PET_NNODES", roles.replicas());
    }
    Some(outcome)
}

fn processes_per_node(field: &Field, deprecated: &Field) -> String {
    let is_valid =
        |text: &str| matches!(text, "auto" | "cpu" | "gpu") || text.parse::<u32>().is_ok();
    field.require(field.text().is_none_or(is_valid), "must be a number, `auto`, `cpu` or `gpu`");
    let count = deprecated.count_from(1).map(|count| count.to_string());
    deprecated.require(
        count.is_none() || field.text().is_none(),
        "cannot be given beside `nprocPerNode`",
    );
    count.unwrap_or_else(|| field.text().unwrap_or("auto").into())
}

/// Returns `minReplicas`.
fn elastic(policy: &Field, builder: &mut JobBuilder, roles: &mut Roles) -> Option<u32> {
    let worker = roles.require("Worker")?;
    let stated_least = policy.get("minReplicas").count_from(1);
    let stated_most = policy.get("maxReplicas").count_from(1);
    let least = stated_least.or(stated_most).unwrap_or(worker.pod.replicas);
    let most = stated_most.or(stated_least).unwrap_or(worker.pod.replicas);
    policy.get("minReplicas").require(least <= most, "is more than `maxReplicas`");
    let advice = if builder.is_resizable {
        "is ignored: create the HorizontalPodAutoscaler yourself"
    } else {
        "is ignored: the number of workers does not change"
    };
    policy.get("metrics").ignore(advice);

    let endpoint = match (policy.get("rdzvHost").text(), policy.get("rdzvPort").port()) {
        (Some(host), port) => {
            format!("{}:{}", Reference::escape(host), port.unwrap_or(worker.port.number))
        }
        // No reference can lead to a replica that does not exist.
        (None, port) if worker.pod.replicas == 0 => {
            format!("{}-worker-0:{}", builder.id.base_name, port.unwrap_or(worker.port.number))
        }
        (None, Some(port)) => builder.address(&worker.pod.task_name, 0, "rendezvous", port),
        (None, None) => worker.address(0, builder),
    };
    roles.add_env("PET_NNODES", format!("{least}:{most}"));
    roles.add_env("PET_RDZV_ENDPOINT", endpoint);
    let backend = policy.get("rdzvBackend").one_of(&["c10d", "etcd", "etcd-v2"]);
    roles.add_env("PET_RDZV_BACKEND", backend.unwrap_or("c10d"));
    if let Some(id) = policy.get("rdzvId").text() {
        roles.add_env("PET_RDZV_ID", Reference::escape(id));
    }
    if let Some(count) = policy.get("maxRestarts").count() {
        roles.add_env("PET_MAX_RESTARTS", count);
    }
    let setting =
        |item: &Field| ["key", "value"].map(|key| item.get(key).string().unwrap_or("")).join("=");
    let settings: Vec<_> = policy.get("rdzvConf").items().iter().map(setting).collect();
    if !settings.is_empty() {
        roles.add_env("PET_RDZV_CONF", Reference::escape(&settings.join(",")));
    }
    if policy.get("standalone").is_true() {
        // Upstream leaves it empty, and torchrun then fails to read it as a number.
        roles.add_env("PET_STANDALONE", 1);
    }
    Some(least)
}
