//! The NVML calls and the watch, against a stand-in for the library.

use std::{fs, process::Command, sync::mpsc, time::Duration};

use rustix::process::getppid;
use tempfile::TempDir;

use super::{Driver, Gpus, Watch};
use crate::process::Process;

fn stand_in(dir: &TempDir) -> Driver {
    let library = dir.path().join("stand-in.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", &format!("-DFOLDER={:?}", dir.path()), "-o"]).arg(&library);
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/stand_in.c"));
    assert!(cc.status().unwrap().success());
    Driver::load(library.as_os_str()).unwrap().unwrap()
}

#[test]
fn a_missing_library_is_no_error() {
    assert!(Driver::load("libganger-no-such-library.so".as_ref()).unwrap().is_none());
}

#[test]
fn a_device_is_busy_while_an_outsider_uses_it_or_it_is_lost() {
    let dir = TempDir::new().unwrap();
    let driver = stand_in(&dir);
    assert_eq!(driver.uuids(), ["GPU-0", "GPU-2"]);
    let occupy = |device: &str, pid: i64| {
        fs::write(dir.path().join("next"), pid.to_string()).unwrap();
        fs::rename(dir.path().join("next"), dir.path().join(device)).unwrap();
    };
    // This process stands for a task, and its parent for the keeper.
    let (task, keeper) = (std::process::id().into(), Process::find(getppid().unwrap()).unwrap());
    let outsider = i32::MAX.into();
    occupy("0", task);
    occupy("2", outsider);

    let (sender, changes) = mpsc::channel();
    let gpus = Gpus { ids: driver.uuids(), driver: Some(driver) };
    let tell = move |busy| drop(sender.send(busy));
    let (watch, busy) =
        Watch::start(gpus, Duration::from_millis(1), move || vec![keeper], tell).unwrap();
    let next = || changes.recv_timeout(Duration::from_secs(60));
    assert_eq!(busy, ["GPU-2"]);
    occupy("2", task);
    assert_eq!(next().unwrap(), [""; 0]);
    occupy("0", -1);
    assert_eq!(next().unwrap(), ["GPU-0"]);
    drop(watch);
    assert_eq!(next(), Err(mpsc::RecvTimeoutError::Disconnected));
}
