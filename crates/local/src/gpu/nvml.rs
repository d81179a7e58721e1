//! The questions that are put to NVIDIA's management library.

use std::ffi::OsStr;

use ganger_spec::Bytes;
use nvml_wrapper::{
    Nvml, enums::device::UsedGpuMemory, error::NvmlError, struct_wrappers::device::ProcessInfo,
};

use super::users::{User, Users};

/// Some GPU containers, and NixOS, have the library where only `LD_LIBRARY_PATH` leads, and a
/// server that is started on demand has no such variable.
pub const LIBRARIES: [&str; 3] = [
    "libnvidia-ml.so.1",
    "/usr/local/nvidia/lib64/libnvidia-ml.so.1",
    "/run/opengl-driver/lib/libnvidia-ml.so.1",
];

/// A loaded management library, with the devices that it knows.
pub struct Driver {
    nvml: Box<Nvml>,
    /// The index and UUID of each device that this process may use.
    devices: Vec<(u32, String)>,
}

impl Driver {
    /// Returns `None` if the library or the kernel's driver is not there.
    pub fn load(library: &OsStr) -> Result<Option<Self>, NvmlError> {
        let nvml = match Nvml::builder().lib_path(library).init() {
            Err(NvmlError::LibloadingError(_) | NvmlError::DriverNotLoaded) => return Ok(None),
            outcome => Box::new(outcome?),
        };
        let mut devices = Vec::new();
        for index in 0..nvml.device_count()? {
            match nvml.device_by_index(index).and_then(|device| device.uuid()) {
                Ok(uuid) => devices.push((index, uuid)),
                Err(error) => tracing::warn!("GPU {index} is left out: {error}"),
            }
        }
        Ok(Some(Self { nvml, devices }))
    }

    pub fn uuids(&self) -> Vec<String> {
        self.devices.iter().map(|(_, uuid)| uuid.clone()).collect()
    }

    /// Who uses a device, as far as the driver tells.
    pub fn users(&self, uuid: &str) -> Result<Users, Unanswered> {
        let Some((index, _)) = self.devices.iter().find(|(_, known)| known == uuid) else {
            return Ok(Users::default());
        };
        let device = self.nvml.device_by_index(*index)?;
        let computing = match device.running_compute_processes() {
            // Older drivers have only the earlier form of these calls.
            Err(NvmlError::FailedToLoadSymbol(_)) => device.running_compute_processes_v2()?,
            outcome => outcome?,
        };
        let drawing =
            device.running_graphics_processes().or_else(|_| device.running_graphics_processes_v2());
        let pids =
            |processes: Vec<ProcessInfo>| processes.iter().map(|process| process.pid).collect();
        Ok(Users {
            computing: computing.iter().map(user).collect(),
            drawing: drawing.map(pids).unwrap_or_default(),
            mps_clients: device.mps_running_compute_processes().map(pids).ok(),
        })
    }
}

fn user(process: &ProcessInfo) -> User {
    let memory = match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(Bytes(bytes)),
        UsedGpuMemory::Unavailable => None,
    };
    User { pid: process.pid, memory }
}

/// Why the driver did not say who uses a device, in its own words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unanswered {
    /// This driver never tells this process. The device itself works.
    Unsupported(String),
    /// The device or the driver is in trouble, as when the device is lost or needs a reset.
    Fault(String),
}

impl From<NvmlError> for Unanswered {
    fn from(error: NvmlError) -> Self {
        match error {
            NvmlError::NotSupported
            | NvmlError::NoPermission
            | NvmlError::FunctionNotFound
            | NvmlError::FailedToLoadSymbol(_) => Self::Unsupported(error.to_string()),
            _ => Self::Fault(error.to_string()),
        }
    }
}
