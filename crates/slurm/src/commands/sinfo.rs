//! `sinfo`: lists the partitions, which are Ganger's queues, and the one node that they all have.

use std::env;

use ganger_api::{Node, NodeState, Queue};
use ganger_client::Client;
use ganger_spec::{Bytes, QueueSpec};
use jiff::ZonedDateTime;

use super::{Invocation, filter::is_this_host};
use crate::{
    error::{Error, Result},
    options::getopt::Options,
    print,
    submit::takes_jobs,
    table::{Field, Format},
    values::{Elapsed, Mebibytes, TimeLimit, hosts},
};

pub const OPTIONS: Options = Options(&["all|a clusters|M|cluster= dead|d exact|e federation \
    format|o= Format|O= help hide json=? list-reasons|R local long|l noconvert Node|N nodes|n= \
    noheader|h partition|p= reservation|T responding|r sort|S= states|t= summarize|s usage verbose|v \
    version|V yaml=?"]);

/// A queue that takes jobs, with the machine.
pub struct Partition {
    pub queue: Queue,
    pub node: Node,
}

pub async fn partitions(client: &Client) -> Result<Vec<Partition>> {
    let node =
        client.nodes().await?.pop().ok_or_else(|| Error::failed("the server has no node"))?;
    let queues = client.queues().await?;
    let leaves = queues.iter().filter(|queue| takes_jobs(queue, &queues));
    Ok(leaves.map(|queue| Partition { queue: queue.clone(), node: node.clone() }).collect())
}

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    call.refuse_operands()?;
    call.refuse(&["json", "reservation", "yaml"])?;
    let mut partitions = partitions(&call.client()?).await?;
    let (names, states) = (call.list("partition"), call.list("states"));
    let hosts: Vec<_> = call.values("nodes").filter_map(hosts::expand).flatten().collect();
    partitions.retain(|partition| {
        let (short, long) = partition.state();
        let is_state =
            |state: &String| [short, long, "all"].iter().any(|own| own.eq_ignore_ascii_case(state));
        (names.is_empty() || names.iter().any(|name| name == partition.queue.name.as_str()))
            && (states.is_empty() || states.iter().any(is_state))
            && (hosts.is_empty() || hosts.iter().any(|host| is_this_host(host)))
            && (partition.node.state != NodeState::Ready
                || !(call.has("dead") || call.has("list-reasons")))
    });

    let format = format(call, &partitions)?;
    let mut lines: Vec<_> = partitions
        .iter()
        .map(|partition| {
            let mut line = String::new();
            format.add_line(partition, &mut line);
            line
        })
        .collect();
    if !call.has("Node") {
        lines.dedup();
    }
    if !call.has("noheader") {
        lines.insert(0, format.heading());
        if call.has("long") {
            lines.insert(0, ZonedDateTime::now().strftime("%a %b %d %H:%M:%S %Y\n").to_string());
        }
    }
    print::out(lines.concat())?;
    Ok(0)
}

fn format(call: &Invocation, partitions: &[Partition]) -> Result<Format<Partition>> {
    let widest = partitions.iter().map(|partition| partition.starred_name().len()).max();
    let (name, host) = (widest.unwrap_or(0).max(9), hosts::this_host().len().max(8));
    let letters = match (call.value("format"), call.value("Format")) {
        (Some(letters), _) => letters.into(),
        (None, Some(names)) => return Format::of_names(names, FIELDS),
        _ if call.has("list-reasons") => "%20E %9u %19H %N".into(),
        _ if call.has("summarize") => format!("%{name}P %.5a %.10l %.16F %N"),
        _ if call.has("Node") && call.has("long") => {
            format!("%{host}N  %.6D %.{name}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E")
        }
        _ if call.has("Node") => format!("%{host}N  %.6D %.{name}P %6t"),
        _ if call.has("long") => format!("%{name}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"),
        _ => env::var("SINFO_FORMAT").unwrap_or(format!("%{name}P %.5a %.10l %.6D %.6t %N")),
    };
    Format::of_letters(&letters, FIELDS)
}

impl Partition {
    pub fn is_default(&self) -> bool {
        self.queue.name == QueueSpec::default_name()
    }

    fn starred_name(&self) -> String {
        format!("{}{}", self.queue.name, if self.is_default() { "*" } else { "" })
    }

    pub fn availability(&self) -> &'static str {
        match (self.queue.closed, self.queue.paused) {
            (false, false) => "up",
            (false, true) => "down",
            (true, false) => "drain",
            (true, true) => "inact",
        }
    }

    /// How much of a resource is reserved, and how much there is.
    fn amounts(&self, name: &str) -> (u64, u64) {
        let resource = self.node.resources.iter().find(|resource| resource.name == name);
        resource.map_or((0, 0), |resource| (resource.used.ceil() as u64, resource.total as u64))
    }

    pub fn cpus(&self) -> (u64, u64) {
        self.amounts("cpu")
    }

    pub fn gpus(&self) -> (u64, u64) {
        self.amounts("gpu")
    }

    pub fn memory(&self) -> (Mebibytes, Mebibytes) {
        let (used, total) = self.amounts("memory");
        (Bytes(used).into(), Bytes(total).into())
    }

    pub fn gres(&self) -> String {
        gres(self.gpus().1)
    }

    /// The node's state, by its short name and its long one.
    pub fn state(&self) -> (&'static str, &'static str) {
        match (self.node.state, self.cpus()) {
            (NodeState::Ready, (0, _)) => ("idle", "idle"),
            (NodeState::Ready, (used, total)) if used < total => ("mix", "mixed"),
            (NodeState::Ready, _) => ("alloc", "allocated"),
            (NodeState::Cordoned | NodeState::Draining, (0, _)) => ("drain", "drained"),
            (NodeState::Cordoned | NodeState::Draining, _) => ("drng", "draining"),
            _ => ("down", "down"),
        }
    }

    /// A count as allocated, idle, other and total.
    fn counts(&self, used: u64, total: u64) -> String {
        let free = total.saturating_sub(used);
        let (idle, other) = if self.node.state == NodeState::Ready { (free, 0) } else { (0, free) };
        format!("{used}/{idle}/{other}/{total}")
    }

    fn node_counts(&self) -> String {
        self.counts(self.cpus().0.min(1), 1)
    }
}

fn gres(gpus: u64) -> String {
    if gpus > 0 { format!("gpu:{gpus}") } else { "(null)".into() }
}

fn limit(timeout: Option<ganger_spec::Span>, none: &str) -> String {
    match TimeLimit::of_timeout(timeout) {
        TimeLimit::Of(limit) => Elapsed::brief(limit),
        TimeLimit::Unlimited => none.into(),
    }
}

const FIELDS: &[Field<Partition>] = &[
    Field::new("a Available", "AVAIL", |row| row.availability().into()),
    Field::new("A NodeAI", "NODES(A/I)", |row| row.node_counts()[..3].into()),
    Field::new("b features_act", "ACTIVE_FEATURES", |_| "(null)".into()),
    Field::new("c CPUs", "CPUS", |row| row.cpus().1.to_string()),
    Field::new("C CPUsState", "CPUS(A/I/O/T)", |row| row.counts(row.cpus().0, row.cpus().1)),
    Field::new("d Disk", "TMP_DISK", |_| "0".into()),
    Field::new("D Nodes", "NODES", |_| "1".into()),
    Field::new("e FreeMem", "FREE_MEM", |row| {
        row.memory().1.0.saturating_sub(row.memory().0.0).to_string()
    }),
    Field::new("E Reason", "REASON", |row| {
        if row.node.state == NodeState::Ready {
            "none".into()
        } else {
            ganger_api::word(row.node.state)
        }
    }),
    Field::new("f Features", "AVAIL_FEATURES", |_| "(null)".into()),
    Field::new("F NodeAIOT", "NODES(A/I/O/T)", Partition::node_counts),
    Field::new("g Groups", "GROUPS", |_| "all".into()),
    Field::new("G Gres", "GRES", Partition::gres),
    Field::new("h OverSubscribe", "OVERSUBSCRIBE", |_| "NO".into()),
    Field::new("H TimeStamp", "TIMESTAMP", |_| "Unknown".into()),
    Field::new("l Time", "TIMELIMIT", |row| limit(row.queue.spec.max_timeout, "infinite")),
    Field::new("L DefaultTime", "DEFAULTTIME", |row| limit(row.queue.spec.default_timeout, "n/a")),
    Field::new("m Memory", "MEMORY", |row| row.memory().1.0.to_string()),
    Field::new("n NodeHost", "HOSTNAMES", |_| hosts::this_host()),
    Field::new("N NodeList", "NODELIST", |_| hosts::this_host()),
    Field::new("o NodeAddr", "NODE_ADDR", |_| hosts::this_host()),
    Field::new("P Partition", "PARTITION", Partition::starred_name),
    Field::new("r Root", "ROOT", |_| "no".into()),
    Field::new("R PartitionName", "PARTITION", |row| row.queue.name.to_string()),
    Field::new("s Size", "JOB_SIZE", |_| "1-infinite".into()),
    Field::new("t StateCompact", "STATE", |row| row.state().0.into()),
    Field::new("T StateLong", "STATE", |row| row.state().1.into()),
    Field::new("u User", "USER", |_| "Unknown".into()),
    Field::new("V Cluster", "CLUSTER", |_| crate::job::CLUSTER.into()),
    Field::new("w Weight", "WEIGHT", |_| "1".into()),
    // Ganger counts CPUs, and knows nothing of their sockets.
    Field::new("X Sockets", "SOCKETS", |_| "1".into()),
    Field::new("Y Cores", "CORES", |row| row.cpus().1.to_string()),
    Field::new("Z Threads", "THREADS", |_| "1".into()),
    Field::new("z SocketCoreThread", "S:C:T", |row| format!("1:{}:1", row.cpus().1)),
    Field::new("AllocMem", "ALLOCMEM", |row| row.memory().0.0.to_string()),
    Field::new("GresUsed", "GRES_USED", |row| format!("gpu:{}", row.gpus().0)),
];
