//! Delivering a snapshot to a pod, and collecting its outputs and items.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Write},
    mem,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ganger_archive::{ArchiveStore, Limits, Source, outputs, publish};
use ganger_engine::{Exit, ITEMS_FILE, ITEMS_FOLDER, Start};
use ganger_spec::{Patterns, SnapshotId, WORK_FOLDER, limits};
use tokio::time::Instant;

use super::{
    Attempt, View,
    exec::{Exec, ExecError, PIECE},
};
use crate::{
    api::Backoff,
    build::transfer::{COLLECTOR, DELIVER, FINISH, HEAD, LIST, PACK, UNPACKER, has_collector},
    context::Context,
    pod::status::{self, bounded},
};

/// More than an archive adds to each file, and than any path has.
const MAX_HEADER_BYTES: usize = 8 << 10;

/// Runs blocking work on another thread. The engine's one thread follows every pod, so it never
/// waits for the disk.
async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, ExecError> {
    Ok(ganger_blocking::run(work).await??)
}

fn is_running(view: &View, name: &str) -> bool {
    view.container_is(name, |container| {
        status::has_begun(container) && status::termination(container).is_none()
    })
}

impl Attempt {
    /// Transfers the attempt's files, until it is dropped at the pod's end. What to transfer comes
    /// from the core's start, because others can edit the pod.
    pub(super) async fn transfer_files(&self, cx: &Context) {
        self.until(|view| view.transfer.is_some()).await;
        let Some(start) = self.view.borrow().transfer.clone() else { return };
        let transfer = Transfer {
            attempt: self,
            cx,
            start: &start,
            archives: ArchiveStore::new(&cx.setup.log_dir),
        };
        if let Err(exit) = transfer.run().await {
            self.view.send_modify(|view| view.transfer_failure = Some(exit));
        }
    }
}

/// The transfer of one attempt's snapshot and outputs. What is left to do is read off the pod's
/// status, so a new controller goes on where the last one stopped.
struct Transfer<'a> {
    attempt: &'a Attempt,
    cx: &'a Context,
    start: &'a Start,
    archives: ArchiveStore,
}

impl Transfer<'_> {
    /// An error is how the attempt fails, since its pod would wait for ever.
    async fn run(&self) -> Result<(), Exit> {
        let Self { attempt, start, .. } = *self;
        if let Some(snapshot) = &start.plan.submission.snapshot {
            let delivered =
                self.retry_in(UNPACKER, async |exec| self.deliver(exec, snapshot).await);
            delivered.await.map_err(|cause| {
                status::could_not_start(&format!("cannot deliver the snapshot: {cause}"))
            })?;
        }
        if !has_collector(start) {
            return Ok(());
        }
        // A task that ignores a stop is killed together with its collector, so what it has written
        // by then is taken at once.
        let early = async {
            attempt
                .until(|view| view.pod_is(|pod| pod.metadata.deletion_timestamp.is_some()))
                .await;
            let _ = self.retry_in(COLLECTOR, async |exec| self.collect(exec).await).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = attempt.until(|view| view.pod_is(status::have_mains_ended)) => {}
            () = early => {}
        }
        let collected = self.retry_in(COLLECTOR, async |exec| self.collect(exec).await).await;
        let (log_lines, cause) = match collected {
            Ok(log_lines) => (log_lines.unwrap_or_default(), String::new()),
            Err(cause) => (format!("ganger: cannot keep the outputs: {cause}\n"), bounded(&cause)),
        };
        let finish = async |exec: Exec<'_>| {
            exec.run(FINISH, &[&log_lines, &cause], async || Ok(Vec::new()), async |_| Ok(())).await
        };
        self.retry_in(COLLECTOR, finish).await.map(drop).map_err(|cause| {
            let own = attempt.pod().and_then(|pod| status::failure(&pod));
            own.unwrap_or(Exit::OutputsNotKept(bounded(&cause)))
        })
    }

    /// Runs the script once the container runs, and again through outages. `None` if the container
    /// has ended meanwhile.
    async fn retry_in<T>(
        &self,
        container: &str,
        script: impl AsyncFn(Exec<'_>) -> Result<T, ExecError>,
    ) -> Result<Option<T>, String> {
        let Self { attempt, cx, .. } = *self;
        attempt
            .until(|view| is_running(view, container) || view.has_container_exited(container))
            .await;
        let start_within = Duration::from(cx.setup.cluster.start_within);
        let tries = async {
            let mut backoff = Backoff::default();
            let mut deadline = Instant::now() + start_within;
            loop {
                let pod = attempt.pod().unwrap_or_default();
                match script(Exec { cx, pod: &pod, container }).await {
                    Ok(done) => return Ok(Some(done)),
                    // A node that dies loses the attempt, which is no failure of the task's.
                    Err(ExecError::Transient(_))
                        if cx.is_blind.get() || attempt.view.borrow().is_node_silent =>
                    {
                        deadline = Instant::now() + start_within;
                    }
                    Err(ExecError::Transient(_)) if Instant::now() < deadline => {}
                    Err(ExecError::Transient(cause) | ExecError::Permanent(cause)) => {
                        return Err(cause);
                    }
                }
                backoff.wait().await;
            }
        };
        tokio::select! {
            biased;
            () = attempt.until(|view| view.has_container_exited(container)) => Ok(None),
            outcome = tries => outcome,
        }
    }

    async fn deliver(&self, exec: Exec<'_>, snapshot: &SnapshotId) -> Result<(), ExecError> {
        let archives = self.archives.clone();
        let id = snapshot.clone();
        let open = move || {
            let file = archives.open_snapshot(&id)?;
            Ok((file.metadata()?.len(), Arc::new(file)))
        };
        let (size, file): (_, Arc<File>) = on_disk(open).await?;
        let input = async || {
            let file = Arc::clone(&file);
            let mut piece = Vec::with_capacity(PIECE);
            on_disk(move || file.take(PIECE as u64).read_to_end(&mut piece).map(|_| piece)).await
        };
        let size = size.to_string();
        let digest = snapshot.digest.to_string();
        exec.run(DELIVER, &[&size, &digest], input, async |_| Ok(())).await
    }

    /// Stores all that the attempt leaves, and returns lines for the log.
    async fn collect(&self, exec: Exec<'_>) -> Result<String, ExecError> {
        if self.start.writes_items() {
            self.collect_items(&exec).await?;
        }
        if self.start.plan.task(self.start.task).outputs.is_empty() {
            return Ok(String::new());
        }
        self.collect_outputs(exec).await
    }

    /// Stores the items as they were written, up to one byte past their limit.
    async fn collect_items(&self, exec: &Exec<'_>) -> Result<(), ExecError> {
        let Start { job, task, index, number: attempt, .. } = *self.start;
        let most = limits::FOUND_BYTES + 1;
        let mut bytes = Vec::new();
        let keep = async |piece: &[u8]| {
            bytes.extend(&piece[..piece.len().min(most - bytes.len())]);
            Ok(())
        };
        let path = format!("{ITEMS_FOLDER}/{ITEMS_FILE}");
        exec.run(HEAD, &[&path, &most.to_string()], async || Ok(Vec::new()), keep).await?;
        let archives = self.archives.clone();
        on_disk(move || {
            let mut draft = archives.draft_outputs(job)?;
            draft.write_all(&bytes)?;
            publish(draft, &archives.items(job, Source { task, index, attempt }))
        })
        .await
    }

    async fn collect_outputs(&self, exec: Exec<'_>) -> Result<String, ExecError> {
        let Start { job, task, index, number: attempt, .. } = *self.start;
        let spec = self.start.plan.task(task);
        let limits = Limits::STORED;
        let patterns = Patterns::new(&spec.outputs).map_err(io::Error::other)?;
        let base = self.start.plan.spec().outputs_base(spec.workdir.as_deref());
        let base: PathBuf = Path::new(WORK_FOLDER).iter().chain(&base).collect();
        let base = base.to_string_lossy();
        let paths = list(&exec, &base, &patterns).await?;

        let mut names = Vec::new();
        for path in &paths {
            names.extend(b"./");
            names.extend(path.as_os_str().as_bytes());
            names.push(0);
        }
        let archives = self.archives.clone();
        let size = names.len().to_string();
        let (temporary, file) = on_disk(move || {
            let temporary = archives.draft_outputs(job)?;
            temporary.reopen().map(|file| (temporary, Arc::new(file)))
        })
        .await?;
        let mut left = limits.bytes + (paths.len() * MAX_HEADER_BYTES) as u64;
        let store = async |piece: &[u8]| {
            left = left
                .checked_sub(piece.len() as u64)
                .ok_or(ExecError::Permanent(limits.too_large()))?;
            let mut file = Arc::clone(&file);
            let piece = piece.to_vec();
            on_disk(move || file.write_all(&piece)).await
        };
        exec.run(PACK, &[&base, &size], async || Ok(mem::take(&mut names)), store).await?;
        let path = self.archives.outputs(job, Source { task, index, attempt });
        on_disk(move || {
            outputs::check(temporary.as_file()).and_then(|()| publish(temporary, &path))
        })
        .await?;
        Ok(patterns
            .unmatched(&paths)
            .map(|pattern| format!("ganger: no output matches {pattern:?}\n"))
            .collect())
    }
}

/// The paths of the files and links under `base` that match.
async fn list(exec: &Exec<'_>, base: &str, patterns: &Patterns) -> Result<Vec<PathBuf>, ExecError> {
    let mut paths = Vec::new();
    let mut name = Vec::new();
    let keep_matching = async |piece: &[u8]| {
        for part in piece.split_inclusive(|byte| *byte == 0) {
            name.extend(part);
            if name.pop_if(|last| *last == 0).is_some() {
                let path = Path::new(OsStr::from_bytes(name.strip_prefix(b"./").unwrap_or(&name)));
                if patterns.matches(path) {
                    paths.push(path.to_owned());
                }
                name.clear();
            }
            if name.len() > MAX_HEADER_BYTES {
                return Err(ExecError::Permanent("a path is too long".into()));
            }
        }
        // A large folder must not keep the thread from other pods.
        tokio::task::yield_now().await;
        if paths.len() as u64 > Limits::STORED.entries {
            return Err(ExecError::Permanent(Limits::STORED.too_many()));
        }
        Ok(())
    };
    exec.run(LIST, &[base], async || Ok(Vec::new()), keep_matching).await.map(|()| paths)
}
