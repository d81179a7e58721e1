//! The process that is a job's task.

use std::{collections::BTreeMap, os::fd::OwnedFd, process::Command, time::Duration};

use ganger_client::{Client, Options};
use ganger_spec::Env;
use jiff::Timestamp;
use rustix::{fs::Mode, process::Pid};
use tokio::{
    net::{UnixListener, UnixStream},
    sync::mpsc::{self, UnboundedSender},
    time::Instant,
};

use super::{
    environment,
    protocol::{self, Allocation, Call, Reply, Sender, Target},
    script::{self, Output},
    spool::Spool,
    steps::{Admission, Caller, Steps},
    time_limit::Clock,
};
use crate::{
    error::{Error, Result, verdict},
    job::{
        Batch, Settings, Work, script_from,
        variables::{self, Variables},
    },
    print,
    process::{Process, Signals, group_lives, until},
    values::{Signal, Status, StepId, Warning, format_date, hosts},
};

/// How long a job waits for the `srun` or `salloc` that asked for it, which may have been killed.
const ATTEND_WITHIN: Duration = Duration::from_secs(30);
/// How often to look whether the script's children have gone, once they have been told to.
const LINGER_CHECK: Duration = Duration::from_millis(10);

enum Event {
    Connected { replies: Sender<Reply>, streams: Vec<OwnedFd> },
    Called(Call),
    Gone,
}

struct Peer {
    replies: Sender<Reply>,
    /// The caller's standard streams, until an `srun` has them.
    streams: Vec<OwnedFd>,
}

struct Supervisor {
    job: Allocation,
    env: Env,
    spool: Spool,
    clock: Clock,
    script: Option<Process>,
    output: Option<Output>,
    steps: Steps,
    peers: BTreeMap<Caller, Peer>,
    /// The `srun` that runs for each caller from outside the job.
    guests: BTreeMap<Caller, Process>,
    /// The caller for which the job lasts, if it has no script.
    attendant: Option<Caller>,
    /// When to give up on an attendant that has not come.
    attend_by: Option<Instant>,
    /// How the job ends, once that is known.
    outcome: Option<Status>,
    is_stopping: bool,
    /// The process group of a script that was told to stop, and has.
    lingering: Option<Pid>,
}

/// Runs the job whose task this process is, and returns how it has ended.
pub async fn supervise() -> Result<Status> {
    let mut signals = Signals::catch(&[Signal::TERM, Signal::CHLD])?;
    let mut env = variables::of_this_process();
    let settings = Settings::of_task(&env)?;
    let (id, spool) =
        Spool::of_this_task().ok_or_else(|| Error::failed("this is no task of Ganger's"))?;
    let listener = spool.create().map_err(Error::while_trying("make the job's spool"))?;
    let script = script_from(&env);
    let client = match spool.server() {
        Some(("GANGER_HOME", folder)) => Some(Client::at(ganger_client::Home::at(folder.into()))),
        _ => Client::find(Options::default()).ok(),
    };
    let mut clock = Clock { client, job: id, started: Instant::now(), limit: settings.time_limit };
    // The job may have been updated while it waited.
    if let Some(record) = clock.ask().await {
        clock.limit = record.time_limit().timeout();
        env.put("JOB_PARTITION", record.partition());
    }
    let job = environment::describe(id, &settings, clock.limit, &spool, &mut env);
    let mut supervisor = Supervisor {
        clock,
        steps: Steps::new(settings.layout, spool.clone()),
        attend_by: (settings.work == Work::Attended).then(|| Instant::now() + ATTEND_WITHIN),
        job,
        env,
        spool,
        script: None,
        output: None,
        peers: BTreeMap::new(),
        guests: BTreeMap::new(),
        attendant: None,
        outcome: None,
        is_stopping: false,
        lingering: None,
    };
    let outcome = async {
        if let Work::Script(batch) = &settings.work {
            supervisor.start_script(&script?, batch)?;
        }
        let status = supervisor.serve(&listener, &mut signals, settings.warning).await;
        if let Some(output) = &supervisor.output {
            output.sync().map_err(Error::while_trying("save the job's output"))?;
        }
        Ok(status)
    };
    let outcome = outcome.await;
    supervisor.spool.tidy();
    outcome
}

impl Supervisor {
    fn start_script(&mut self, script: &crate::options::Script, batch: &Batch) -> Result<()> {
        let output = self.output.insert(Output::open(batch, &self.job)?);
        let mut env = script::variables(self.env.clone(), &batch.export, &self.job)?;
        environment::add_links(&mut env, &self.spool.links());
        let number = |name| self.env.get(name).and_then(|value| value.parse::<u64>().ok());
        if let Some(cpus) = number("GANGER_CPUS") {
            let threads = number("SLURM_CPUS_PER_TASK").map_or(cpus, |each| each.min(cpus));
            ganger_task_env::set_default_threads(&mut env, threads.max(1));
        }
        match script::start(script, batch, &env, output, &self.job, &self.spool) {
            Ok(process) => self.script = Some(process),
            Err(cause) => {
                output.complain(&cause.to_string());
                self.outcome = Some(Status::FAILURE);
            }
        }
        Ok(())
    }

    async fn serve(
        &mut self,
        listener: &UnixListener,
        signals: &mut Signals,
        warning: Option<Warning>,
    ) -> Status {
        let (to_events, mut events) = mpsc::unbounded_channel();
        let (to_warnings, mut warnings) = mpsc::unbounded_channel();
        if let Some(warning) = warning {
            tokio::spawn(self.clock.clone().warn(warning, to_warnings));
        }
        let mut callers = (0..).map(Caller);
        loop {
            if let Some(status) = self.outcome
                && !(self.is_stopping && self.has_processes())
            {
                return status;
            }
            tokio::select! {
                connection = listener.accept() => match connection.ok().zip(callers.next()) {
                    Some(((stream, _), caller)) => drop(tokio::spawn(listen(stream, caller, to_events.clone()))),
                    // Descriptors have run out, and callers stay in line until a step ends.
                    None => tokio::time::sleep(LINGER_CHECK).await,
                },
                Some((caller, event)) = events.recv() => self.handle(caller, event).await,
                Some(Warning { signal, is_for_script, .. }) = warnings.recv() => {
                    let target = if is_for_script { Target::One(StepId::Batch) } else { Target::Steps };
                    self.signal(signal, target).await;
                }
                signal = signals.next() => match signal {
                    Signal::TERM => self.stop().await,
                    _ => self.reap().await,
                },
                () = until(self.attend_by) => {
                    print::note("the command that asked for this allocation has gone");
                    return Status::FAILURE;
                }
                () = until(self.lingering.map(|_| Instant::now() + LINGER_CHECK)) => {
                    self.lingering = self.lingering.filter(|leader| group_lives(*leader));
                }
            }
        }
    }

    /// Whether anything that has been told to stop is still there. If this process ended first, the
    /// keeper would tell it again, maybe in the middle of a checkpoint.
    fn has_processes(&self) -> bool {
        self.lingering.is_some() || !self.guests.is_empty() || self.steps.running().next().is_some()
    }

    async fn handle(&mut self, caller: Caller, event: Event) {
        match event {
            Event::Connected { replies, streams } => {
                self.peers.insert(caller, Peer { replies, streams });
                self.reply(caller, Reply::Welcome(self.job.clone())).await;
            }
            Event::Called(call) => self.answer(caller, call).await,
            Event::Gone => {
                self.peers.remove(&caller);
                self.release(caller, Status::Killed(Signal::KILL)).await;
                if let Some(guest) = self.guests.get(&caller) {
                    guest.signal(Signal::TERM);
                }
            }
        }
    }

    async fn answer(&mut self, caller: Caller, call: Call) {
        let reply = match call {
            Call::Step(_) | Call::Run { .. } if self.is_stopping => {
                Reply::Refused(verdict::COMPLETING.into())
            }
            Call::Attend => {
                (self.attendant, self.attend_by) = (Some(caller), None);
                Reply::Done
            }
            Call::Step(demand) => match self.steps.admit(caller, demand) {
                Admission::Granted(grant) => Reply::Granted(grant),
                Admission::Queued => Reply::Queued,
                Admission::Impossible => Reply::Refused(verdict::TOO_MANY_CPUS.into()),
            },
            Call::Ended(status) => {
                self.release(caller, status).await;
                Reply::Done
            }
            Call::Run { words, env, folder, umask } => {
                match self.start_guest(caller, &words, env, &folder, umask) {
                    Ok(()) => return,
                    Err(cause) => Reply::Refused(cause.to_string()),
                }
            }
            Call::Forward(signal) => {
                if let Some(guest) = self.guests.get(&caller) {
                    guest.signal(signal);
                }
                return;
            }
            Call::Signal(signal, target) => {
                self.signal(signal, target).await;
                Reply::Done
            }
        };
        self.reply(caller, reply).await;
    }

    async fn reply(&mut self, caller: Caller, reply: Reply) {
        if let Some(peer) = self.peers.get_mut(&caller) {
            peer.replies.send(reply).await;
        }
    }

    /// Ends what lasts for as long as the caller stays: its step, or the whole job.
    async fn release(&mut self, caller: Caller, status: Status) {
        if self.attendant == Some(caller) {
            self.outcome.get_or_insert(status);
        }
        for (caller, grant) in self.steps.end(caller, status) {
            self.reply(caller, Reply::Granted(grant)).await;
        }
    }

    fn start_guest(
        &mut self,
        caller: Caller,
        words: &[String],
        env: Env,
        folder: &str,
        umask: u32,
    ) -> Result<()> {
        let streams = self.peers.get_mut(&caller).map(|peer| std::mem::take(&mut peer.streams));
        let [input, output, errors]: [OwnedFd; 3] = streams
            .and_then(|streams| streams.try_into().ok())
            .ok_or_else(|| Error::failed("its standard streams did not arrive"))?;
        let mut env = environment::for_guest(env, &self.env, self.job.id);
        environment::add_links(&mut env, &self.spool.links());
        let mut command = Command::new(self.spool.links().join("srun"));
        command.args(words).env_clear().envs(env).current_dir(folder);
        command.stdin(input).stdout(output).stderr(errors);
        let own_umask = rustix::process::umask(Mode::from_raw_mode(umask));
        let started = Process::spawn_group(&mut command);
        rustix::process::umask(own_umask);
        self.guests.insert(
            caller,
            started.map_err(Error::while_trying(format_args!("start in {folder}")))?,
        );
        Ok(())
    }

    async fn signal(&mut self, signal: Signal, target: Target) {
        match (&self.script, target) {
            (Some(script), Target::One(StepId::Batch)) => script.signal(signal),
            (Some(script), Target::Everything) => script.signal_group(signal),
            _ => {}
        }
        for (caller, step) in Vec::from_iter(self.steps.running()) {
            if !matches!(target, Target::One(only) if only != StepId::Numbered(step)) {
                self.reply(caller, Reply::Signal(signal)).await;
            }
        }
    }

    /// Passes Ganger's stop on to every process. The keeper kills what is left after the grace.
    async fn stop(&mut self) {
        if std::mem::replace(&mut self.is_stopping, true) {
            return;
        }
        if let Some(output) = &self.output {
            let (job, host) = (self.job.id, hosts::this_host());
            let (now, cause) = (format_date(Timestamp::now()), self.clock.cause_of_stop().await);
            output.complain(&format!("*** JOB {job} ON {host} CANCELLED AT {now}{cause} ***"));
        }
        for caller in self.steps.dismiss_waiting() {
            self.reply(caller, Reply::Refused(verdict::COMPLETING.into())).await;
        }
        self.signal(Signal::TERM, Target::Everything).await;
        match &self.script {
            Some(script) => script.signal_group(Signal::CONT),
            None => drop(self.outcome.get_or_insert(Status::Killed(Signal::TERM))),
        }
    }

    async fn reap(&mut self) {
        if let Some(status) = self.script.as_ref().and_then(Process::status) {
            self.outcome = Some(status);
            self.lingering = self.script.take().map(|script| script.pid());
        }
        let ended =
            self.guests.iter().filter_map(|(caller, guest)| Some((*caller, guest.status()?)));
        for (caller, status) in Vec::from_iter(ended) {
            self.guests.remove(&caller);
            self.reply(caller, Reply::Ended(status)).await;
        }
    }
}

/// Turns one connection into events.
async fn listen(stream: UnixStream, caller: Caller, events: UnboundedSender<(Caller, Event)>) {
    // Root can open any socket, and its variables and streams are not for this job to have.
    if ganger_linux::peer_uid(&stream) != Some(rustix::process::geteuid().as_raw()) {
        return;
    }
    let Ok((streams, mut calls, replies)) = protocol::accept(stream).await else { return };
    let _ = events.send((caller, Event::Connected { replies, streams }));
    while let Some(call) = calls.next().await {
        let _ = events.send((caller, Event::Called(call)));
    }
    let _ = events.send((caller, Event::Gone));
}
