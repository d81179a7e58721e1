//! `ganger apply`.

use std::path::PathBuf;

use ganger_api::{Applied, AppliedKind};
use ganger_client::Client;
use ganger_jobfile::{Purpose, ReadOptions};

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::{Format, out},
    submission::{files, request},
    systemd::reboot_advice,
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of services, schedules, templates, queues or their manifests; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    manifests: files::ManifestOptions,
    /// Wait until every deploy has ended, and exit with 1 unless all succeeded
    #[arg(long, short)]
    wait: bool,
    /// Ignore images, and run the commands as plain processes on this machine
    #[arg(long)]
    on_host: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let options =
            ReadOptions { on_host: self.on_host, ..self.manifests.read_options(Purpose::Apply) };
        let mut apply =
            files::read(client, options, &self.files).await?.with_schedules_applied().apply;
        for job in request::jobs_in(&mut apply) {
            job.on_host |= self.on_host;
        }
        if !apply.services.is_empty() || !apply.templates.is_empty() {
            request::prepare_server(client);
        }
        let all = request::apply(client, apply).await?;
        for applied in &all {
            out::even_if_unread(format.print(applied, describe))?;
        }
        if all
            .iter()
            .any(|applied| matches!(applied.kind, AppliedKind::Service | AppliedKind::Schedule))
        {
            advise_on_reboots(client).await;
        }
        let mut exit = Exit::SUCCESS;
        if self.wait {
            for (id, operation) in
                all.iter().filter_map(|applied| applied.id.zip(applied.operation))
            {
                exit = exit
                    .max(follow::parent::wait_for_operation(client, id, operation, format).await?);
            }
        }
        Ok(exit)
    }
}

fn describe(Applied { kind, name, outcome, .. }: &Applied) -> String {
    format!("{} {name} {}", words::word(kind), words::word(outcome))
}

/// Services and schedules need a server all the time, and one that starts on demand is not that.
async fn advise_on_reboots(client: &Client) {
    let server = client.server().await.ok().flatten();
    if let Some(advice) = reboot_advice(client, server.as_ref()) {
        out::note(format_args!("ganger: for this to go on after a reboot, {advice}"));
    }
}
