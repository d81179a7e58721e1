//! `ganger retry`.

use ganger_client::Client;

use crate::{
    args::{Target, only_for_jobs},
    commands::ClientCommand,
    error::{Error, Exit, Result},
    follow,
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
    /// Wait for the new run, and exit as `wait` does
    #[arg(long, short)]
    wait: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if let Some(service) = self.target.service(client).await? {
            if self.wait {
                return Err(only_for_jobs("--wait"));
            }
            return follow::parent::print_state(
                &client.clear_crash_loop(service.job.id).await?,
                format,
            );
        }
        let Target { job, part } = self.target;
        let job = match client.retry(&job, &part).await {
            Err(error @ ganger_client::Error::Disconnected(_)) => {
                let advice = format!("`ganger status {job}` shows whether a new run was opened");
                return Err(Error::failed(format!("{error}; {advice}")));
            }
            outcome => outcome?,
        };
        if self.wait {
            return follow::job::wait_and_report(client, &job, format).await;
        }
        let line = format!("{} is in run {}", view::job::title(&job), job.run);
        out::even_if_unread(format.print(&job, |_| line))?;
        Ok(Exit::SUCCESS)
    }
}
