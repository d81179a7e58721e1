//! Calls to a controller that gives prepared replies.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::net::UnixListener,
    sync::Arc,
    thread,
    time::Duration,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

use super::{CALL_TIMEOUT, Controller};
use crate::{
    error::{Error, Result},
    wire::{Invitation, TeamCall, TeamNews, TeamRequest},
};

fn invitation(url: String) -> Invitation {
    Invitation { url, token: "secret".into(), authorities: None, name: None }
}

/// Returns the epoch in the news.
fn call(invitation: Invitation, timeout: Duration) -> Result<u64> {
    let request = TeamRequest { seen: 0, call: TeamCall::Heartbeat };
    Ok(Controller::new(invitation, timeout)?.call(&request)?.epoch)
}

fn reply(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn news(epoch: u64) -> String {
    serde_json::to_string(&TeamNews { epoch, ..TeamNews::default() }).unwrap()
}

/// Reads one request, writes `reply`, and leaves the closing to the caller.
fn answer(stream: impl Read + Write, reply: &str) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut request = Vec::new();
    reader.read_until(b'}', &mut request)?;
    assert!(String::from_utf8(request).unwrap().contains("authorization: Bearer secret\r\n"));
    reader.get_mut().write_all(reply.as_bytes())?;
    reader.read_to_end(&mut Vec::new()).map(drop)
}

/// Gives one reply to each connection.
fn controller_that_replies(replies: Vec<String>) -> Invitation {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (reply, stream) in replies.iter().zip(listener.incoming()) {
            let _ = answer(stream.unwrap(), reply);
        }
    });
    invitation(url)
}

#[tokio::test]
async fn a_call_can_be_made_from_inside_a_tokio_runtime() {
    assert_eq!(call(controller_that_replies(vec![reply(200, &news(7))]), CALL_TIMEOUT), Ok(7));
}

#[test]
fn a_reply_in_chunks_is_understood() {
    let body = news(7);
    let chunked = format!(
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
        body.len()
    );
    assert_eq!(call(controller_that_replies(vec![chunked]), CALL_TIMEOUT), Ok(7));
}

#[test]
fn silence_and_an_unavailable_controller_are_waited_out() {
    let replies = vec![String::new(), reply(503, "no leader"), reply(200, &news(7))];
    assert_eq!(call(controller_that_replies(replies), Duration::from_secs(2)), Ok(7));
}

#[test]
fn a_refusal_is_final() {
    let refused = |reply| call(controller_that_replies(vec![reply]), CALL_TIMEOUT).unwrap_err();
    assert_eq!(refused(reply(401, "")), Error::Replaced);
    assert_eq!(refused(reply(400, r#"{"message": "no"}"#)), Error::Invalid("no".into()));
}

#[test]
fn a_socket_is_reached_by_a_path_that_is_too_long_for_one() {
    let folder = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
    let deep = folder.path().join("x".repeat(120));
    fs::create_dir(&deep).unwrap();
    fs::rename(folder.path().join("socket"), deep.join("socket")).unwrap();
    thread::spawn(move || answer(listener.accept()?.0, &reply(200, &news(7))));
    assert_eq!(call(invitation(format!("unix:{}/socket", deep.display())), CALL_TIMEOUT), Ok(7));
}

#[test]
#[allow(deprecated, reason = "the successor, aws-lc, is a far heavier build")]
fn over_tls_a_certificate_for_another_name_ends_the_call() {
    let issued = rcgen::generate_simple_self_signed(["controller".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], key)
            .unwrap();
    let config = Arc::new(config);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
            let _ = answer(StreamOwned::new(connection, stream.unwrap()), &reply(200, &news(7)));
        }
    });
    let call_as = |name: &str| {
        let authorities = Some(issued.cert.pem());
        call(
            Invitation { authorities, name: Some(name.into()), ..invitation(url.clone()) },
            CALL_TIMEOUT,
        )
    };
    assert_eq!(call_as("controller"), Ok(7));
    let Err(Error::Failed(message)) = call_as("other") else { panic!("it was trusted") };
    assert!(message.starts_with("cannot talk to") && !message.contains("secret"), "{message}");
}
