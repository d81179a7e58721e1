//! Keeping the state folder whole while the server runs.
//!
//! People delete such folders, and so do the programs that clean `/tmp`. The server and its keepers
//! still have the files that matter most open, so they put those back, and say what is gone.

mod deletions;
mod pings;
mod sockets;

use std::{fs::File, mem, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use ganger_api::Error;
use ganger_client::Setup;
use ganger_linux::is_at;

use self::{deletions::Deletions, pings::Pings, sockets::Sockets};
use crate::{
    StoreConfig,
    leader::{LeaderState, rescue},
    listener::Dispatcher,
    os::blocking,
    term::Term,
};

/// The pause after a check that could not finish.
const RETRY_BACKOFF: Duration = Duration::from_secs(1);

/// Holds the state folder's lock and sockets, and checks the folder after each deletion or ping.
///
/// The lock is taken back before anything else is restored, so two servers never share a folder.
pub struct FolderMonitor {
    dispatcher: Arc<Dispatcher>,
    setup: Setup,
    /// The lock is never closed, since the end of the process is what `server stop` waits for.
    lock: mem::ManuallyDrop<File>,
    sockets: Sockets,
    writes_server_log: bool,
    /// What has been found missing, and not yet told of.
    missing: Vec<Part>,
}

/// Something that can be deleted, in the order in which losses are reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Folder,
    Store,
    Logs,
    Run,
    Lock,
    Socket,
}

impl FolderMonitor {
    /// Notes the server's set-up in the folder, and opens its sockets.
    pub fn start(
        dispatcher: Arc<Dispatcher>,
        setup: Setup,
        lock: mem::ManuallyDrop<File>,
    ) -> anyhow::Result<Self> {
        let home = &dispatcher.server.home;
        setup.save(home)?;
        let writes_server_log = standard_error().is_ok_and(|file| is_at(&file, &home.server_log()));
        let sockets = Sockets::open(&dispatcher)?;
        Ok(Self { dispatcher, setup, lock, sockets, writes_server_log, missing: Vec::new() })
    }

    /// Returns only if another server has taken the folder.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let pings = Pings::listen(&self.dispatcher.server);
        let deletions = Deletions::new();
        let mut ping = None;
        let mut last_error = None;
        deletions.watch(&self.watched_folders());
        loop {
            match self.check().await {
                Ok(()) => last_error = None,
                Err(error) if error.is::<Displaced>() => return Err(error),
                Err(error) => {
                    let text = format!("{error:#}");
                    if !self.missing.is_empty() && last_error.as_ref() != Some(&text) {
                        tracing::warn!("cannot put back what was deleted, and will retry: {text}");
                    }
                    last_error = Some(text);
                }
            }
            deletions.watch(&self.watched_folders());
            // Closing the stream tells the client to look again.
            drop(ping.take());
            tokio::select! {
                () = deletions.have_ended() => {}
                caller = pings.next() => ping = Some(caller),
                () = tokio::time::sleep(RETRY_BACKOFF), if last_error.is_some() => {}
            }
        }
    }

    fn watched_folders(&self) -> Vec<PathBuf> {
        let server = &self.dispatcher.server;
        let mut folders = vec![
            server.home.path().to_owned(),
            server.home.run(),
            server.home.run().join("keepers"),
        ];
        folders.extend(server.task_socket().parent().map(Into::into));
        folders.extend(server.sharing.as_ref().map(|sharing| sharing.folder.path().into()));
        folders.push(server.log_dir.clone());
        // While a folder is open, as the engine may have this one, inotify reports its deletion
        // only in the folder above.
        if let Ok(log_dir) = server.log_dir.canonicalize() {
            folders.extend(log_dir.parent().map(Into::into));
        }
        folders
    }

    async fn check(&mut self) -> anyhow::Result<()> {
        self.restore_folders()?;
        let state = self.dispatcher.leader.borrow().clone();
        match state {
            LeaderState::Leading { term, .. } => self.restore_work(&term).await?,
            LeaderState::NoLeader(why)
                if matches!(self.dispatcher.server.store, StoreConfig::Sqlite) =>
            {
                bail!(why)
            }
            LeaderState::NoLeader(_) | LeaderState::Following(_) => {}
        }
        if self.sockets.reopen_deleted(&self.dispatcher)? {
            self.missing.push(Part::Socket);
        }
        self.report();
        Ok(())
    }

    /// The lock comes first, to keep a second server out.
    fn restore_folders(&mut self) -> anyhow::Result<()> {
        let server = Arc::clone(&self.dispatcher.server);
        let home = &server.home;
        let folders =
            [(Part::Folder, home.path()), (Part::Logs, &server.log_dir), (Part::Run, &home.run())];
        let missing: Vec<_> =
            folders.iter().filter(|(_, path)| !path.exists()).map(|(part, _)| *part).collect();
        let has_lock = is_at(&self.lock, &home.serving_lock_path());
        let has_users = server.users().is_none_or(|users| users.exists());
        if missing.is_empty() && has_lock && has_users {
            return self.restore_server_log();
        }
        self.missing.extend(missing);
        if let Some(sharing) = &server.sharing {
            sharing.folder.prepare()?;
        }
        home.prepare()?;
        if !has_lock {
            self.missing.push(Part::Lock);
            self.lock = mem::ManuallyDrop::new(home.lock_serving()?.ok_or(Displaced)?);
        }
        server.prepare_logs()?;
        server.tailer.watch_again();
        self.setup.save(home)?;
        server.engine.remember(home);
        self.restore_server_log()
    }

    fn restore_server_log(&self) -> anyhow::Result<()> {
        let home = &self.dispatcher.server.home;
        if self.writes_server_log && !home.server_log().exists() {
            let log = home.open_server_log()?;
            rustix::stdio::dup2_stdout(&log).and_then(|()| rustix::stdio::dup2_stderr(&log))?;
        }
        Ok(())
    }

    /// The keepers come first: rescuing the store starts a new engine, which must find them.
    async fn restore_work(&mut self, term: &Arc<Term>) -> anyhow::Result<()> {
        let restoring = term.controller.ask(|thread| {
            thread.timeline.restore_file();
            Ok(thread.engine.restore_files())
        });
        if let Some(restoring) = restoring.await?
            && blocking(|| restoring().map_err(Error::unavailable)).await?
        {
            self.missing.push(Part::Run);
        }
        if matches!(term.server.store, StoreConfig::Sqlite)
            && !rescue::has_all_files(&term.server.home)
        {
            self.missing.push(Part::Store);
            let mut leader = self.dispatcher.leader.clone();
            rescue::begin(term).await.context("cannot copy the store")?;
            let is_next_term =
                |state: &LeaderState| state.term().is_some_and(|next| !Arc::ptr_eq(term, next));
            leader.wait_for(is_next_term).await?;
        }
        Ok(())
    }

    fn report(&mut self) {
        let mut parts = mem::take(&mut self.missing);
        parts.sort_unstable();
        parts.dedup();
        if parts.first() == Some(&Part::Folder) {
            parts.truncate(1);
        }
        for part in parts {
            self.dispatcher.server.warn(format!("{} was deleted; {}", part.name(), part.outcome()));
        }
    }
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Folder => "the state folder",
            Self::Store => "a file of the store",
            Self::Logs => "the log folder",
            Self::Run => "the `run` folder, or a file in it,",
            Self::Lock => "the server's lock",
            Self::Socket => "a socket",
        }
    }

    fn outcome(self) -> &'static str {
        match self {
            Self::Folder => {
                "jobs, their history and the logs of running tasks are restored, but other logs, \
                 outputs, snapshots, checkpoints and config.yaml are gone"
            }
            Self::Logs => {
                "the logs of running tasks are restored, but other logs, outputs and snapshots are gone"
            }
            Self::Store | Self::Run | Self::Lock | Self::Socket => "it is restored",
        }
    }
}

/// The error with which a server gives up a state folder that is no longer its own.
#[derive(Debug, thiserror::Error)]
#[error("the state folder was deleted, and another server has made it anew")]
pub struct Displaced;

fn standard_error() -> std::io::Result<File> {
    Ok(std::os::fd::AsFd::as_fd(&std::io::stderr()).try_clone_to_owned()?.into())
}
