//! What the server gives an engine that it starts.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use ganger_spec::{Bytes, JobId};

use crate::{Clock, Tenure};

/// Returns false from the moment that another controller may be the leader.
pub type MayAct = Arc<dyn Fn() -> bool + Send + Sync>;

/// The folders, the clock and the identity of the server in which an engine runs.
#[derive(Clone)]
pub struct Context {
    /// A folder for the engine's own files. Only one engine at a time uses it.
    pub run_dir: PathBuf,
    /// The folder of jobs' [logs](crate::log).
    pub log_dir: PathBuf,
    /// On a shared server, the folder that holds a folder for each account.
    pub users: Option<PathBuf>,
    pub quotas: Quotas,
    pub clock: Clock,
    /// A few letters and digits that tell this store's work from that of another Ganger.
    pub installation: String,
    /// The jobs that have not ended. Whatever was made for another job is left over.
    pub live_jobs: Vec<JobId>,
    pub may_act: MayAct,
    pub tenure: Arc<Tenure>,
}

/// How much each account of a shared server may keep on its disks.
#[derive(Debug, Clone, Default)]
pub struct Quotas {
    /// The quota of accounts that have none of their own.
    pub default: Option<Bytes>,
    pub by_account: BTreeMap<String, Bytes>,
}

impl Quotas {
    pub fn of(&self, account: &str) -> Option<Bytes> {
        self.by_account.get(account).copied().or(self.default)
    }
}
