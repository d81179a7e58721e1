//! What a state folder remembers of its last server, for one that is started on demand.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::home::Home;

/// The options of a folder's last server that decide where its jobs and its state are.
///
/// The record keeps a server that is started on demand, with no options, from taking the place of
/// one that had some. A folder with no record has the default: the local engine on SQLite.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub is_on_kubernetes: bool,
    pub is_shared: bool,
    /// The store's URL.
    pub etcd: Option<String>,
    pub log_dir: Option<PathBuf>,
}

impl Setup {
    pub fn load(home: &Home) -> anyhow::Result<Self> {
        let path = home.setup();
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => read
                .and_then(|json| Ok(serde_json::from_slice(&json)?))
                .with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Whether the server had the local engine.
    pub fn runs_tasks_here(&self) -> bool {
        !self.is_on_kubernetes
    }

    /// Writes nothing unless it has changed, so a full disk does not keep a server from starting.
    pub fn save(&self, home: &Home) -> anyhow::Result<()> {
        if Self::load(home).is_ok_and(|last| last == *self) {
            return Ok(());
        }
        let path = home.setup();
        let draft = path.with_extension("draft");
        let written = fs::write(&draft, serde_json::to_vec(self)?);
        let written = written.and_then(|()| fs::rename(draft, &path));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Fails unless a server with no options would carry on the work of the last.
    pub fn check_starts_on_demand(&self, home: &Home) -> anyhow::Result<()> {
        let mut options = Vec::new();
        if self.is_on_kubernetes {
            options.push("--engine kubernetes".to_owned());
        }
        if let Some(url) = &self.etcd {
            options.push(format!("--store {url}"));
        }
        if self.is_shared {
            options.push("--shared".to_owned());
        }
        if !options.is_empty() {
            bail!(
                "no server is running in {}, and none is started on demand, as the last one ran \
                 with {}. Start that one again, or use --server; a plain `ganger serve` makes \
                 this folder a local one",
                home.path().display(),
                options.join(" ")
            );
        }
        Ok(())
    }
}
