//! The two traits through which the server uses any engine.

use std::{io, path::Path, pin::Pin, sync::Arc};

use ganger_api::{EngineKind, Error, Supervision};
use ganger_archive::ArchiveStore;
use ganger_spec::{Bytes, Env, JobId, Span, TaskSpec};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{AttemptId, Context, Effect, Needs, Plan, Predecessor, Report, RunAs, Submission};

/// Takes an engine's reports. It is called from the engine's own thread, and never blocks.
pub type Reporter = Box<dyn Fn(Vec<Report>) + Send>;

/// An engine as it is configured. It lasts as long as the server's process, and holds no attempt:
/// each term as leader [starts](Self::start) a [`RunningEngine`] for that.
pub trait Engine: Send + Sync {
    fn kind(&self) -> EngineKind;

    /// Whether tasks share the server's files, accounts, sockets and ports. If so, no other
    /// controller could take them over, and the engine never waits for a network. If not, the
    /// engine may be slow or cut off.
    fn runs_tasks_here(&self) -> bool;

    /// Removes from a submitter's environment whatever tasks must not inherit.
    fn filter_environment(&self, captured: &mut Env);

    /// Fits a valid job to the engine, or says why it cannot run there. It may block for a while.
    fn admit(&self, submission: &mut Submission) -> Result<Needs, Error>;

    /// Takes out of a task what [`admit`](Self::admit) added for the engine's own use, so that it
    /// can be shown, and admitted again.
    fn restore_task(&self, _task: &mut TaskSpec) {}

    /// Adopts what earlier engines left running. Nothing is reported before the first
    /// [`Effect::Resync`], and that is answered soon.
    fn start(&self, context: Context, report: Reporter) -> io::Result<Box<dyn RunningEngine>>;

    /// Makes an empty store, which has this id, the holder of its installation. It blocks until an
    /// earlier holder's lease has run out, and fails if that one is alive. `None` if the store is to
    /// be an installation of its own.
    fn succeed(&self, _store: &str) -> io::Result<Option<Predecessor>> {
        Ok(None)
    }

    /// The namespace of jobs that name none, where there are namespaces.
    fn default_namespace(&self) -> Option<&str> {
        None
    }

    /// A time limit that the task's running attempts keep, whatever the core's `timeout` becomes.
    fn fixed_deadline(&self, _task: &TaskSpec) -> Option<Span> {
        None
    }

    /// Connects to the input of the job's task, which must have `input` and be running.
    fn attach(&self, _plan: Arc<Plan>) -> Connecting {
        Box::pin(async { Err(Error::conflict("this engine's tasks take no input")) })
    }

    /// Where a job that runs as another account has its outputs, if not with the server's own.
    fn archives_of_account(&self, _owner: &RunAs, _job: JobId) -> Option<ArchiveStore> {
        None
    }

    /// How much an account keeps on the server's disks. It may block for long.
    fn disk_used_by(&self, _owner: &RunAs, _run_dir: &Path, _log_dir: &Path) -> io::Result<Bytes> {
        Ok(Bytes(0))
    }
}

/// An engine at work, which keeps [the contract](crate#the-contract). No method blocks, as the
/// controller's thread calls them. Dropping it shuts it down, and its attempts go on.
pub trait RunningEngine {
    fn apply(&self, effects: Vec<Effect>);

    /// Opens a session inside a running attempt, for `ganger exec`.
    fn exec(&self, plan: Arc<Plan>, attempt: AttemptId) -> Connecting;

    /// `None` if the engine cannot measure what attempts use while they run.
    fn meter(&self) -> Option<crate::Meter> {
        None
    }

    /// Deletes, in the background, whatever the engine still keeps for a job that is removed.
    fn discard(&self, _job: JobId) {}

    /// Puts back those of the engine's files that were deleted. `None` if it keeps no files.
    fn restore_files(&self) -> Option<Restoring> {
        None
    }

    /// How tasks are kept apart from the server, if that is the engine's business.
    fn supervision(&self) -> Option<Supervision> {
        None
    }
}

/// Blocks until an engine's files are back, and says whether any was missing.
pub type Restoring = Box<dyn FnOnce() -> io::Result<bool> + Send>;

/// A session with a process in an attempt. Lines of [`ganger_api::SessionInput`] are written to
/// it, and lines of [`ganger_api::SessionOutput`] are read.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// A session that is being opened. It must be awaited in a tokio runtime.
pub type Connecting = Pin<Box<dyn Future<Output = Result<Box<dyn Connection>, Error>> + Send>>;
