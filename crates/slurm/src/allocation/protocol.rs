//! What commands and the supervisor say to each other.
//!
//! A connection begins with one byte from the caller, which may carry its standard streams. The
//! rest is lines of JSON, of which the first is the supervisor's [`Reply::Welcome`].

use std::{
    io::{self, IoSlice, IoSliceMut},
    marker::PhantomData,
    mem::MaybeUninit,
    os::fd::{BorrowedFd, OwnedFd},
};

use ganger_spec::{Env, JobId};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::{
    job::{Element, Layout, Share},
    values::{Signal, Status, StepId},
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// The job is to last for as long as this connection, or until a [`Call::Ended`].
    Attend,
    /// Asks for a step, which lasts for as long as this connection, or until a [`Call::Ended`].
    Step(Demand),
    Ended(Status),
    /// Has an `srun` run inside the job, on the streams that came with the connection.
    Run {
        words: Vec<String>,
        env: Env,
        folder: String,
        umask: u32,
    },
    /// A signal for the `srun` of a [`Call::Run`].
    Forward(Signal),
    Signal(Signal, Target),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Welcome(Allocation),
    /// The step must wait for others to end.
    Queued,
    Granted(Grant),
    /// A signal for the step's tasks.
    Signal(Signal),
    /// The `srun` of a [`Call::Run`] has ended.
    Ended(Status),
    Done,
    Refused(String),
}

/// Who gets a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Steps,
    One(StepId),
    /// The steps, the script and the script's children.
    Everything,
}

/// A running job, as its steps know it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Allocation {
    pub id: JobId,
    pub name: String,
    pub user: String,
    pub element: Option<Element>,
    pub layout: Layout,
    /// The job's devices, as they appear in `CUDA_VISIBLE_DEVICES`.
    pub gpus: Vec<String>,
    /// The `SLURM_*` variables that describe the job as a whole.
    pub variables: Env,
}

impl Allocation {
    /// The devices that some of a node's GPUs are. The nodes of a job that was shrunk share them.
    pub fn devices(&self, node: u32, gpus: &[u32]) -> Vec<&str> {
        let before: u32 = self.layout.0.iter().take(node as usize).map(|share| share.gpus).sum();
        let mut devices = Vec::new();
        for gpu in gpus {
            if let Some(position) = ((before + gpu) as usize).checked_rem(self.gpus.len())
                && !devices.contains(&self.gpus[position].as_str())
            {
                devices.push(self.gpus[position].as_str());
            }
        }
        devices
    }
}

/// What a step asks of its job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand {
    pub name: String,
    /// What it needs on each of its nodes.
    pub shares: Vec<Share>,
    /// The nodes that it may have, in order of preference.
    pub nodes: Vec<u32>,
    /// It takes all of each node's CPUs, and not only those of its share.
    pub takes_all_cpus: bool,
    pub takes_all_gpus: bool,
    /// It neither waits for other steps, nor keeps them waiting.
    pub overlaps: bool,
    /// The step in which its `srun` runs, whose resources it may use.
    pub parent: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub step: u32,
    pub places: Vec<Place>,
}

/// What a step has on one node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub node: u32,
    pub tasks: u32,
    pub cpus: u32,
    /// Which of the node's GPUs, counted from 0.
    pub gpus: Vec<u32>,
}

pub struct Receiver<T>(Lines<BufReader<OwnedReadHalf>>, PhantomData<fn() -> T>);

pub struct Sender<T>(OwnedWriteHalf, PhantomData<fn(T)>);

impl<T: DeserializeOwned> Receiver<T> {
    /// `None` once the other side has gone. It is safe to cancel.
    pub async fn next(&mut self) -> Option<T> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}

impl<T: Serialize> Sender<T> {
    /// If the other side has gone, the receiver will say so.
    pub async fn send(&mut self, message: T) {
        let mut line = serde_json::to_vec(&message).expect("a message has only text for keys");
        line.push(b'\n');
        let _ = self.0.write_all(&line).await;
    }
}

fn split<In, Out>(stream: UnixStream) -> (Receiver<In>, Sender<Out>) {
    let (reader, writer) = stream.into_split();
    (Receiver(BufReader::new(reader).lines(), PhantomData), Sender(writer, PhantomData))
}

/// A command's connection to a supervisor.
pub struct Connection {
    pub job: Allocation,
    pub replies: Receiver<Reply>,
    pub calls: Sender<Call>,
}

impl Connection {
    /// Returns once the supervisor has done what was asked, or has gone.
    pub async fn ask(&mut self, call: Call) {
        self.calls.send(call).await;
        while !matches!(self.replies.next().await, Some(Reply::Done) | None) {}
    }

    /// `streams` are the three standard ones, or none.
    pub(super) async fn open(stream: UnixStream, streams: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            if !streams.is_empty() {
                rights.push(SendAncillaryMessage::ScmRights(streams));
            }
            Ok(sendmsg(&stream, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL)?)
        };
        stream.async_io(Interest::WRITABLE, send).await?;
        let (mut replies, calls) = split(stream);
        match replies.next().await {
            Some(Reply::Welcome(job)) => Ok(Self { job, replies, calls }),
            _ => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }
}

/// The supervisor's side of [`Connection::open`].
pub(super) async fn accept(
    stream: UnixStream,
) -> io::Result<(Vec<OwnedFd>, Receiver<Call>, Sender<Reply>)> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        recvmsg(&stream, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
        let mut streams = Vec::new();
        for message in rights.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                streams.extend(received);
            }
        }
        Ok(streams)
    };
    let streams = stream.async_io(Interest::READABLE, receive).await?;
    let (calls, replies) = split(stream);
    Ok((streams, calls, replies))
}
