//! `ganger exec` on a pod: between a client's session and the API server's streams.

use futures_util::SinkExt;
use ganger_api::{Data, SessionInput, SessionOutput, Size, session_line};
use ganger_engine::AttemptId;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{
    Api, ResourceExt,
    api::{AttachParams, AttachedProcess, ListParams, TerminalSize},
};
use tokio::{
    io::{
        AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
        BufReader, DuplexStream,
    },
    sync::Mutex,
};

use crate::{api, cluster::Cluster, metadata};

const PIECE: usize = 32 << 10;
const LONGEST_LINE: u64 = 1 << 20;
const COULD_NOT_START: u8 = 126;

/// Opens a session in the first container of the attempt's pod.
pub async fn open(
    cluster: &Cluster,
    installation: &str,
    attempt: AttemptId,
) -> Result<DuplexStream, String> {
    let client = api::client(&cluster.access)?;
    let labels =
        format!("{}={installation},{}={}", metadata::INSTALLATION, metadata::ATTEMPT, attempt.0);
    let found = Api::<Pod>::all(client.clone()).list(&ListParams::default().labels(&labels)).await;
    let pod = found.map_err(|error| error.to_string())?.items.pop().ok_or("its pod is gone")?;
    let (ours, theirs) = tokio::io::duplex(PIECE);
    tokio::spawn(serve(Api::namespaced(client, &pod.namespace().unwrap_or_default()), pod, ours));
    Ok(theirs)
}

async fn serve(pods: Api<Pod>, pod: Pod, stream: DuplexStream) {
    let (reader, writer) = tokio::io::split(stream);
    let mut lines = BufReader::new(reader);
    let client = Mutex::new(writer);
    let Some(SessionInput::Open(opening)) = next_input(&mut lines).await else { return };
    let container = pod.spec.as_ref().and_then(|spec| spec.containers.first());
    let has_terminal = opening.terminal.is_some();
    let options = AttachParams::default().stdin(true).tty(has_terminal).stderr(!has_terminal);
    let options = options.container(container.map_or("", |container| &container.name));
    let outcome = match pods.exec(&pod.name_any(), opening.command, &options).await {
        Ok(mut process) => {
            let status = follow(&mut process, opening.terminal, lines, &client).await;
            process.abort();
            let Some(status) = status else { return };
            exit_code(status)
        }
        Err(error) => Err(error.to_string()),
    };
    if let Err(cause) = &outcome {
        send(&client, SessionOutput::Stderr(Data(format!("ganger: {cause}\n").into()))).await;
    }
    send(&client, SessionOutput::Exit(outcome.unwrap_or(COULD_NOT_START))).await;
}

/// Copies between the client and the process until the process ends. `None` if either has gone.
async fn follow(
    process: &mut AttachedProcess,
    size: Option<Size>,
    mut lines: impl AsyncBufRead + Unpin,
    client: &Mutex<impl AsyncWrite + Unpin>,
) -> Option<Status> {
    let mut stdin = process.stdin();
    let mut sizes = process.terminal_size();
    let status = process.take_status()?;
    let forward_input = async {
        let mut input = size.map(SessionInput::Resize);
        loop {
            match (input, &mut stdin, &mut sizes) {
                (Some(SessionInput::Stdin(Data(bytes))), Some(stdin), _) => {
                    let _ = stdin.write_all(&bytes).await;
                }
                (Some(SessionInput::Resize(Size { columns, rows })), _, Some(sizes)) => {
                    let _ = sizes.send(TerminalSize { width: columns, height: rows }).await;
                }
                (Some(SessionInput::Eof {}), Some(stdin), _) => {
                    let _ = stdin.shutdown().await;
                }
                _ => {}
            }
            input = Some(next_input(&mut lines).await?);
        }
    };
    let stdout = relay(process.stdout(), SessionOutput::Stdout, client);
    let stderr = relay(process.stderr(), SessionOutput::Stderr, client);
    tokio::select! {
        gone = forward_input => gone,
        (status, (), ()) = async { tokio::join!(status, stdout, stderr) } => status,
    }
}

async fn relay(
    source: Option<impl AsyncRead + Unpin>,
    wrap: fn(Data) -> SessionOutput,
    client: &Mutex<impl AsyncWrite + Unpin>,
) {
    let Some(mut source) = source else { return };
    let mut piece = vec![0; PIECE];
    while let Ok(length @ 1..) = source.read(&mut piece).await {
        send(client, wrap(Data(piece[..length].into()))).await;
    }
}

async fn send(client: &Mutex<impl AsyncWrite + Unpin>, output: SessionOutput) {
    let _ = client.lock().await.write_all(&session_line(&output)).await;
}

async fn next_input(lines: impl AsyncBufRead + Unpin) -> Option<SessionInput> {
    let mut line = Vec::new();
    lines.take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
    serde_json::from_slice(&line).ok()
}

fn exit_code(status: Status) -> Result<u8, String> {
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let exit = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    match exit.and_then(|cause| cause.message?.parse().ok()) {
        Some(code) => Ok(code),
        None if status.status.as_deref() == Some("Success") => Ok(0),
        None => Err(status.message.unwrap_or_default()),
    }
}
