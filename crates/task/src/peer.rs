//! Data on its way from member to member. A request and its answer are a line of JSON each, and
//! the data follows the line that gives its size.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{TcpListener, TcpStream, ToSocketAddrs},
    sync::Arc,
    thread::sleep,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use subtle::ConstantTimeEq;

use crate::{
    Error, Result,
    session::{Session, State},
};

const LONGEST_LINE: u64 = 16 << 10;
pub const LONGEST_NAME: usize = 1024;
/// How long a request is held for data that is not there yet. Then its sender looks up again.
const HOLD: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An id, and the term of its holder.
type Holder = (u32, u64);

#[derive(Serialize, Deserialize)]
struct Request {
    key: String,
    from: Holder,
    to: Holder,
    epoch: u64,
    name: String,
    /// Set when another process of the same member hands over data to publish.
    size: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Data {
        size: u64,
    },
    NotYet,
    EpochOver,
    Replaced,
    /// It is not the one that the request is meant for.
    Stranger,
}

pub fn dial(address: &str, patience: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
    }
    outcome.and_then(|stream| tuned(stream, patience))
}

fn tuned(stream: TcpStream, patience: Duration) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    Ok(stream)
}

fn send(mut stream: &TcpStream, head: &impl Serialize, data: &[u8]) -> io::Result<()> {
    stream.write_all((serde_json::to_string(head)? + "\n").as_bytes())?;
    stream.write_all(data)
}

fn read_line<T: DeserializeOwned>(reader: impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    reader.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

fn read_data(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    let is_whole = reader.take(size).read_to_end(&mut data)? as u64 == size;
    if is_whole { Ok(data) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

pub fn serve(session: &Arc<Session>, listener: TcpListener) -> Result<()> {
    let shared = Arc::clone(session);
    session.spawn(move |_| {
        for stream in listener.incoming() {
            // Whoever gets no answer asks again.
            let spawned =
                stream.map(|stream| shared.spawn(|session| drop(answer(session, stream))));
            if !matches!(spawned, Ok(Ok(()))) {
                sleep(RETRY_PAUSE);
            }
        }
    })
}

/// For a process that relies on another to serve its member's data. Without that one, the team
/// would wait for ever.
pub fn mind_own_server(session: &Session) {
    let address =
        session.state().seats[session.charter.id as usize].address.clone().unwrap_or_default();
    while !dial(&address, PATIENCE).is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused) {
        sleep(HOLD);
    }
    let lost = Error::failed("the process that served this member's data is gone");
    session.change(|state| state.lost = Some(lost));
}

fn answer(session: &Session, stream: TcpStream) -> io::Result<()> {
    let (stream, own) = (tuned(stream, PATIENCE)?, &session.charter);
    let mut reader = BufReader::new(&stream);
    let request: Request = read_line(&mut reader)?;
    let is_member = bool::from(request.key.as_bytes().ct_eq(own.key.as_bytes()));
    let may_ask = request.size.is_none() || request.from == request.to;
    if !is_member || !may_ask || request.to != (own.id, own.term) {
        return send(&stream, &Answer::Stranger, &[]);
    }
    let mut given = request.size.map(|size| read_data(reader, size)).transpose()?;
    let found = session.within(HOLD, |state| {
        check_holder(state, request.from)?;
        state.check(request.epoch)?;
        if state.epoch < request.epoch {
            return Ok(None);
        }
        Ok(match given.take() {
            Some(data) => {
                state.published.insert(request.name.clone(), data.into());
                Some(Arc::default())
            }
            None => state.published.get(&request.name).cloned(),
        })
    });
    // Others may be held for what has just been published.
    session.change(|_| {});
    match found {
        Ok(Some(data)) => send(&stream, &Answer::Data { size: data.len() as u64 }, &data),
        Ok(None) => send(&stream, &Answer::NotYet, &[]),
        Err(Error::EpochOver | Error::Ending) => send(&stream, &Answer::EpochOver, &[]),
        Err(_) if check_holder(&session.state(), request.from).is_err() => {
            send(&stream, &Answer::Replaced, &[])
        }
        Err(_) => send(&stream, &Answer::Stranger, &[]),
    }
}

fn check_holder(state: &State, (id, term): Holder) -> Result<()> {
    if state.seat(id)?.term > term { Err(Error::Replaced) } else { Ok(()) }
}

/// Pulls from a member, or with `given` hands it data, following it to wherever it is.
pub fn ask(
    session: &Session,
    id: u32,
    epoch: u64,
    name: &str,
    given: Option<&[u8]>,
) -> Result<Vec<u8>> {
    let own = &session.charter;
    loop {
        let (to, address) = session.until(|state| {
            state.check(epoch)?;
            let seat =
                Some(state.seat(id)?).filter(|it| !it.is_done).ok_or(Error::MemberDone(id))?;
            Ok(seat.address.clone().map(|address| ((id, seat.term), address)))
        })?;
        let (key, from, size) =
            (own.key.clone(), (own.id, own.term), given.map(|it| it.len() as u64));
        let request = Request { key, from, to, epoch, name: name.into(), size };
        let seen = session.state().version;
        match exchange(&address, &request, given.unwrap_or_default()) {
            Ok((Answer::Data { .. }, data)) if check_holder(&session.state(), to).is_ok() => {
                return session.state().check(epoch).map(|()| data);
            }
            Ok((Answer::Replaced, _)) => return Err(Error::Replaced),
            Ok((Answer::NotYet, _)) => {}
            // The controller says what has become of the peer, or of the epoch.
            _ => drop(
                session.within(RETRY_PAUSE, |state| Ok((state.version > seen).then_some(())))?,
            ),
        }
    }
}

fn exchange(address: &str, request: &Request, given: &[u8]) -> io::Result<(Answer, Vec<u8>)> {
    let stream = dial(address, PATIENCE)?;
    send(&stream, request, given)?;
    let mut reader = BufReader::new(stream);
    Ok(match read_line(&mut reader)? {
        answer @ Answer::Data { size } => (answer, read_data(reader, size)?),
        answer => (answer, Vec::new()),
    })
}
