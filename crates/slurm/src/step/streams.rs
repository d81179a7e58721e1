//! Where the standard streams of a step's tasks lead.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
    thread::{self, JoinHandle},
};

use rustix::event::{PollFd, PollFlags, poll};

use super::input;
use crate::{
    allocation::open_output,
    error::{Error, Result},
    options::Request,
    values::{FileName, Names, number},
};

/// A longer line is written in pieces, between which another task's may come.
const LONGEST_LINE: usize = 1 << 16;
/// The most that a pipe or a terminal holds, unless root has made it larger.
const MOST_BUFFERED: usize = 1 << 20;

/// A file or stream to which several tasks may write.
type Sink = Arc<Mutex<File>>;

/// The streams of all of a step's tasks.
pub struct Streams<'a> {
    request: &'a Request,
    tasks: u32,
    stdout: Sink,
    stderr: Sink,
    files: HashMap<PathBuf, Sink>,
    /// The pipes of the tasks that get this process's input.
    inputs: Vec<OwnedFd>,
    relays: Vec<JoinHandle<io::Result<()>>>,
    /// A pipe that is closed once the tasks have ended.
    ending: (Arc<PipeReader>, PipeWriter),
}

/// What `--input`, `--output` or `--error` means for one task.
enum Route {
    Srun,
    Nowhere,
    File(PathBuf),
}

impl<'a> Streams<'a> {
    pub fn new(request: &'a Request, tasks: u32) -> io::Result<Self> {
        let sink = |stream: &dyn AsFd| {
            stream.as_fd().try_clone_to_owned().map(|fd| Arc::new(Mutex::new(fd.into())))
        };
        let (reader, writer) = io::pipe()?;
        Ok(Self {
            request,
            tasks,
            stdout: sink(&io::stdout())?,
            stderr: sink(&io::stderr())?,
            files: HashMap::new(),
            inputs: Vec::new(),
            relays: Vec::new(),
            ending: (Arc::new(reader), writer),
        })
    }

    /// Gives one task its three streams.
    pub fn connect(&mut self, command: &mut Command, names: Names) -> Result<()> {
        let files = &self.request.files;
        command.stdin(self.input(self.route(files.input.as_ref(), names))?);
        let output = self.route(files.output.as_ref(), names);
        command.stdout(self.output(output, self.stdout.clone(), names.task)?);
        let errors = self.route(files.error.as_ref().or(files.output.as_ref()), names);
        command.stderr(self.output(errors, self.stderr.clone(), names.task)?);
        Ok(())
    }

    /// Joins a task's terminal to this process's own streams.
    pub fn connect_terminal(&mut self, master: File) -> io::Result<()> {
        self.inputs.push(master.try_clone()?.into());
        self.relay(master, Lines { sink: self.stdout.clone(), label: None, unfinished: None })
    }

    /// Begins to pass the input on, once every task is connected.
    pub fn start_input(&mut self) -> io::Result<()> {
        if self.inputs.is_empty() {
            return Ok(());
        }
        input::pass_on(self.inputs.drain(..).map(File::from).collect())
    }

    /// Writes what the tasks have left in their pipes, and puts the files on the disk.
    pub fn finish(self) -> io::Result<()> {
        drop(self.ending);
        for relay in self.relays {
            match relay.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                // Whoever read the output has had enough, as `head` does.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                outcome => outcome?,
            }
        }
        for file in self.files.values() {
            let file = file.lock().unwrap_or_else(PoisonError::into_inner);
            if file.metadata()?.is_file() {
                file.sync_data()?;
            }
        }
        Ok(())
    }

    fn route(&self, name: Option<&FileName>, names: Names) -> Route {
        let Some(name) = name.filter(|name| !name.0.eq_ignore_ascii_case("all")) else {
            return Route::Srun;
        };
        match number::<u32>(&name.0).filter(|task| *task < self.tasks) {
            Some(task) if task == names.task => Route::Srun,
            Some(_) => Route::Nowhere,
            None => Route::File(name.expand(names)),
        }
    }

    fn input(&mut self, route: Route) -> Result<Stdio> {
        Ok(match route {
            Route::Nowhere => Stdio::null(),
            Route::File(path) => File::open(&path)
                .map_err(Error::while_trying(format_args!("open {}", path.display())))?
                .into(),
            // A task is in the background of a terminal, and so may not read one itself.
            Route::Srun if self.tasks == 1 && !io::stdin().is_terminal() => Stdio::inherit(),
            Route::Srun => {
                let (reader, writer) = io::pipe()?;
                self.inputs.push(writer.into());
                reader.into()
            }
        })
    }

    fn output(&mut self, route: Route, own: Sink, task: u32) -> Result<Stdio> {
        let sink = match route {
            Route::Nowhere => return Ok(Stdio::null()),
            Route::Srun => own,
            Route::File(path) => match self.files.get(&path) {
                Some(sink) => sink.clone(),
                None => {
                    let sink =
                        Arc::new(Mutex::new(open_output(&path, self.request.files.appends)?));
                    self.files.entry(path).or_insert(sink).clone()
                }
            },
        };
        let step = &self.request.step;
        if !step.labels && (self.tasks == 1 || step.is_unbuffered) {
            return Ok(sink.lock().unwrap_or_else(PoisonError::into_inner).try_clone()?.into());
        }
        let width = (self.tasks - 1).to_string().len();
        let label = step.labels.then(|| format!("{task:>width$}: "));
        let (reader, writer) = io::pipe()?;
        self.relay(
            OwnedFd::from(reader).into(),
            Lines { sink, label, unfinished: Some(Vec::new()) },
        )?;
        Ok(writer.into())
    }

    /// Copies from `source` until it is closed. A daemon may keep it open, so once the tasks have
    /// ended, only what it holds is copied.
    fn relay(&mut self, mut source: File, mut lines: Lines) -> io::Result<()> {
        let ending = self.ending.0.clone();
        let copy = move || -> io::Result<()> {
            let mut buffer = vec![0; LONGEST_LINE];
            let mut read_since_ending = 0;
            while read_since_ending < MOST_BUFFERED {
                let mut ready =
                    [PollFd::new(&source, PollFlags::IN), PollFd::new(&*ending, PollFlags::IN)];
                rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
                let [has_bytes, has_ended] = ready.map(|fd| !fd.revents().is_empty());
                // A terminal that is closed gives an error, where a pipe gives nothing.
                let count = if has_bytes { source.read(&mut buffer).unwrap_or(0) } else { 0 };
                if count == 0 {
                    break;
                }
                lines.add(&buffer[..count])?;
                read_since_ending += if has_ended { count } else { 0 };
            }
            lines.finish()
        };
        // After a failure the pipe is closed, which the task notices as it would its own.
        self.relays.push(thread::Builder::new().spawn(copy)?);
        Ok(())
    }
}

/// One stream of one task, on its way to a sink.
struct Lines {
    sink: Sink,
    label: Option<String>,
    /// The beginning of a line that has not ended yet. `None` if bytes go on as they come.
    unfinished: Option<Vec<u8>>,
}

impl Lines {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(held) = &mut self.unfinished else { return self.write(bytes) };
        held.extend_from_slice(bytes);
        let end = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => held.len() - (bytes.len() - last - 1),
            None if held.len() >= LONGEST_LINE => held.len(),
            None => return Ok(()),
        };
        let whole: Vec<_> = held.drain(..end).collect();
        self.write(&whole)
    }

    fn finish(&mut self) -> io::Result<()> {
        let rest = self.unfinished.take().unwrap_or_default();
        self.write(&rest)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut sink = self.sink.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(label) = &self.label else { return sink.write_all(bytes) };
        let mut labelled = Vec::new();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            labelled.extend_from_slice(label.as_bytes());
            labelled.extend_from_slice(line.strip_suffix(b"\n").unwrap_or(line));
            labelled.push(b'\n');
        }
        sink.write_all(&labelled)
    }
}
