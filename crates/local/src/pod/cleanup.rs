//! Undoing what a runner set up, once its processes are gone. It can be done any number of times.

use std::{
    env, fs,
    io::{self, ErrorKind},
    os::unix::process::CommandExt,
    process::{Command, Stdio, exit},
    thread,
    time::{Duration, Instant},
};

use ganger_linux::account::{self, Account};
use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use super::{
    Places,
    places::{load, make_folder, store},
    say,
    site::Site,
};
use crate::{
    container::{self, Runtime, delete_after_containers},
    folder::Folder,
    launch::text,
    process::OWN_IMAGE,
    protocol::KeeperId,
};

/// The first argument that makes the program a cleaner.
pub const CLEANER_ARG: &str = "__clean";
pub const CLEAN_UP_RETRY: Duration = Duration::from_secs(5);
const CLEANER_PATIENCE: Duration = Duration::from_secs(60);

/// What a runner is about to set up. It is stored first.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub job: JobId,
    /// Names the attempt's scratch folders.
    pub token: u64,
    pub runtime: Option<Runtime>,
    /// Until this is set, a runtime that does not answer holds nothing up.
    pub has_containers: bool,
}

impl Record {
    pub fn store(&self, places: &Places, keeper: KeeperId) -> io::Result<()> {
        make_folder(&places.records())?;
        store(&places.record(keeper), self)
    }
}

/// For a keeper that is dead, whoever it ran an attempt for. What an account has noted down is
/// undone by a process of that account.
pub fn clean_up_anywhere(places: &Places, keeper: KeeperId) -> io::Result<()> {
    for (account, folder) in account::with_folders(places.users.as_deref()) {
        let own = Places::of_account(&folder);
        if account.act(|| own.record(keeper).exists())
            && !succeeds_as(&account, &cleaner_words(&own, keeper), CLEANER_PATIENCE)?
        {
            return Err(io::Error::other(format!("the cleaner failed for {}", account.name)));
        }
    }
    clean_up(places, keeper)
}

/// Runs our own program as the account, which can hold it up, and must not hold us up with it.
pub fn succeeds_as(account: &Account, words: &[String], patience: Duration) -> io::Result<bool> {
    let mut command = Command::new(OWN_IMAGE);
    command.args(words).env_clear().process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    account.confine(&mut command, "/".as_ref());
    let (mut cleaner, deadline) = (command.spawn()?, Instant::now() + patience);
    while cleaner.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    cleaner.kill()?;
    Ok(cleaner.wait()?.success())
}

/// Fails while a container may remain. Lesser troubles are only mentioned.
fn clean_up(places: &Places, keeper: KeeperId) -> io::Result<()> {
    let path = places.record(keeper);
    if let Some(Record { job, token, runtime, has_containers }) = load(&path)? {
        let used = if has_containers { runtime.as_slice() } else { &[] };
        used.iter().try_for_each(|runtime| container::remove_all(runtime, keeper))?;
        for folder in places.scratch(token) {
            if let Err(error) = delete_after_containers(&folder, used)
                && error.kind() != ErrorKind::NotFound
            {
                mention(&format!("cannot delete all of {}", folder.display()), &error);
            }
        }
        if places.site(job).exists()
            && let Err(error) = Site::lock(places, job)?.leave(keeper, runtime.as_ref())
        {
            mention("cannot remove the job's network", &error);
        }
    }
    fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
}

pub fn describe_stuck(keeper: KeeperId) -> String {
    format!("the containers with the label {}", container::label(keeper))
}

pub fn cleaner_words(places: &Places, keeper: KeeperId) -> Vec<String> {
    vec![CLEANER_ARG.into(), text(places.run_dir()), text(places.log_dir()), keeper.to_string()]
}

pub fn cleaner_main() -> ! {
    let words: Vec<_> = env::args_os().skip(2).collect();
    let [run_dir, log_dir, keeper] = &words[..] else { exit(2) };
    let Ok(keeper) = keeper.to_string_lossy().parse() else { exit(2) };
    let outcome = clean_up(&Places::new(run_dir.as_ref(), log_dir.as_ref()), keeper);
    exit(outcome.inspect_err(|error| mention("cannot clean up", error)).is_err().into())
}

impl Places {
    /// A loss of power can cost a journal, and then no inquest finds the record.
    pub fn clean_up_after_forgotten(self, keepers: &Folder) -> io::Result<()> {
        let (own, keepers) = (self.noted(), Folder::open(keepers.path.clone())?);
        if !own.is_empty() || self.users.is_some() {
            thread::Builder::new().name("cleaner".into()).spawn(move || {
                let accounts = account::with_folders(self.users.as_deref());
                let theirs =
                    accounts.flat_map(|(it, folder)| it.act(|| Self::of_account(&folder).noted()));
                let forgotten =
                    own.into_iter().chain(theirs).filter(|id| !keepers.journal(*id).exists());
                let failures = forgotten.filter_map(|id| clean_up_anywhere(&self, id).err());
                failures.for_each(|error| mention("cannot clean up", &error));
            })?;
        }
        Ok(())
    }

    fn noted(&self) -> Vec<KeeperId> {
        let records = fs::read_dir(self.records()).into_iter().flatten().flatten();
        records.filter_map(|record| record.file_name().to_str()?.parse().ok()).collect()
    }
}

/// A clean-up runs in the server, which keeps a log, or in a cleaner, which does not.
fn mention(what: &str, error: &io::Error) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!("{what}: {error}");
    } else {
        say(format_args!("{what}: {error}"));
    }
}
