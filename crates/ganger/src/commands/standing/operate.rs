//! `bounce`, `scale`, `rollback`, `promote` and `revisions`.

use ganger_api::{Bounce, Parent, Rollback, Scale, Service};
use ganger_spec::{JobRef, Span};

use crate::{
    client::Client,
    commands::request::key,
    error::{Error, Exit, Result},
    view::{Format, Table, standing::title, words},
};

#[derive(clap::Args)]
pub struct ServiceArg {
    /// A name or an id
    service: JobRef,
}

#[derive(clap::Args)]
pub struct OperationArgs {
    #[command(flatten)]
    service: ServiceArg,
    /// Wait until it has ended, and exit with 1 unless it succeeded
    #[arg(long, short)]
    wait: bool,
}

impl ServiceArg {
    async fn find(&self, client: &Client) -> Result<Parent> {
        client.standing(&self.service).await
    }
}

pub async fn report(
    client: &Client,
    standing: &Parent,
    waits: bool,
    format: Format,
) -> Result<Exit> {
    if waits { super::wait(client, standing, format).await } else { super::print(standing, format) }
}

#[derive(clap::Args)]
pub struct BounceArgs {
    #[command(flatten)]
    operation: OperationArgs,
    /// Replace a step at a time, and not all at once
    #[arg(long)]
    incremental: bool,
    /// Replace only this instance
    #[arg(long, value_name = "INDEX", conflicts_with = "incremental")]
    index: Option<u32>,
    /// Give up after this long [default: 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

pub async fn bounce(client: &Client, args: BounceArgs, format: Format) -> Result<Exit> {
    let BounceArgs { operation, incremental, index, timeout } = args;
    let id = operation.service.find(client).await?.job.id;
    let begun = client
        .order(id, "/bounce", &Bounce { index, incremental, timeout, key: Some(key()?) })
        .await?;
    report(client, &begun, operation.wait, format).await
}

#[derive(clap::Args)]
pub struct ScaleArgs {
    #[command(flatten)]
    service: ServiceArg,
    /// The number of instances
    replicas: u32,
    /// Undo it after this long
    #[arg(long = "for", value_name = "DURATION")]
    span: Option<Span>,
}

pub async fn scale(client: &Client, args: ScaleArgs, format: Format) -> Result<Exit> {
    let id = args.service.find(client).await?.job.id;
    super::print(
        &client.order(id, "/scale", &Scale { replicas: args.replicas, span: args.span }).await?,
        format,
    )
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    operation: OperationArgs,
    /// The revision to deploy again [default: the last that ran before]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
}

pub async fn rollback(client: &Client, args: RollbackArgs, format: Format) -> Result<Exit> {
    let id = args.operation.service.find(client).await?.job.id;
    let begun = client.order(id, "/rollback", &Rollback { to: args.to, key: Some(key()?) }).await?;
    report(client, &begun, args.operation.wait, format).await
}

pub async fn promote(client: &Client, args: OperationArgs, format: Format) -> Result<Exit> {
    let id = args.service.find(client).await?.job.id;
    report(client, &client.order_once(id, "/promote").await?, args.wait, format).await
}

pub async fn revisions(client: &Client, args: ServiceArg, format: Format) -> Result<Exit> {
    let Parent { job, revision: active, service, .. } = args.find(client).await?;
    let Service { revisions, .. } =
        service.ok_or_else(|| Error::input(format!("{} is not a service", title(&job))))?;
    let mut table = Table::default();
    table.row(["REVISION", "DEPLOY", "CREATED", "BY", "NOTE"]);
    for it in &revisions {
        let notes = [
            (it.number == active).then(|| "active".into()),
            it.copy_of.map(|of| format!("a copy of {of}")),
        ];
        let (outcome, notes) = (
            it.outcome.map_or("under way".into(), words::word),
            Vec::from_iter(notes.into_iter().flatten()),
        );
        table.row([
            it.number.to_string(),
            outcome,
            words::age(it.created_at),
            words::or_dash(it.by.as_ref()),
            notes.join(", "),
        ]);
    }
    format.print(&revisions, |_| table.to_string()).map(|()| Exit::SUCCESS)
}
