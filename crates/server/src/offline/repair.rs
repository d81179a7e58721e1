//! `ganger server repair`: a new store from what is intact in a damaged one.

use anyhow::bail;
use ganger_client::{Home, Setup};
use ganger_controller::{Controller, InstallationId, schema};
use ganger_engine::Clock;
use ganger_spec::JobId;
use ganger_store::{Sqlite, StoreError};

use crate::controller::Timeline;

/// Repairs the SQLite store of a stopped server. Returns lines that say what was kept and lost.
pub fn repair(home: &Home) -> anyhow::Result<Vec<String>> {
    let _lock = home.lock_stopped()?;
    if let Some(url) = Setup::load(home)?.etcd {
        bail!("the last server here kept its state in {url}, and a repair is for SQLite");
    }

    let salvage = Sqlite::salvage(home.path())?;
    // The damage may be in the very records that the timeline is taken from.
    let timeline = InstallationId::of(&mut salvage.entries.clone(), InstallationId(0))
        .map_err(Into::into)
        .and_then(|installation| Timeline::resume(home, &salvage.entries, installation));
    let now = timeline.map_or_else(|_| Clock::start(), |timeline| timeline.clock).now();
    // A controller is tried on a copy, as it would migrate an older store.
    let opened = Sqlite::open_if(home.path(), schema::refuse_newer)
        .and_then(|store| Controller::open(salvage.entries.clone(), now).map(|_| store));
    match opened {
        Ok(store) if salvage.notes.is_empty() => {
            store.close();
            return Ok(vec!["The store is intact; nothing was changed.".to_owned()]);
        }
        Ok(_) | Err(StoreError::Damaged(_)) => {}
        Err(error) => return Err(error.into()),
    }
    let repaired = ganger_controller::repair(&salvage.entries, JobId(salvage.watermark), now)?;
    let kept_in = Sqlite::replace(home.path(), &repaired.store, repaired.last_job.0)?;

    let mut lines = salvage.notes;
    lines.push(format!("Jobs kept: {}.", repaired.kept));
    if !repaired.lost.is_empty() {
        lines.push(format!("Jobs lost: {}.", ranges(&repaired.lost)));
    }
    if !repaired.suspended.is_empty() {
        lines.push(format!(
            "Jobs suspended, as tasks that had ended might run again: {}. Look at each, then \
             resume or cancel it.",
            ranges(&repaired.suspended)
        ));
    }
    if !repaired.without_environment.is_empty() {
        lines.push(format!(
            "Jobs whose captured environment is lost, and which would run without it: {}.",
            ranges(&repaired.without_environment)
        ));
    }
    lines.push(format!("The damaged files are in {}.", kept_in.display()));
    Ok(lines)
}

/// Lists ascending ids as `1-3, 7`.
fn ranges(ids: &[JobId]) -> String {
    let stretches = ids.chunk_by(|one, next| one.0 + 1 == next.0).map(|stretch| match stretch {
        [first, .., last] => format!("{first}-{last}"),
        _ => stretch[0].to_string(),
    });
    stretches.collect::<Vec<_>>().join(", ")
}
