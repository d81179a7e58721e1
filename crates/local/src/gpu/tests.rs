//! The NVML calls and the watch, against a stand-in for the library.

use std::{fs, process::Command, sync::mpsc, time::Duration};

use rustix::process::getppid;
use tempfile::TempDir;

use super::{Driver, Gpus, Watch};
use crate::process::Process;

/// NVML's codes, as the stand-in takes them in the place of a pid.
const NOT_SUPPORTED: i64 = -3;
const GPU_IS_LOST: i64 = -15;
const RESET_REQUIRED: i64 = -16;
const UNKNOWN_ERROR: i64 = -999;
const OUTSIDER: i64 = i32::MAX as i64;

/// `version` is that of the call which lists a device's processes.
fn stand_in(dir: &TempDir, version: u32) -> Driver {
    let library = dir.path().join("stand-in.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", &format!("-DFOLDER={:?}", dir.path()), "-o"]).arg(&library);
    cc.arg(format!("-DPROCESSES_CALL=nvmlDeviceGetComputeRunningProcesses_v{version}"));
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/stand_in.c"));
    assert!(cc.status().unwrap().success());
    Driver::load(library.as_os_str()).unwrap().unwrap()
}

fn occupy(dir: &TempDir, device: &str, pid: i64) {
    fs::write(dir.path().join("next"), pid.to_string()).unwrap();
    fs::rename(dir.path().join("next"), dir.path().join(device)).unwrap();
}

/// The GPUs that are busy at a first look, with `pid` on the first.
fn busy_with(pid: i64, version: u32) -> Vec<String> {
    let dir = TempDir::new().unwrap();
    let driver = stand_in(&dir, version);
    occupy(&dir, "0", pid);
    let gpus = Gpus { ids: driver.uuids(), driver: Some(driver) };
    Watch::start(gpus, Duration::from_secs(3600), Vec::new, drop).unwrap().1
}

#[test]
fn a_device_in_any_trouble_is_passed_over() {
    for error in [GPU_IS_LOST, RESET_REQUIRED, UNKNOWN_ERROR] {
        assert_eq!(busy_with(error, 3), ["GPU-0"], "{error}");
    }
}

#[test]
fn an_older_driver_is_asked_in_its_own_way() {
    assert_eq!(busy_with(OUTSIDER, 2), ["GPU-0"]);
}

#[test]
fn a_device_whose_driver_can_never_tell_is_still_handed_out() {
    assert_eq!(busy_with(NOT_SUPPORTED, 3), [""; 0]);
    assert_eq!(busy_with(OUTSIDER, 1), [""; 0]);
}

#[test]
fn a_missing_library_is_no_error() {
    assert!(Driver::load("libganger-no-such-library.so".as_ref()).unwrap().is_none());
}

#[test]
fn a_device_is_busy_while_an_outsider_uses_it_or_it_is_lost() {
    let dir = TempDir::new().unwrap();
    let driver = stand_in(&dir, 3);
    assert_eq!(driver.uuids(), ["GPU-0", "GPU-2"]);
    let occupy = |device, pid| occupy(&dir, device, pid);
    // This process stands for a task, and its parent for the keeper.
    let (task, keeper) = (std::process::id().into(), Process::find(getppid().unwrap()).unwrap());
    occupy("0", task);
    occupy("2", OUTSIDER);

    let (sender, changes) = mpsc::channel();
    let gpus = Gpus { ids: driver.uuids(), driver: Some(driver) };
    let tell = move |busy| drop(sender.send(busy));
    let (watch, busy) =
        Watch::start(gpus, Duration::from_millis(1), move || vec![keeper], tell).unwrap();
    let next = || changes.recv_timeout(Duration::from_secs(60));
    assert_eq!(busy, ["GPU-2"]);
    occupy("2", task);
    assert_eq!(next().unwrap(), [""; 0]);
    occupy("0", GPU_IS_LOST);
    assert_eq!(next().unwrap(), ["GPU-0"]);
    drop(watch);
    assert_eq!(next(), Err(mpsc::RecvTimeoutError::Disconnected));
}
