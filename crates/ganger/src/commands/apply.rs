//! `ganger apply`.

use std::path::PathBuf;

use ganger_api::{Applied, AppliedKind};
use ganger_jobfile::{Purpose, Setting};

use super::{enable, file, request, standing};
use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, out, words::word},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of services, schedules, templates, queues or their manifests; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    manifests: file::ManifestOptions,
    /// Wait until every deploy has ended, and exit with 1 unless all succeeded
    #[arg(long, short)]
    wait: bool,
    /// Ignore images, and run the commands as plain processes on this machine
    #[arg(long)]
    on_host: bool,
}

pub async fn apply(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let setting = Setting { on_host: args.on_host, ..args.manifests.setting(Purpose::Apply) };
    let sorted = file::read(client, setting, &args.files).await?;
    let mut lasting = sorted.with_schedules_stored().lasting;
    let of_services = lasting.services.iter_mut().map(|it| &mut it.job);
    of_services
        .chain(lasting.templates.iter_mut().map(|it| &mut it.job))
        .for_each(|job| job.on_host |= args.on_host);
    if !lasting.services.is_empty() || !lasting.templates.is_empty() {
        request::prepare_server(client);
    }
    let all = request::apply(client, lasting).await?;
    for applied in &all {
        let line = |Applied { kind, name, outcome, .. }: &_| {
            format!("{} {name} {}", word(kind), word(outcome))
        };
        out::even_if_unread(format.print(applied, line))?;
    }
    let needs_server =
        |applied: &Applied| matches!(applied.kind, AppliedKind::Service | AppliedKind::Schedule);
    if all.iter().any(needs_server)
        && let Some(advice) =
            enable::reboot_advice(client, client.server().await.ok().flatten().as_ref())
    {
        out::note(format_args!("ganger: for this to go on after a reboot, {advice}"));
    }
    let mut exit = Exit::SUCCESS;
    for (id, operation) in all.iter().filter_map(|it| it.id.zip(it.operation)).filter(|_| args.wait)
    {
        exit = exit.max(standing::wait_for(client, id, operation, format).await?);
    }
    Ok(exit)
}
