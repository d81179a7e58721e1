//! `ganger node`.

use ganger_api::{Drain, Node, NodeState, Resource};
use ganger_client::Client;
use ganger_spec::{Name, Span};

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table, out},
    view::words,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List nodes, with their state and what is reserved on them
    Ls,
    /// Start nothing more on a node; what runs goes on
    Cordon(NodeArg),
    /// Cordon a node, then stop and requeue what does not end in time
    Drain {
        #[command(flatten)]
        node: NodeArg,
        /// How long tasks may go on before they are stopped [default: 10m]
        #[arg(long, value_name = "DURATION")]
        within: Option<Span>,
        /// Return only when the node is empty
        #[arg(long, short)]
        wait: bool,
    },
    /// End a node's cordon, drain or quarantine
    Uncordon(NodeArg),
}

#[derive(clap::Args)]
pub struct NodeArg {
    /// A node's name; this machine is `local`
    node: Name,
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let print = |node: &Node| out::even_if_unread(format.print(node, headline));
        match self {
            Self::Ls => format.print(&client.nodes().await?, |all| table(all).to_string())?,
            Self::Cordon(NodeArg { node }) => print(&client.cordon(&node).await?)?,
            Self::Uncordon(NodeArg { node }) => print(&client.uncordon(&node).await?)?,
            Self::Drain { node: NodeArg { node: name }, within, wait } => {
                let mut node = client.drain(&name, &Drain { within }).await?;
                if wait {
                    node = client.wait_for_drain(&name).await?;
                }
                print(&node)?;
                // Whoever waits is about to take the machine down.
                if wait && (node.state == NodeState::Ready || node.attempts > 0) {
                    out::note("ganger: the drain did not finish");
                    return Ok(Exit::JOB_FAILED);
                }
            }
        }
        Ok(Exit::SUCCESS)
    }
}

fn headline(node: &Node) -> String {
    let what = format!("node {} is {}", node.name, words::word(node.state));
    match node.attempts {
        0 => what,
        attempts => format!("{what}, with {}", words::counted(attempts, "attempt")),
    }
}

fn table(nodes: &[Node]) -> Table {
    let mut table = Table::default();
    table.row(["NAME", "STATE", "ATTEMPTS", "RESERVED", "BUSY GPUS", "LABELS"]);
    for node in nodes {
        let reserved = node.resources.iter().map(|Resource { name, total, used }| {
            (name, format!("{}/{}", words::amount(name, *used), words::amount(name, *total)))
        });
        table.row([
            node.name.to_string(),
            words::word(node.state),
            node.attempts.to_string(),
            words::or_dash(words::pairs(reserved)),
            words::or_dash((!node.busy_gpus.is_empty()).then(|| node.busy_gpus.join(","))),
            words::or_dash(words::pairs(&node.labels)),
        ]);
    }
    table
}
