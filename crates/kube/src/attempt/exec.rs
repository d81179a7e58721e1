//! Running a script in one of a pod's containers, through the API server.

use std::{io, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::AttachParams, client::UpgradeConnectionError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::{build::transfer::command, context::Context};

pub const PIECE: usize = 256 << 10;
/// How long a script may go without taking or giving anything.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_STDERR_BYTES: u64 = 500;

/// Why a script did not succeed, and whether running it again could help.
pub enum ExecError {
    Transient(String),
    Permanent(String),
}

/// An error of the controller's own disk, or in what the job asks for, is not retried.
impl From<io::Error> for ExecError {
    fn from(error: io::Error) -> Self {
        Self::Permanent(error.to_string())
    }
}

fn transient(cause: impl ToString) -> ExecError {
    ExecError::Transient(cause.to_string())
}

async fn within_idle_timeout<T>(work: impl Future<Output = T>) -> Result<T, ExecError> {
    timeout(IDLE_TIMEOUT, work).await.map_err(|_| transient("the pod has stopped answering"))
}

/// A running container in which scripts can be run.
pub struct Exec<'a> {
    pub cx: &'a Context,
    pub pod: &'a Pod,
    pub container: &'a str,
}

impl Exec<'_> {
    /// Runs the script to its end. `input` gives pieces until an empty one, and the script must
    /// know how much to expect.
    pub async fn run(
        &self,
        script: &str,
        arguments: &[&str],
        mut input: impl AsyncFnMut() -> Result<Vec<u8>, ExecError>,
        mut output: impl AsyncFnMut(&[u8]) -> Result<(), ExecError>,
    ) -> Result<(), ExecError> {
        if !(self.cx.setup.may_act)() {
            return Err(transient("this controller no longer leads"));
        }
        let namespace = self.pod.namespace().unwrap_or_default();
        let pods = kube::Api::<Pod>::namespaced(self.cx.api.client.clone(), &namespace);
        let options = AttachParams::default().container(self.container).stdin(true);
        let options = options.max_stdin_buf_size(PIECE).max_stdout_buf_size(PIECE);
        let name = self.pod.name_any();
        let process =
            within_idle_timeout(pods.exec(&name, command(script, arguments), &options)).await?;
        let mut process = process.map_err(|error| match error {
            kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status))
                if status == http::StatusCode::FORBIDDEN =>
            {
                ExecError::Permanent(format!("Ganger may not use pods/exec in {namespace}"))
            }
            error => transient(error),
        })?;
        let streams = (process.stdin(), process.stdout(), process.stderr(), process.take_status());
        let (Some(mut stdin), Some(mut stdout), Some(mut stderr), Some(status)) = streams else {
            return Err(transient("the script has no streams"));
        };
        let progress = tokio::sync::Notify::new();
        let mut error_text = Vec::new();
        let write_stdin = async {
            // If the script stops reading, its status says why.
            while let piece @ [_, ..] = &input().await?[..]
                && stdin.write_all(piece).await.is_ok()
            {
                progress.notify_one();
            }
            Ok::<_, ExecError>(())
        };
        let read_stdout = async {
            let mut piece = vec![0; PIECE];
            while let length @ 1.. = stdout.read(&mut piece).await.map_err(transient)? {
                output(&piece[..length]).await?;
                progress.notify_one();
            }
            Ok(())
        };
        let read_stderr = async {
            let _ = (&mut stderr).take(MAX_STDERR_BYTES).read_to_end(&mut error_text).await;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.map_err(transient)
        };
        let stall = async {
            loop {
                if let Err(error) = within_idle_timeout(progress.notified()).await {
                    return error;
                }
            }
        };
        let finished = async {
            let status = async { Ok(status.await) };
            let (.., status) = tokio::try_join!(write_stdin, read_stdout, read_stderr, status)?;
            Ok::<_, ExecError>(status)
        };
        let status = tokio::select! {
            status = finished => status?,
            error = stall => return Err(error),
        };
        let status = status.ok_or_else(|| transient("the connection to the pod broke"))?;
        let error_text = String::from_utf8_lossy(&error_text).trim().to_owned();
        match (status.status.as_deref(), status.reason.as_deref()) {
            (Some("Success"), _) => Ok(()),
            // A script that was killed says nothing.
            (_, Some("NonZeroExitCode")) if !error_text.is_empty() => {
                Err(ExecError::Permanent(error_text))
            }
            _ => Err(transient(status.message.unwrap_or_default())),
        }
    }
}
