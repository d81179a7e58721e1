//! Answering other members.

use std::{
    io::{self, BufReader},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread::sleep,
    time::Duration,
};

use subtle::ConstantTimeEq;

use super::protocol::{
    Answer, Holder, RETRY_INTERVAL, Request, configure, read_data, read_line, send,
};
use crate::{
    error::{Error, Result},
    session::Session,
    wire::Membership,
};

/// How long a request is held for data that is not there yet. Then its sender asks again.
const HOLD_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves this member's data until the process exits, with a thread for each request.
pub fn serve(session: &Arc<Session>, listener: TcpListener) -> Result<()> {
    let shared = Arc::clone(session);
    session.spawn(move |_| {
        for stream in listener.incoming() {
            // Whoever gets no answer asks again.
            let is_taken = match stream {
                Ok(stream) => shared.spawn(move |session| _ = answer(session, &stream)).is_ok(),
                Err(_) => false,
            };
            if !is_taken {
                sleep(RETRY_INTERVAL);
            }
        }
    })
}

fn answer(session: &Session, stream: &TcpStream) -> io::Result<()> {
    configure(stream)?;
    let mut reader = BufReader::new(stream);
    let request: Request = read_line(&mut reader)?;
    if !is_meant_for(&session.membership, &request) {
        return send(stream, &Answer::Stranger, &[]);
    }
    let mut handed_over = request.size.map(|size| read_data(reader, size)).transpose()?;
    let found = session.wait_timeout(HOLD_TIMEOUT, |state| {
        request.from.check_is_current(state)?;
        state.check_epoch(request.epoch)?;
        if state.epoch < request.epoch {
            return Ok(None);
        }
        match handed_over.take() {
            Some(data) => {
                state.published.insert(request.name.clone(), data.into());
                Ok(Some(Arc::default()))
            }
            None => Ok(state.published.get(&request.name).cloned()),
        }
    });
    // Other requests may be held for what has just been published.
    session.wake_waiters();
    let answer = match found {
        Ok(Some(data)) => return send(stream, &Answer::Data { size: data.len() as u64 }, &data),
        Ok(None) => Answer::NotYet,
        Err(Error::EpochOver | Error::Ending) => Answer::EpochOver,
        Err(_) if request.from.check_is_current(&session.state()).is_err() => Answer::Replaced,
        Err(_) => Answer::Stranger,
    };
    send(stream, &answer, &[])
}

/// Any member may pull, but only this member's own processes may hand data over.
fn is_meant_for(own: &Membership, request: &Request) -> bool {
    let is_from_team = bool::from(request.key.as_bytes().ct_eq(own.key.as_bytes()));
    let is_allowed = request.size.is_none() || request.from == request.to;
    is_from_team && is_allowed && request.to == Holder { id: own.id, term: own.term }
}
