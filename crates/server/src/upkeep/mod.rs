//! Keeping the state folder whole while the server runs.
//!
//! People delete such folders, and so do the programs that clean `/tmp`. The server and its keepers
//! still have the files that matter most open, so they put those back, and say what is gone.

mod deletions;
pub mod knock;
pub mod rescue;
mod sockets;

use std::{fs::File, mem, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use ganger_api::Error;
use ganger_client::Setup;
use ganger_linux::is_at;

use self::{deletions::Deletions, knock::Knocks, sockets::Sockets};
use crate::{
    StoreConfig,
    app::{App, blocking},
    front::Front,
    office::Seat,
};

/// After a check that could not finish.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// All that a running server has in its state folder.
pub struct Upkeep {
    front: Arc<Front>,
    setup: Setup,
    /// It is never closed, since the end of the process is what `server stop` waits for.
    lock: mem::ManuallyDrop<File>,
    sockets: Sockets,
    writes_server_log: bool,
    /// What has been found missing, and not yet told of.
    missing: Vec<Part>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Folder,
    Store,
    Logs,
    Run,
    Lock,
    Socket,
}

impl Upkeep {
    /// Notes the server's set-up in the folder, and opens its sockets.
    pub fn begin(
        front: Arc<Front>,
        setup: Setup,
        lock: mem::ManuallyDrop<File>,
    ) -> anyhow::Result<Self> {
        let home = &front.host.home;
        setup.remember(home)?;
        let writes_server_log = standard_error().is_ok_and(|file| is_at(&file, &home.server_log()));
        let sockets = Sockets::open(&front)?;
        Ok(Self { front, setup, lock, sockets, writes_server_log, missing: Vec::new() })
    }

    /// Returns only if another server has taken the folder.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let knocks = Knocks::listen(&self.front.host);
        let deletions = Deletions::new();
        let (mut knock, mut complaint) = (None, None);
        deletions.watch(&self.watched_folders());
        loop {
            match self.check().await {
                Ok(()) => complaint = None,
                Err(error) if error.is::<Displaced>() => return Err(error),
                Err(error) => {
                    let text = format!("{error:#}");
                    if !self.missing.is_empty() && complaint.as_ref() != Some(&text) {
                        tracing::warn!("cannot put back what was deleted, and will retry: {text}");
                    }
                    complaint = Some(text);
                }
            }
            deletions.watch(&self.watched_folders());
            // Its closing tells the client to look again.
            drop(knock.take());
            tokio::select! {
                () = deletions.have_ended() => {}
                caller = knocks.next() => knock = Some(caller),
                () = tokio::time::sleep(RETRY_AFTER), if complaint.is_some() => {}
            }
        }
    }

    fn watched_folders(&self) -> Vec<PathBuf> {
        let host = &self.front.host;
        let mut folders =
            vec![host.home.path().to_owned(), host.home.run(), host.home.run().join("keepers")];
        folders.extend(host.task_socket().parent().map(Into::into));
        folders.extend(host.sharing.as_ref().map(|sharing| sharing.folder.path().into()));
        folders.push(host.logs.clone());
        folders
    }

    async fn check(&mut self) -> anyhow::Result<()> {
        self.restore_folders()?;
        let seat = self.front.seats.borrow().clone();
        match seat {
            Seat::Leading { app, .. } => self.restore_work(&app).await?,
            Seat::Vacant(why) if matches!(self.front.host.store, StoreConfig::Sqlite) => bail!(why),
            Seat::Vacant(_) | Seat::Following(_) => {}
        }
        if self.sockets.reopen_deleted(&self.front)? {
            self.missing.push(Part::Socket);
        }
        self.report();
        Ok(())
    }

    /// The lock comes first, to keep a second server out.
    fn restore_folders(&mut self) -> anyhow::Result<()> {
        let host = Arc::clone(&self.front.host);
        let home = &host.home;
        let folders =
            [(Part::Folder, home.path()), (Part::Logs, &host.logs), (Part::Run, &home.run())];
        let missing: Vec<_> =
            folders.iter().filter(|(_, path)| !path.exists()).map(|(part, _)| *part).collect();
        let has_lock = is_at(&self.lock, &home.serving_lock_path());
        let has_users = host.users().is_none_or(|users| users.exists());
        if missing.is_empty() && has_lock && has_users {
            return self.restore_server_log();
        }
        self.missing.extend(missing);
        if let Some(sharing) = &host.sharing {
            sharing.folder.prepare()?;
        }
        home.prepare()?;
        if !has_lock {
            self.missing.push(Part::Lock);
            self.lock = mem::ManuallyDrop::new(home.lock_serving()?.ok_or(Displaced)?);
        }
        host.prepare_logs()?;
        host.tailer.watch_again();
        self.setup.remember(home)?;
        host.engine.remember(home);
        self.restore_server_log()
    }

    fn restore_server_log(&self) -> anyhow::Result<()> {
        let home = &self.front.host.home;
        if self.writes_server_log && !home.server_log().exists() {
            let log = home.open_server_log()?;
            rustix::stdio::dup2_stdout(&log).and_then(|()| rustix::stdio::dup2_stderr(&log))?;
        }
        Ok(())
    }

    /// The keepers come first: rescuing the store starts a new engine, which must find them.
    async fn restore_work(&mut self, app: &Arc<App>) -> anyhow::Result<()> {
        let restoring = app.driver.ask(|driver| {
            driver.timeline.restore_file();
            Ok(driver.engine.restore_files())
        });
        if let Some(restoring) = restoring.await?
            && blocking(|| restoring().map_err(Error::unavailable)).await?
        {
            self.missing.push(Part::Run);
        }
        if matches!(app.host.store, StoreConfig::Sqlite) && !rescue::has_all_files(&app.host.home) {
            self.missing.push(Part::Store);
            let mut seats = self.front.seats.clone();
            rescue::begin(app).await.context("cannot copy the store")?;
            let is_next_term = |seat: &Seat| matches!(seat, Seat::Leading { app: next, .. } if !Arc::ptr_eq(app, next));
            seats.wait_for(is_next_term).await?;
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
            self.front.host.warn(format!("{} was deleted; {}", part.name(), part.outcome()));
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

#[derive(Debug, thiserror::Error)]
#[error("the state folder was deleted, and another server has made it anew")]
pub struct Displaced;

fn standard_error() -> std::io::Result<File> {
    Ok(std::os::fd::AsFd::as_fd(&std::io::stderr()).try_clone_to_owned()?.into())
}
