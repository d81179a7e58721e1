//! Asking other members, or the process that serves this one's data.

use std::{
    io::{self, BufReader, ErrorKind},
    thread::sleep,
    time::Duration,
};

use super::protocol::{
    Answer, Holder, RETRY_INTERVAL, Request, configure, read_data, read_line, send,
};
use crate::{
    error::{Error, Result},
    net::connect_tcp,
    session::Session,
};

const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

/// Waits for what a member publishes, and follows that member to wherever it is.
pub fn pull(session: &Session, from: u32, epoch: u64, name: &str) -> Result<Vec<u8>> {
    request(session, from, epoch, name, None)
}

/// Has the process that serves this member's data publish it.
pub fn hand_over(session: &Session, epoch: u64, name: &str, data: &[u8]) -> Result<()> {
    request(session, session.membership.id, epoch, name, Some(data))?;
    Ok(())
}

/// Ends the session once the process that serves this member's data is gone. Without that one, the
/// team would wait for ever.
pub fn watch_serving_process(session: &Session) {
    let own = session.membership.id as usize;
    let address = session.state().members[own].address.clone().unwrap_or_default();
    while !connect_tcp(&address).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        sleep(LIVENESS_INTERVAL);
    }
    let lost = Error::failed("the process that served this member's data is gone");
    session.change(|state| state.lost = Some(lost));
}

fn request(
    session: &Session,
    id: u32,
    epoch: u64,
    name: &str,
    data: Option<&[u8]>,
) -> Result<Vec<u8>> {
    let own = &session.membership;
    loop {
        let (to, address) = session.wait_until(|state| {
            state.check_epoch(epoch)?;
            let member = state.remaining_member(id)?;
            Ok(member.address.clone().map(|address| (Holder { id, term: member.term }, address)))
        })?;
        let request = Request {
            key: own.key.clone(),
            from: Holder { id: own.id, term: own.term },
            to,
            epoch,
            name: name.into(),
            size: data.map(|data| data.len() as u64),
        };
        let seen = session.state().version;
        match exchange(&address, &request, data.unwrap_or_default()) {
            Ok((Answer::Data { .. }, data)) if to.check_is_current(&session.state()).is_ok() => {
                session.state().check_epoch(epoch)?;
                return Ok(data);
            }
            Ok((Answer::Replaced, _)) => return Err(Error::Replaced),
            Ok((Answer::NotYet, _)) => {}
            // The controller says what has become of the peer, or of the epoch.
            _ => {
                session.wait_timeout(RETRY_INTERVAL, |state| {
                    Ok((state.version > seen).then_some(()))
                })?;
            }
        }
    }
}

fn exchange(address: &str, request: &Request, data: &[u8]) -> io::Result<(Answer, Vec<u8>)> {
    let stream = connect_tcp(address)?;
    configure(&stream)?;
    send(&stream, request, data)?;
    let mut reader = BufReader::new(stream);
    Ok(match read_line(&mut reader)? {
        answer @ Answer::Data { size } => (answer, read_data(reader, size)?),
        answer => (answer, Vec::new()),
    })
}
