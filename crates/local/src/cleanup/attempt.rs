//! Undoing what a runner set up, once its processes are gone. A cleanup can be done any number of
//! times.

use std::{
    env, fs,
    io::{self, ErrorKind},
    process::exit,
    thread,
    time::Duration,
};

use ganger_linux::account;
use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use super::as_account::succeeds_as;
use crate::{
    container::{self, Runtime, delete_after_containers},
    keeper_id::KeeperId,
    pod::JobResources,
    protocol::KeeperDir,
    state::{StateDirs, load_json, make_folder, path_text, store_json},
    task_log::log_line,
};

/// The first argument that makes the program a cleaner.
pub const CLEANER_ARG: &str = "__clean";
pub const CLEAN_UP_RETRY: Duration = Duration::from_secs(5);
const CLEANER_TIMEOUT: Duration = Duration::from_secs(60);

/// What a runner is about to set up. The record is stored first and deleted last, so whoever dies,
/// nothing is left that no record leads to. Later releases read it.
#[derive(Serialize, Deserialize)]
pub struct CleanupRecord {
    pub job: JobId,
    /// Names the attempt's scratch folders.
    #[serde(rename = "token")]
    pub scratch_id: u64,
    pub runtime: Option<Runtime>,
    /// Whether the attempt may have containers. If not, a runtime that does not answer holds
    /// nothing up.
    pub has_containers: bool,
}

impl CleanupRecord {
    pub fn store(&self, dirs: &StateDirs, keeper: KeeperId) -> io::Result<()> {
        make_folder(&dirs.records())?;
        store_json(&dirs.record(keeper), self)
    }
}

/// Cleans up after a dead keeper, whoever it ran an attempt for. What an account has recorded is
/// undone by a process of that account.
pub fn clean_up_anywhere(dirs: &StateDirs, keeper: KeeperId) -> io::Result<()> {
    for (account, folder) in account::with_folders(dirs.users.as_deref()) {
        let own = StateDirs::of_account(&folder);
        if account.act(|| own.record(keeper).exists())
            && !succeeds_as(&account, &cleaner_words(&own, keeper), CLEANER_TIMEOUT)?
        {
            return Err(io::Error::other(format!("the cleaner failed for {}", account.name)));
        }
    }
    clean_up(dirs, keeper)
}

/// Fails while a container may remain. Lesser troubles only cause a warning.
fn clean_up(dirs: &StateDirs, keeper: KeeperId) -> io::Result<()> {
    let path = dirs.record(keeper);
    if let Some(CleanupRecord { job, scratch_id, runtime, has_containers }) = load_json(&path)? {
        let used = if has_containers { runtime.as_slice() } else { &[] };
        for runtime in used {
            container::remove_all(runtime, keeper)?;
        }
        for folder in dirs.scratch(scratch_id) {
            if let Err(error) = delete_after_containers(&folder, used)
                && error.kind() != ErrorKind::NotFound
            {
                warn(&format!("cannot delete all of {}", folder.display()), &error);
            }
        }
        if dirs.job_resources(job).exists()
            && let Err(error) = JobResources::lock(dirs, job)?.leave(keeper, runtime.as_ref())
        {
            warn("cannot remove the job's network", &error);
        }
    }
    fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
}

/// Names what a cleanup that keeps failing has left, for people to read.
pub fn describe_stuck(keeper: KeeperId) -> String {
    format!("the containers with the label {}", container::label(keeper))
}

/// The arguments that make our program clean up after `keeper`.
pub fn cleaner_words(dirs: &StateDirs, keeper: KeeperId) -> Vec<String> {
    vec![
        CLEANER_ARG.into(),
        path_text(dirs.run_dir()),
        path_text(dirs.log_dir()),
        keeper.to_string(),
    ]
}

pub fn cleaner_main() -> ! {
    let words: Vec<_> = env::args_os().skip(2).collect();
    let [run_dir, log_dir, keeper] = &words[..] else { exit(2) };
    let Ok(keeper) = keeper.to_string_lossy().parse() else { exit(2) };
    let outcome = clean_up(&StateDirs::new(run_dir.as_ref(), log_dir.as_ref()), keeper);
    if let Err(error) = outcome {
        warn("cannot clean up", &error);
        exit(1);
    }
    exit(0)
}

/// Starts a thread that cleans up after keepers whose journals are gone. A loss of power can cost a
/// journal, and then nothing else leads to the keeper's record.
pub fn clean_up_after_forgotten(dirs: StateDirs, keepers: &KeeperDir) -> io::Result<()> {
    let mut recorded = keepers_with_records(&dirs);
    if recorded.is_empty() && dirs.users.is_none() {
        return Ok(());
    }
    let keepers = KeeperDir::open(keepers.path.clone())?;
    thread::Builder::new().name("cleaner".into()).spawn(move || {
        for (account, folder) in account::with_folders(dirs.users.as_deref()) {
            recorded.extend(account.act(|| keepers_with_records(&StateDirs::of_account(&folder))));
        }
        for keeper in recorded {
            if !keepers.journal(keeper).exists()
                && let Err(error) = clean_up_anywhere(&dirs, keeper)
            {
                warn("cannot clean up", &error);
            }
        }
    })?;
    Ok(())
}

fn keepers_with_records(dirs: &StateDirs) -> Vec<KeeperId> {
    let records = fs::read_dir(dirs.records()).into_iter().flatten().flatten();
    records.filter_map(|record| record.file_name().to_str()?.parse().ok()).collect()
}

/// A cleanup runs in the server, which keeps a log, or in a cleaner, which has only the attempt's.
fn warn(what: &str, error: &io::Error) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!("{what}: {error}");
    } else {
        log_line(format_args!("{what}: {error}"));
    }
}
