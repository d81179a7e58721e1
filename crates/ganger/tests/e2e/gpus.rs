//! GPUs that `--gpus` declares or a stand-in for the driver reports, given out whole and in fractions.

use std::{fs, path::PathBuf, process::Command};

use ganger_api::JobState::{Failed, Pending, Succeeded};

use crate::harness::{Process, Sandbox, assert_reason, wait_until};

fn with_two_gpus() -> Sandbox {
    let g = Sandbox::with_server("--cpus 8 --memory 8Gi --gpus 2");
    g.write("show", r#"echo "$CUDA_VISIBLE_DEVICES" >> "$1"; exec sh hold "$1""#);
    g
}

/// The devices that each of `count` runs of `sh show NAME` was given, sorted.
#[track_caller]
fn devices(g: &Sandbox, name: &str, count: usize) -> Vec<String> {
    g.all_held(name, count);
    g.sorted_lines(name)
}

#[test]
fn each_device_has_one_holder_and_other_tasks_see_none() {
    let g = with_two_gpus();
    assert_eq!(g.node().gpus, ["0", "1"]);
    g.submit_with("--gpu 1 --replicas 2 -- sh show one");
    assert_eq!(devices(&g, "one", 2), ["0", "1"]);
    g.ok("run -- sh -c 'test \"${CUDA_VISIBLE_DEVICES-unset}\" = \"\"'");

    let both = g.submit_with("--gpu 2 -- sh show both");
    g.crash_and_restart_server();
    assert_reason(&g.why(&both).job.why, "resources", &["2 gpu"]);
    g.release("one");
    assert_eq!(devices(&g, "both", 1), ["0,1"]);
}

#[test]
fn devices_go_out_by_index_and_those_held_by_uuid_stay_taken() {
    let g = Sandbox::without_server();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../local/src/gpu/stand_in.c");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-DVERSION=3", &format!("-DFOLDER={:?}", g.path("")), source]);
    assert!(cc.arg("-o").arg(g.path("libnvidia-ml.so.1")).status().unwrap().success());
    let show = r#"echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER $GANGER_GPU_UUIDS >>"$1""#;
    g.write("show", format!(r#"{show}; exec sh hold "$1""#));
    let serve = |variables: &str| {
        let line = "CUDA_VISIBLE_DEVICES=GPU-2,GPU-0 exec $0 serve --cpus 8 --gpus 2";
        let server = g.spawn_script(&format!("{variables} {line}"));
        wait_until("the server to answer", || g.run("server status").status.success());
        server
    };

    // With no driver to ask, a server goes by UUID, as release 0.1.0 always did.
    let _first = serve("");
    g.submit_with("--gpu 1 -- sh show old");
    assert_eq!(devices(&g, "old", 1), ["GPU-2 PCI_BUS_ID GPU-2"]);
    g.stop_server();

    // The driver's device 1 is forbidden, so CUDA does not count it.
    let _second = serve("LD_LIBRARY_PATH=$PWD");
    assert_eq!(g.node().gpus, ["1", "0"]);
    g.submit_with("--gpu 1 --env CUDA_DEVICE_ORDER=FASTEST_FIRST -- sh show new");
    assert_eq!(devices(&g, "new", 1), ["0 PCI_BUS_ID GPU-0"]);
    let third = g.submit_with("--gpu 1 -- sh show third");
    assert_eq!(g.state(&third), Pending);
    g.release("old");
    assert_eq!(devices(&g, "third", 1), ["1 PCI_BUS_ID GPU-2"]);
    g.ok("cancel --force --wait 2 3");
    g.stop_server();
}

#[test]
fn fractions_share_one_device_and_leave_the_other_whole() {
    let g = with_two_gpus();
    g.submit_with("--gpu 0.25 --replicas 3 -- sh show quarter");
    let quarters = devices(&g, "quarter", 3);
    assert!(quarters.iter().all(|device| *device == quarters[0]), "{quarters:?}");
    g.submit_with("--gpu 1 -- sh show whole");
    assert_ne!(devices(&g, "whole", 1)[0], quarters[0]);
    assert_eq!(g.reserved("gpu"), 1.75);
}

#[test]
fn a_fraction_is_never_made_up_from_two_devices() {
    let g = with_two_gpus();
    g.submit_with("--gpu 0.6 --replicas 2 -- sh show most");
    assert_eq!(devices(&g, "most", 2), ["0", "1"]);
    let half = g.submit_with("--gpu 0.5 -- true");
    assert_eq!(g.state(&half), Pending);
    g.release("most");
    g.ends(&half, Succeeded);
}

#[test]
fn a_queue_gives_defaults_for_each_gpu() {
    let g = with_two_gpus();
    g.apply_queues(&["name: default, per_gpu: {cpu: 3, memory: 1Gi}"]);
    g.submit_with("--gpu 2 -- sh hold t");
    g.held("t");
    assert_eq!([g.reserved("cpu"), g.reserved("memory")], [6.0, f64::from(2_u32 << 30)]);
}

#[test]
#[ignore = "needs root, and the freezer of cgroup v1"]
fn a_worker_that_outlasts_sigkill_is_named_and_keeps_its_gpu() {
    let g = with_two_gpus();
    let job = g.submit(
        "
        tasks:
          bad: {run: sh show bad; exit 1, gang: all, resources: {gpu: 1}}
          stuck: {run: [sh, show, stuck], gang: all, resources: {gpu: 1}, grace: 10ms}",
    );
    let stuck = g.held("stuck");
    let frozen = Frozen::new(stuck);
    g.release("bad");
    let message = g.ends(&job, Failed).why.message.unwrap();
    assert!(message.contains(&format!("{} (sh)", stuck.pid)), "{message}");
    assert!(stuck.is_alive());

    g.crash_and_restart_server();
    assert_eq!(g.reserved("gpu"), 1.0);
    g.release("other");
    g.ok("run --gpu 1 --replicas 2 -- sh show other");
    assert_eq!(g.lines("other"), [g.lines("bad"), g.lines("bad")].concat());
    let both = g.submit_with("--gpu 2 -- true");
    assert_eq!(g.state(&both), Pending);

    drop(frozen);
    g.ends(&both, Succeeded);
    assert!(!stuck.is_alive());
    g.assert_nothing_is_reserved();
}

/// A cgroup in which a process is held, even against SIGKILL.
struct Frozen(PathBuf);

impl Frozen {
    fn new(process: Process) -> Self {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let (_, own) = memberships.lines().find_map(|line| line.split_once(":freezer:")).unwrap();
        let frozen = Self(format!("/sys/fs/cgroup/freezer{own}/frozen-{}", process.pid).into());
        let state = frozen.0.join("freezer.state");
        fs::create_dir(&frozen.0).unwrap();
        fs::write(frozen.0.join("cgroup.procs"), process.pid.to_string()).unwrap();
        // One request can miss a shell that is entering `vfork`, which then waits for a frozen child.
        wait_until("the freeze", || {
            fs::write(&state, "FROZEN").unwrap();
            fs::read_to_string(&state).unwrap().trim() == "FROZEN"
        });
        frozen
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("freezer.state"), "THAWED");
        // Whatever is still inside goes back to where it came from.
        wait_until("the freezer to empty", || {
            let inside = fs::read_to_string(self.0.join("cgroup.procs")).unwrap_or_default();
            for pid in inside.lines() {
                let _ = fs::write(self.0.with_file_name("cgroup.procs"), pid);
            }
            fs::remove_dir(&self.0).is_ok() || !self.0.exists()
        });
    }
}
