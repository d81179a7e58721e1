//! The NVML calls and the watch, against a stand-in for the library.

use std::{
    fs,
    io::Read,
    os::unix::fs::symlink,
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use rustix::process::getppid;
use tempfile::TempDir;

use super::{Devices, Gpus, choice::choose, nvml::Driver, watch::GpuWatch};
use crate::process::Process;

/// NVML's codes, as the stand-in takes them in the place of a pid.
const NOT_SUPPORTED: i64 = -3;
const GPU_IS_LOST: i64 = -15;
const RESET_REQUIRED: i64 = -16;
const UNKNOWN_ERROR: i64 = -999;
const OUTSIDER: i64 = i32::MAX as i64;

/// `version` is that of the calls which list a device's processes.
fn stand_in(dir: &TempDir, version: u32) -> Driver {
    let library = dir.path().join("stand-in.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", &format!("-DFOLDER={:?}", dir.path()), "-o"]).arg(&library);
    cc.arg(format!("-DVERSION={version}"));
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/stand_in.c"));
    assert!(cc.status().unwrap().success());
    Driver::load(library.as_os_str()).unwrap().unwrap()
}

fn all_of(driver: Driver) -> Gpus {
    Gpus { devices: Devices(choose(&driver.uuids(), None, None)), driver: Some(driver.into()) }
}

fn occupy(dir: &TempDir, device: &str, pid: i64) {
    let line = if pid < 0 { pid.to_string() } else { format!("{pid} C 300") };
    fs::write(dir.path().join("next"), line).unwrap();
    fs::rename(dir.path().join("next"), dir.path().join(device)).unwrap();
}

fn busy_at_first(driver: Driver) -> Vec<String> {
    GpuWatch::start(all_of(driver), Duration::from_secs(3600), Vec::new, drop, || ()).unwrap().1
}

/// The GPUs that are busy at a first look, with `pid` on the first.
fn busy_with(pid: i64, version: u32) -> Vec<String> {
    let dir = TempDir::new().unwrap();
    occupy(&dir, "0", pid);
    busy_at_first(stand_in(&dir, version))
}

/// A process with this name, which ends when its input closes.
fn named(dir: &TempDir, name: &str) -> Child {
    let program = dir.path().join(name);
    symlink("/bin/sh", &program).unwrap();
    let mut command = Command::new(program);
    command.args(["-c", "echo; read _"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    child
}

#[test]
fn a_desktop_and_an_idle_mps_server_leave_a_device_free_and_any_job_does_not() {
    let dirs = [2, 3].map(|version| (version, TempDir::new().unwrap()));
    let names = ["gnome-remote-desktop-daemon", "chrome", "python3", "nvidia-cuda-mps-server"];
    let children = names.map(|name| named(&dirs[0].1, name));
    let [remote, browser, python, mps] = children.each_ref().map(Child::id);
    for (version, dir) in &dirs {
        stand_in(dir, *version);
        for (listing, is_busy) in [
            (format!("{remote} C+G 600\n{browser} C+G 200\n{mps} C 30"), false),
            (format!("{remote} C 258"), false),
            (format!("{remote} C+G 600\n{OUTSIDER} C 100"), true),
            (format!("{OUTSIDER} C+G 4000"), true),
            (format!("{python} C+G 500"), true),
            (format!("{mps} C 30\n{python} M+C 100"), true),
            (format!("{mps} C 900\n{python} M 800"), true),
            (format!("{mps} C 900"), *version == 2),
        ] {
            fs::write(dir.path().join("0"), &listing).unwrap();
            let driver = Driver::load(dir.path().join("stand-in.so").as_os_str());
            let busy = busy_at_first(driver.unwrap().unwrap());
            assert_eq!(busy == ["0"], is_busy, "version {version}: {listing}");
        }
    }
    for mut child in children {
        child.wait().unwrap();
    }
}

#[test]
fn a_device_in_any_trouble_is_passed_over() {
    for error in [GPU_IS_LOST, RESET_REQUIRED, UNKNOWN_ERROR] {
        assert_eq!(busy_with(error, 3), ["0"], "{error}");
    }
}

#[test]
fn an_older_driver_is_asked_in_its_own_way() {
    assert_eq!(busy_with(OUTSIDER, 2), ["0"]);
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
    let task = std::process::id().into();
    let keeper = Process::find(getppid().unwrap()).unwrap();
    occupy("0", task);
    occupy("2", OUTSIDER);

    let (sender, changes) = mpsc::channel();
    let gpus = all_of(driver);
    let tell = move |busy| drop(sender.send(busy));
    let (watch, busy) =
        GpuWatch::start(gpus, Duration::from_millis(1), move || vec![keeper], tell, || ()).unwrap();
    let next = || changes.recv_timeout(Duration::from_secs(60));
    assert_eq!(busy, ["1"]);
    occupy("2", task);
    assert_eq!(next().unwrap(), [""; 0]);
    occupy("0", GPU_IS_LOST);
    assert_eq!(next().unwrap(), ["0"]);
    drop(watch);
    assert_eq!(next(), Err(mpsc::RecvTimeoutError::Disconnected));
}
