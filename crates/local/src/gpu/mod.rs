//! The machine's GPUs: which are handed out, and which of those somebody else is using.

mod choice;
mod nvml;
#[cfg(test)]
mod tests;
mod watch;

use std::env;

use self::nvml::Driver;
pub use self::watch::Watch;

pub struct Gpus {
    /// What to put in `CUDA_VISIBLE_DEVICES` for each.
    pub ids: Vec<String>,
    /// `None` if the GPUs are only declared.
    driver: Option<Driver>,
}

/// Those that a server which is started on demand would hand out.
pub fn on_demand(declared: Option<u16>) -> Vec<String> {
    let found = load_driver().as_ref().map(Driver::uuids).unwrap_or_default();
    choice::choose(&found, None, declared)
}

fn load_driver() -> Option<Driver> {
    for library in nvml::LIBRARIES {
        match Driver::load(library.as_ref()) {
            Ok(Some(driver)) => return Some(driver),
            Ok(None) => {}
            Err(error) => log::warn!("cannot look for GPUs: {error}"),
        }
    }
    None
}

impl Gpus {
    /// `declared` caps the devices that are found, and stands in for them if there are none.
    pub fn find(declared: Option<u16>) -> Self {
        let visible = env::var_os("CUDA_VISIBLE_DEVICES");
        let visible = visible.as_ref().map(|list| list.to_string_lossy());
        let wanted = declared != Some(0) && visible.as_deref() != Some("");
        let driver = if wanted { load_driver() } else { None };
        let found = driver.as_ref().map(Driver::uuids).unwrap_or_default();
        let ids = choice::choose(&found, visible.as_deref(), declared);
        if let Some(count) = declared.filter(|count| ids.len() < usize::from(*count)) {
            let bound = if visible.is_some() { "CUDA_VISIBLE_DEVICES" } else { "this machine" };
            log::warn!("--gpus is {count}, but {bound} allows only {}", ids.len());
        }
        Self { driver: driver.filter(|_| ids.iter().any(|id| found.contains(id))), ids }
    }
}
