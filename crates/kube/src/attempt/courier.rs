//! Bringing a pod its snapshot, and taking its outputs. What is left to do is read off the pod's
//! status, so a new controller goes on where the last one stopped.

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

use ganger_archive::{Limits, Shelf, Source, outputs, publish};
use ganger_engine::{Exit, Start};
use ganger_spec::{Patterns, SnapshotId, WORK_FOLDER};
use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;

use super::{
    Attempt, View,
    exec::{Exec, Mishap, PIECE},
    status::{self, bounded},
};
use crate::{
    api::Backoff,
    build::cargo::{COLLECTOR, DELIVER, DISMISS, LIST, PACK, UNPACKER},
    world::World,
};

/// More than an archive adds to each file, and than any path has.
const LONGEST_HEAD: usize = 8 << 10;

/// The engine's one thread follows every pod, so it never waits for the disk.
async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Mishap> {
    Ok(ganger_blocking::run(work).await??)
}

fn shows(view: &View, holds: impl Fn(&Pod) -> bool) -> bool {
    view.pod.as_deref().is_some_and(holds)
}

fn is_running(view: &View, container: &str) -> bool {
    shows(view, |pod| {
        let mut found = status::containers(pod).filter(|it| it.name == container);
        found.any(|it| status::has_begun(it) && status::termination(it).is_none())
    })
}

fn has_ended(view: &View, container: &str) -> bool {
    shows(view, |pod| {
        status::containers(pod).any(|it| it.name == container && status::termination(it).is_some())
    })
}

impl Attempt {
    /// It is dropped when the pod ends. It goes by the core's order, which others cannot edit.
    pub(super) async fn carry(&self, world: &World) {
        self.until(|view| view.cargo.is_some()).await;
        let Some(start) = self.view.borrow().cargo.clone() else { return };
        let courier = Courier {
            attempt: self,
            world,
            start: &start,
            shelf: Shelf::new(&world.setup.log_dir),
        };
        if let Err(exit) = courier.run().await {
            self.view.send_modify(|view| view.doom = Some(exit));
        }
    }
}

struct Courier<'a> {
    attempt: &'a Attempt,
    world: &'a World,
    start: &'a Start,
    shelf: Shelf,
}

impl Courier<'_> {
    /// An error is how the attempt fails, since its pod would wait for ever.
    async fn run(&self) -> Result<(), Exit> {
        let Self { attempt, start, .. } = *self;
        if let Some(snapshot) = &start.plan.submission.snapshot {
            let delivered = self.insist(UNPACKER, async |exec| self.deliver(exec, snapshot).await);
            delivered.await.map_err(|cause| {
                status::could_not_start(&format!("cannot deliver the snapshot: {cause}"))
            })?;
        }
        if start.plan.task(start.task).outputs.is_empty() {
            return Ok(());
        }
        // A task that ignores a stop is killed together with its collector, so what it has written
        // by then is taken at once.
        let early = async {
            attempt.until(|view| shows(view, |it| it.metadata.deletion_timestamp.is_some())).await;
            let _ = self.insist(COLLECTOR, async |exec| self.collect(exec).await).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = attempt.until(|view| shows(view, status::have_mains_ended)) => {}
            () = early => {}
        }
        let (notes, cause) = match self
            .insist(COLLECTOR, async |exec| self.collect(exec).await)
            .await
        {
            Ok(notes) => (notes.unwrap_or_default(), String::new()),
            Err(cause) => (format!("ganger: cannot keep the outputs: {cause}\n"), bounded(&cause)),
        };
        let dismiss = async |exec: Exec<'_>| {
            exec.run(DISMISS, &[&notes, &cause], async || Ok(Vec::new()), async |_| Ok(())).await
        };
        self.insist(COLLECTOR, dismiss).await.map(drop).map_err(|cause| {
            let own = attempt.pod().and_then(|pod| status::failure(&pod));
            own.unwrap_or(Exit::OutputsNotKept(bounded(&cause)))
        })
    }

    /// Once the container runs, and through outages. `None` if it has ended meanwhile.
    async fn insist<T>(
        &self,
        container: &str,
        step: impl AsyncFn(Exec<'_>) -> Result<T, Mishap>,
    ) -> Result<Option<T>, String> {
        let Self { attempt, world, .. } = *self;
        attempt.until(|view| is_running(view, container) || has_ended(view, container)).await;
        let patience = Duration::from(world.setup.cluster.start_within);
        let tries = async {
            let (mut backoff, mut deadline) = (Backoff::default(), Instant::now() + patience);
            loop {
                let pod = attempt.pod().unwrap_or_default();
                match step(Exec { world, pod: &pod, container }).await {
                    Ok(done) => return Ok(Some(done)),
                    // A node that dies loses the attempt, which is no failure of the task's.
                    Err(Mishap::Passing(_))
                        if world.is_blind() || attempt.view.borrow().is_node_silent =>
                    {
                        deadline = Instant::now() + patience;
                    }
                    Err(Mishap::Passing(_)) if Instant::now() < deadline => {}
                    Err(Mishap::Passing(cause) | Mishap::Final(cause)) => return Err(cause),
                }
                backoff.wait().await;
            }
        };
        tokio::select! {
            biased;
            () = attempt.until(|view| has_ended(view, container)) => Ok(None),
            outcome = tries => outcome,
        }
    }

    async fn deliver(&self, exec: Exec<'_>, snapshot: &SnapshotId) -> Result<(), Mishap> {
        let (shelf, id) = (self.shelf.clone(), snapshot.clone());
        let open = move || {
            shelf.open_snapshot(&id).and_then(|it| Ok((it.metadata()?.len(), Arc::new(it))))
        };
        let (size, file): (_, Arc<File>) = on_disk(open).await?;
        let input = async || {
            let (file, mut piece) = (Arc::clone(&file), Vec::with_capacity(PIECE));
            on_disk(move || file.take(PIECE as u64).read_to_end(&mut piece).map(|_| piece)).await
        };
        let (size, digest) = (size.to_string(), snapshot.digest.to_string());
        exec.run(DELIVER, &[&size, &digest], input, async |_| Ok(())).await
    }

    /// Returns lines for the log.
    async fn collect(&self, exec: Exec<'_>) -> Result<String, Mishap> {
        let Start { job, task, index, number: attempt, .. } = *self.start;
        let (spec, limits) = (self.start.plan.task(task), Limits::STORED);
        let patterns = Patterns::new(&spec.outputs).map_err(io::Error::other)?;
        let base = self.start.plan.spec().outputs_base(spec.workdir.as_deref());
        let base: PathBuf = Path::new(WORK_FOLDER).iter().chain(&base).collect();
        let base = base.to_string_lossy();
        let paths = list(&exec, &base, &patterns).await?;

        let named = paths.iter().flat_map(|it| [b"./", it.as_os_str().as_bytes(), b"\0"]);
        let mut names: Vec<u8> = named.flatten().copied().collect();
        let (shelf, size) = (self.shelf.clone(), names.len().to_string());
        let (draft, file) = on_disk(move || {
            let draft = shelf.draft_outputs(job)?;
            draft.reopen().map(|file| (draft, Arc::new(file)))
        })
        .await?;
        let mut left = limits.bytes + (paths.len() * LONGEST_HEAD) as u64;
        let store = async |piece: &[u8]| {
            left = left.checked_sub(piece.len() as u64).ok_or(Mishap::Final(limits.too_large()))?;
            let (mut file, piece) = (Arc::clone(&file), piece.to_vec());
            on_disk(move || file.write_all(&piece)).await
        };
        exec.run(PACK, &[&base, &size], async || Ok(mem::take(&mut names)), store).await?;
        let path = self.shelf.outputs(job, Source { task, index, attempt });
        on_disk(move || outputs::check(draft.as_file()).and_then(|()| publish(draft, &path)))
            .await?;
        Ok(patterns
            .unmatched(&paths)
            .map(|it| format!("ganger: no output matches {it:?}\n"))
            .collect())
    }
}

/// The files and links that match.
async fn list(exec: &Exec<'_>, base: &str, patterns: &Patterns) -> Result<Vec<PathBuf>, Mishap> {
    let (mut paths, mut name) = (Vec::new(), Vec::new());
    let sift = async |piece: &[u8]| {
        for part in piece.split_inclusive(|byte| *byte == 0) {
            name.extend(part);
            if name.pop_if(|last| *last == 0).is_some() {
                let path = Path::new(OsStr::from_bytes(name.strip_prefix(b"./").unwrap_or(&name)));
                paths.extend(patterns.matches(path).then(|| path.to_owned()));
                name.clear();
            }
            if name.len() > LONGEST_HEAD {
                return Err(Mishap::Final("a path is too long".into()));
            }
        }
        // A large folder must not keep the thread from other pods.
        tokio::task::yield_now().await;
        match paths.len() as u64 > Limits::STORED.entries {
            true => Err(Mishap::Final(Limits::STORED.too_many())),
            false => Ok(()),
        }
    };
    exec.run(LIST, &[base], async || Ok(Vec::new()), sift).await.map(|()| paths)
}
