//! The machine's GPUs: which are handed out, and which of those somebody else is using.

mod choice;
mod nvml;
#[cfg(test)]
mod tests;
mod users;
mod watch;

use std::{env, sync::Arc};

use ganger_spec::Env;

use self::nvml::Driver;
pub use self::{choice::is_mig_instance, nvml::Reading, watch::GpuWatch};
use crate::variables::{GPU_VARIABLE, ORDER_VARIABLE, UUIDS_VARIABLE};

/// The GPUs that were found, with the driver that can say who uses them.
#[derive(Clone)]
pub struct Gpus {
    pub devices: Devices,
    /// `None` if the GPUs are only declared.
    driver: Option<Arc<Driver>>,
}

/// The GPUs that are handed out. A stored attempt holds positions in this list, not names.
#[derive(Debug, Clone)]
pub struct Devices(Vec<Device>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Device {
    /// What to put in `CUDA_VISIBLE_DEVICES`: an index, if the device is known to have one.
    id: String,
    uuid: Option<String>,
}

impl Devices {
    pub fn ids(&self) -> Vec<String> {
        self.0.iter().map(|device| device.id.clone()).collect()
    }

    /// The variables that tell an attempt that it has the devices with these ids, and no others.
    pub fn variables(&self, ids: &[String]) -> Env {
        let mut env = Env::new();
        if !self.0.is_empty() || !ids.is_empty() {
            env.insert(GPU_VARIABLE.into(), ids.join(","));
        }
        if !ids.is_empty() {
            env.insert(ORDER_VARIABLE.into(), "PCI_BUS_ID".into());
            let uuid = |id: &String| self.0.iter().find(|device| device.id == *id)?.uuid.as_deref();
            if let Some(uuids) = ids.iter().map(uuid).collect::<Option<Vec<_>>>() {
                env.insert(UUIDS_VARIABLE.into(), uuids.join(","));
            }
        }
        env
    }
}

/// The GPUs that a server which is started on demand would hand out.
pub fn on_demand(declared: Option<u16>) -> Vec<String> {
    let found = load_driver().as_ref().map(Driver::uuids).unwrap_or_default();
    let devices = choice::choose(&found, None, declared);
    devices.into_iter().map(|device| device.uuid.unwrap_or(device.id)).collect()
}

fn load_driver() -> Option<Driver> {
    for library in nvml::LIBRARIES {
        match Driver::load(library.as_ref()) {
            Ok(Some(driver)) => return Some(driver),
            Ok(None) => {}
            Err(error) => tracing::warn!("cannot look for GPUs: {error}"),
        }
    }
    None
}

impl Gpus {
    /// Looks for GPUs. `declared` caps the devices that are found, and stands in for them if there
    /// are none.
    pub fn find(declared: Option<u16>) -> Self {
        let visible = env::var_os(GPU_VARIABLE);
        let visible = visible.as_ref().map(|list| list.to_string_lossy());
        let wanted = declared != Some(0) && visible.as_deref() != Some("");
        let driver = if wanted { load_driver() } else { None };
        let found = driver.as_ref().map(Driver::uuids).unwrap_or_default();
        let devices = choice::choose(&found, visible.as_deref(), declared);
        if let Some(count) = declared
            && devices.len() < usize::from(count)
        {
            let bound = if visible.is_some() { GPU_VARIABLE } else { "this machine" };
            tracing::warn!("--gpus is {count}, but {bound} allows only {}", devices.len());
        }
        let has_real =
            devices.iter().flat_map(|device| &device.uuid).any(|uuid| found.contains(uuid));
        Self {
            driver: if has_real { driver.map(Arc::new) } else { None },
            devices: Devices(devices),
        }
    }

    /// How the device with this id is used now. `None` if it is only declared.
    pub fn read(&self, id: &str) -> Option<Reading> {
        let device = self.devices.0.iter().find(|device| device.id == id)?;
        self.driver.as_ref()?.read(device.uuid.as_ref()?)
    }
}
