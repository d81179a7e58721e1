//! `ganger token`.

use ganger_api::{AccessRole, NewToken, Rights, Token};
use ganger_client::Client;
use ganger_spec::Name;

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table, out},
    view::words,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print its secret, which cannot be shown again
    Create(CreateArgs),
    /// List tokens
    Ls,
    /// Revoke a token at once; its jobs go on
    Revoke { name: Name },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Sees jobs, events, queues and nodes, but no output
    Viewer,
    /// Also runs jobs, and reads and acts on its own
    Submitter,
    /// Does everything
    Admin,
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// It owns the jobs that are submitted with the token
    name: Name,
    #[arg(long, value_enum)]
    role: Role,
    /// On a shared server, the Unix account that it acts as [default: NAME]
    #[arg(long, value_name = "USER")]
    account: Option<String>,
    /// A queue that a submitter may use; repeatable [default: default]
    #[arg(long, value_name = "NAME")]
    queue: Vec<Name>,
    /// A Kubernetes namespace that it may use; repeatable [default: the server's own]
    #[arg(long, value_name = "NAME")]
    namespace: Vec<String>,
    /// A service account that its pods may have, besides `default`; repeatable
    #[arg(long, value_name = "NAME")]
    service_account: Vec<String>,
    /// Let it run privileged pods
    #[arg(long)]
    allow_privileged: bool,
    /// Let its pods mount paths of their node
    #[arg(long)]
    allow_host_paths: bool,
}

impl From<CreateArgs> for NewToken {
    fn from(args: CreateArgs) -> Self {
        let rights = Rights {
            role: match args.role {
                Role::Viewer => AccessRole::Viewer,
                Role::Submitter => AccessRole::Submitter,
                Role::Admin => AccessRole::Admin,
            },
            queues: args.queue,
            namespaces: args.namespace,
            service_accounts: args.service_account,
            allow_privileged: args.allow_privileged,
            allow_host_paths: args.allow_host_paths,
        };
        Self { name: args.name, rights, account: args.account }
    }
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        match self {
            Self::Create(args) => {
                let issued = client.create_token(&args.into()).await?;
                out::note("ganger: keep this secret; the server keeps only its hash");
                format.print(&issued, |issued| issued.secret.clone())
            }
            Self::Ls => format.print(&client.tokens().await?, |all| table(all).to_string()),
            Self::Revoke { name } => {
                let revoked = client.revoke_token(&name).await?;
                format.print(&revoked, |_| format!("revoked token {name}"))
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

fn table(tokens: &[Token]) -> Table {
    let mut table = Table::default();
    table.row(["NAME", "ROLE", "QUEUES", "NAMESPACES", "ACCOUNTS", "ALLOWED", "CREATED", "BY"]);
    for Token { name, rights, account, created_at, created_by } in tokens {
        let allowed =
            [(rights.allow_privileged, "privileged"), (rights.allow_host_paths, "host-paths")];
        table.row([
            account.as_ref().map_or(name.to_string(), |account| format!("{name} (as {account})")),
            words::word(rights.role),
            list(&rights.queues),
            list(&rights.namespaces),
            list(&rights.service_accounts),
            list(allowed.into_iter().filter_map(|(is_allowed, what)| is_allowed.then_some(what))),
            words::age(*created_at),
            created_by.to_string(),
        ]);
    }
    table
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    words::or_dash((!items.is_empty()).then(|| items.join(",")))
}
