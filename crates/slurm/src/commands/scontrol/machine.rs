//! `scontrol show config`, `show node` and `show partition`.

use ganger_client::Client;

use crate::{
    commands::{
        filter::is_this_host,
        sinfo::{Partition, partitions},
        squeue::MIN_JOB_AGE,
    },
    error::{Error, Result},
    job::CLUSTER,
    names::VERSION,
    print,
    values::{Elapsed, MOST_ELEMENTS, Mebibytes, TimeLimit, format_date, hosts},
};

/// The settings that clients look for.
pub fn config() -> String {
    let settings = [
        ("ClusterName", CLUSTER.to_owned()),
        ("KillWait", "30 sec".into()),
        ("MaxArraySize", MOST_ELEMENTS.to_string()),
        ("MinJobAge", format!("{} sec", MIN_JOB_AGE.as_secs())),
        ("MpiDefault", "none".into()),
        ("SLURM_VERSION", VERSION.into()),
    ];
    let lines: String =
        settings.iter().map(|(name, value)| format!("{name:23} = {value}\n")).collect();
    format!("Configuration data as of {}\n{lines}", format_date(jiff::Timestamp::now()))
}

pub async fn describe_node(client: &Client, name: Option<&str>) -> Result<Vec<Vec<String>>> {
    let partitions = partitions(client).await?;
    let Some(any) = partitions.first().filter(|_| name.is_none_or(is_this_host)) else {
        return Err(not_found("Node", name));
    };
    let host = hosts::this_host();
    let ((used_cpus, cpus), (used_memory, memory), (used_gpus, gpus)) =
        (any.cpus(), any.memory(), any.gpus());
    let names: Vec<_> = partitions.iter().map(|partition| partition.queue.name.as_str()).collect();
    Ok(vec![vec![
        format!("NodeName={host} Arch={}", std::env::consts::ARCH),
        format!("CPUAlloc={used_cpus} CPUTot={cpus}"),
        format!("Gres={}", any.gres()),
        format!("NodeAddr={host} NodeHostName={host}"),
        format!("RealMemory={} AllocMem={}", memory.0, used_memory.0),
        format!("State={}", any.state().1.to_ascii_uppercase()),
        format!("Partitions={}", names.join(",")),
        format!("CfgTRES={}", tres(cpus, memory, gpus)),
        format!("AllocTRES={}", tres(used_cpus, used_memory, used_gpus)),
    ]])
}

pub async fn describe_partitions(client: &Client, name: Option<&str>) -> Result<Vec<Vec<String>>> {
    let mut partitions = partitions(client).await?;
    partitions.retain(|partition| name.is_none_or(|name| name == partition.queue.name.as_str()));
    if partitions.is_empty() {
        return Err(not_found("Partition", name));
    }
    Ok(partitions.iter().map(lines).collect())
}

/// Slurm says this on standard output, and fails with nothing more.
fn not_found(kind: &str, name: Option<&str>) -> Error {
    let said = print::out(format_args!("{kind} {} not found\n", name.unwrap_or_default()));
    said.err().unwrap_or(Error::plain(""))
}

fn lines(partition: &Partition) -> Vec<String> {
    let spec = &partition.queue.spec;
    let limit = |timeout| TimeLimit::of_timeout(timeout).format(Elapsed::padded);
    let (cpus, memory, gpus) = (partition.cpus().1, partition.memory().1, partition.gpus().1);
    let default_memory = spec.default_memory.map(|bytes| Mebibytes::from(bytes).0.to_string());
    vec![
        format!("PartitionName={}", spec.name),
        format!("Default={}", if partition.is_default() { "YES" } else { "NO" }),
        format!(
            "DefaultTime={}",
            spec.default_timeout.map_or("NONE".into(), |timeout| limit(Some(timeout)))
        ),
        format!("MaxNodes=UNLIMITED MaxTime={} MaxCPUsPerNode=UNLIMITED", limit(spec.max_timeout)),
        format!("Nodes={}", hosts::this_host()),
        format!(
            "State={} TotalCPUs={cpus} TotalNodes=1",
            partition.availability().to_ascii_uppercase()
        ),
        format!(
            "DefMemPerNode={} MaxMemPerNode=UNLIMITED",
            default_memory.as_deref().unwrap_or("UNLIMITED")
        ),
        format!("TRES=cpu={cpus},mem={memory},node=1,billing={cpus}{}", gpu_tres(gpus)),
    ]
}

fn tres(cpus: u64, memory: Mebibytes, gpus: u64) -> String {
    format!("cpu={cpus},mem={memory}{}", gpu_tres(gpus))
}

fn gpu_tres(gpus: u64) -> String {
    if gpus > 0 { format!(",gres/gpu={gpus}") } else { String::new() }
}
