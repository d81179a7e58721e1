//! The questions that are put to NVIDIA's management library.

use std::ffi::OsStr;

use ganger_spec::Bytes;
use nvml_wrapper::{
    Device, Nvml, enums::device::UsedGpuMemory, error::NvmlError,
    struct_wrappers::device::ProcessInfo,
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
        let pids =
            |processes: Vec<ProcessInfo>| processes.iter().map(|process| process.pid).collect();
        Ok(Users {
            computing: computing(&device)?.iter().map(user).collect(),
            drawing: drawing(&device).map(pids).unwrap_or_default(),
            mps_clients: device.mps_running_compute_processes().map(pids).ok(),
        })
    }

    /// How a device is used now. `None` if the driver does not know it.
    pub fn read(&self, uuid: &str) -> Option<Reading> {
        let (index, _) = self.devices.iter().find(|(_, known)| known == uuid)?;
        let device = self.nvml.device_by_index(*index).ok()?;
        let memory = device.memory_info().ok();
        let processes = computing(&device).ok().map(|mut all| {
            all.extend(drawing(&device).unwrap_or_default());
            all.extend(device.mps_running_compute_processes().unwrap_or_default());
            all.sort_by_key(|process| process.pid);
            all.dedup_by_key(|process| process.pid);
            all.iter().map(user).collect()
        });
        Some(Reading {
            model: device.name().ok(),
            percent: device.utilization_rates().ok().map(|rates| rates.gpu),
            memory_used: memory.as_ref().map(|memory| Bytes(memory.used)),
            memory_total: memory.as_ref().map(|memory| Bytes(memory.total)),
            processes,
        })
    }
}

/// What the driver says of a device at one moment. Any of it may be missing: a device that is split
/// by MIG has no utilization, for one.
#[derive(Default)]
pub struct Reading {
    pub model: Option<String>,
    /// For how much of the driver's last period a kernel was running.
    pub percent: Option<u32>,
    pub memory_used: Option<Bytes>,
    pub memory_total: Option<Bytes>,
    /// Every process that has the device open, whether it computes or draws.
    pub processes: Option<Vec<User>>,
}

fn computing(device: &Device) -> Result<Vec<ProcessInfo>, NvmlError> {
    match device.running_compute_processes() {
        // Older drivers have only the earlier form of these calls.
        Err(NvmlError::FailedToLoadSymbol(_)) => device.running_compute_processes_v2(),
        outcome => outcome,
    }
}

fn drawing(device: &Device) -> Result<Vec<ProcessInfo>, NvmlError> {
    device.running_graphics_processes().or_else(|_| device.running_graphics_processes_v2())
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
