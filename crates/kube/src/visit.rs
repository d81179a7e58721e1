//! `ganger exec` on a pod: between a client's session and the API server's streams.

use futures_util::SinkExt;
use ganger_api::{Data, SessionInput, SessionOutput, Size, session_line};
use ganger_engine::AttemptId;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{
    Api, Client, ResourceExt,
    api::{AttachParams, AttachedProcess, ListParams, TerminalSize},
};
use tokio::{
    io::{
        AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
        BufReader, DuplexStream,
    },
    sync::Mutex,
};

use crate::{Cluster, marks};

const PIECE: usize = 32 << 10;
const LONGEST_LINE: u64 = 1 << 20;
const COULD_NOT_START: u8 = 126;

/// A stream that speaks for the first container of the attempt's pod.
pub async fn visit(
    cluster: &Cluster,
    installation: &str,
    attempt: AttemptId,
) -> Result<DuplexStream, String> {
    let client = Client::try_from(cluster.config.clone()).map_err(|error| error.to_string())?;
    let labels = format!("{}={installation},{}={}", marks::INSTALLATION, marks::ATTEMPT, attempt.0);
    let found = Api::<Pod>::all(client.clone()).list(&ListParams::default().labels(&labels)).await;
    let pod = found.map_err(|error| error.to_string())?.items.pop().ok_or("its pod is gone")?;
    let (ours, theirs) = tokio::io::duplex(PIECE);
    tokio::spawn(serve(Api::namespaced(client, &pod.namespace().unwrap_or_default()), pod, ours));
    Ok(theirs)
}

async fn serve(pods: Api<Pod>, pod: Pod, stream: DuplexStream) {
    let (reader, writer) = tokio::io::split(stream);
    let (mut lines, client) = (BufReader::new(reader), Mutex::new(writer));
    let Some(SessionInput::Open(opening)) = next(&mut lines).await else { return };
    let (container, has_terminal) =
        (pod.spec.iter().flat_map(|it| &it.containers).next(), opening.terminal.is_some());
    let options = AttachParams::default().stdin(true).tty(has_terminal).stderr(!has_terminal);
    let options = options.container(container.map_or("", |it| &it.name));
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
        tell(&client, SessionOutput::Stderr(Data(format!("ganger: {cause}\n").into()))).await;
    }
    tell(&client, SessionOutput::Exit(outcome.unwrap_or(COULD_NOT_START))).await;
}

/// `None` if either end has gone.
async fn follow(
    process: &mut AttachedProcess,
    size: Option<Size>,
    mut lines: impl AsyncBufRead + Unpin,
    client: &Mutex<impl AsyncWrite + Unpin>,
) -> Option<Status> {
    let (mut stdin, mut sizes, status) =
        (process.stdin(), process.terminal_size(), process.take_status()?);
    let feed = async {
        let mut input = size.map(SessionInput::Resize);
        loop {
            match (input, &mut stdin, &mut sizes) {
                (Some(SessionInput::Stdin(Data(bytes))), Some(stdin), _) => {
                    drop(stdin.write_all(&bytes).await)
                }
                (Some(SessionInput::Resize(Size { columns, rows })), _, Some(sizes)) => {
                    let _ = sizes.send(TerminalSize { width: columns, height: rows }).await;
                }
                (Some(SessionInput::Eof {}), Some(stdin), _) => drop(stdin.shutdown().await),
                _ => {}
            }
            input = Some(next(&mut lines).await?);
        }
    };
    let stdout = relay(process.stdout(), SessionOutput::Stdout, client);
    let stderr = relay(process.stderr(), SessionOutput::Stderr, client);
    tokio::select! {
        gone = feed => gone,
        (status, (), ()) = async { tokio::join!(status, stdout, stderr) } => status,
    }
}

async fn relay(
    outlet: Option<impl AsyncRead + Unpin>,
    wrap: fn(Data) -> SessionOutput,
    client: &Mutex<impl AsyncWrite + Unpin>,
) {
    let (Some(mut outlet), mut piece) = (outlet, vec![0; PIECE]) else { return };
    while let Ok(length @ 1..) = outlet.read(&mut piece).await {
        tell(client, wrap(Data(piece[..length].into()))).await;
    }
}

async fn tell(client: &Mutex<impl AsyncWrite + Unpin>, output: SessionOutput) {
    let _ = client.lock().await.write_all(&session_line(&output)).await;
}

async fn next(lines: impl AsyncBufRead + Unpin) -> Option<SessionInput> {
    let mut line = Vec::new();
    lines.take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
    serde_json::from_slice(&line).ok()
}

fn exit_code(status: Status) -> Result<u8, String> {
    let mut causes = status.details.into_iter().flat_map(|it| it.causes).flatten();
    let code = causes
        .find(|it| it.reason.as_deref() == Some("ExitCode"))
        .and_then(|it| it.message?.parse().ok());
    code.or((status.status.as_deref() == Some("Success")).then_some(0))
        .ok_or(status.message.unwrap_or_default())
}
