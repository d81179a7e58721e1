//! The questions that are put to NVIDIA's management library.

use std::ffi::OsStr;

use nvml_wrapper::{Nvml, error::NvmlError};

pub const LIBRARY: &str = "libnvidia-ml.so.1";

pub struct Driver {
    nvml: Box<Nvml>,
    /// The index and UUID of each device that this process may use.
    devices: Vec<(u32, String)>,
}

impl Driver {
    /// `None` if the library or the kernel's driver is not there.
    pub fn load(library: &OsStr) -> Result<Option<Self>, NvmlError> {
        let nvml = match Nvml::builder().lib_path(library).init() {
            Err(NvmlError::LibloadingError(_) | NvmlError::DriverNotLoaded) => return Ok(None),
            outcome => Box::new(outcome?),
        };
        let identify = |index| Some((index, nvml.device_by_index(index).ok()?.uuid().ok()?));
        let devices = (0..nvml.device_count()?).filter_map(identify).collect();
        Ok(Some(Self { nvml, devices }))
    }

    pub fn uuids(&self) -> Vec<String> {
        self.devices.iter().map(|(_, uuid)| uuid.clone()).collect()
    }

    /// The pids that compute on a device, as far as the driver tells. `None` if the device is lost.
    pub fn users(&self, uuid: &str) -> Option<Vec<u32>> {
        let Some((index, _)) = self.devices.iter().find(|(_, known)| known == uuid) else {
            return Some(Vec::new());
        };
        match self.nvml.device_by_index(*index).and_then(|it| it.running_compute_processes()) {
            Ok(processes) => Some(processes.iter().map(|process| process.pid).collect()),
            Err(NvmlError::GpuLost) => None,
            Err(_) => Some(Vec::new()),
        }
    }
}
