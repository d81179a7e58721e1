//! Running a script in one of a pod's containers, through the API server.

use std::{io, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::AttachParams, client::UpgradeConnectionError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::{build::cargo::command, world::World};

pub const PIECE: usize = 256 << 10;
/// How long a script may go without taking or giving anything.
const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_COMPLAINT: u64 = 500;

pub enum Mishap {
    Passing(String),
    Final(String),
}

/// Of our own disk, or of what is asked.
impl From<io::Error> for Mishap {
    fn from(error: io::Error) -> Self {
        Self::Final(error.to_string())
    }
}

fn passing(cause: impl ToString) -> Mishap {
    Mishap::Passing(cause.to_string())
}

async fn patiently<T>(step: impl Future<Output = T>) -> Result<T, Mishap> {
    timeout(PATIENCE, step).await.map_err(|_| passing("the pod has stopped answering"))
}

pub struct Exec<'a> {
    pub world: &'a World,
    pub pod: &'a Pod,
    pub container: &'a str,
}

impl Exec<'_> {
    /// `input` gives pieces until an empty one. The script must know how much to expect.
    pub async fn run(
        &self,
        script: &str,
        arguments: &[&str],
        mut input: impl AsyncFnMut() -> Result<Vec<u8>, Mishap>,
        mut output: impl AsyncFnMut(&[u8]) -> Result<(), Mishap>,
    ) -> Result<(), Mishap> {
        if !(self.world.setup.may_act)() {
            return Err(passing("this controller no longer leads"));
        }
        let namespace = self.pod.namespace().unwrap_or_default();
        let pods = kube::Api::<Pod>::namespaced(self.world.api.client.clone(), &namespace);
        let options = AttachParams::default().container(self.container).stdin(true);
        let options = options.max_stdin_buf_size(PIECE).max_stdout_buf_size(PIECE);
        let name = self.pod.name_any();
        let process = patiently(pods.exec(&name, command(script, arguments), &options)).await?;
        let mut process = process.map_err(|error| match error {
            kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status))
                if status == http::StatusCode::FORBIDDEN =>
            {
                Mishap::Final(format!("Ganger may not use pods/exec in {namespace}"))
            }
            error => passing(error),
        })?;
        let streams = (process.stdin(), process.stdout(), process.stderr(), process.take_status());
        let (Some(mut stdin), Some(mut stdout), Some(mut stderr), Some(status)) = streams else {
            return Err(passing("the script has no streams"));
        };
        let (progress, mut complaint) = (tokio::sync::Notify::new(), Vec::new());
        let feed = async {
            // If it stops reading, its status says why.
            while let piece @ [_, ..] = &input().await?[..]
                && stdin.write_all(piece).await.is_ok()
            {
                progress.notify_one();
            }
            Ok::<_, Mishap>(())
        };
        let drain = async {
            let mut piece = vec![0; PIECE];
            while let length @ 1.. = stdout.read(&mut piece).await.map_err(passing)? {
                output(&piece[..length]).await?;
                progress.notify_one();
            }
            Ok(())
        };
        let listen = async {
            let _ = (&mut stderr).take(LONGEST_COMPLAINT).read_to_end(&mut complaint).await;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.map_err(passing)
        };
        let stall = async {
            loop {
                if let Err(mishap) = patiently(progress.notified()).await {
                    return mishap;
                }
            }
        };
        let status = tokio::select! {
            done = async { tokio::try_join!(feed, drain, listen, async { Ok(status.await) }) } => done?.3,
            mishap = stall => return Err(mishap),
        };
        let status = status.ok_or_else(|| passing("the connection to the pod broke"))?;
        let complaint = String::from_utf8_lossy(&complaint).trim().to_owned();
        match (status.status.as_deref(), status.reason.as_deref()) {
            (Some("Success"), _) => Ok(()),
            // One that was killed says nothing.
            (_, Some("NonZeroExitCode")) if !complaint.is_empty() => Err(Mishap::Final(complaint)),
            _ => Err(passing(status.message.unwrap_or_default())),
        }
    }
}
