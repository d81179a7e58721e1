//! An instance under a Podman that has its own storage and network. It needs root.

use std::{
    fs::{self, File},
    io::Read,
    os::fd::AsFd,
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use ganger_engine::{Effect, Exit, Origin, Plan, Report, Start};
use ganger_spec::JobId;
use serde_json::json;
use tempfile::TempDir;

use crate::rig::Rig;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![a_container_is_reached_at_its_address_and_stopped_when_unhealthy]
}

/// Leaves a `podman` in the working folder, whose only image is `busybox`.
const SET_UP: &str = r#"
cat >containers.conf <<END
containers.default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
engine = { runtime = "runc", cgroup_manager = "cgroupfs", events_logger = "none", lock_type = "file" }
END
cat >podman <<END
#!/bin/sh
export PATH="$PATH" CONTAINERS_CONF=$PWD/containers.conf
exec podman --storage-driver=vfs --root=$PWD/graph \
    --runroot=$PWD/run --tmpdir=$PWD/tmp --network-config-dir=$PWD/networks "\$@"
END
chmod +x podman
mkdir -p image/bin
cp /bin/busybox image/bin
for applet in sh httpd; do ln -s busybox image/bin/$applet; done
tar -C image -cf image.tar .
./podman import --quiet image.tar busybox
"#;

/// The thread, and all that it starts, then has only a loopback of its own.
fn leave_the_network() {
    let script = "busybox ip link set lo up && echo && read _";
    let mut holder = Command::new("unshare");
    holder.args(["--net", "sh", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut holder = holder.spawn().unwrap();
    holder.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let inner = File::open(format!("/proc/{}/ns/net", holder.id())).unwrap();
    holder.wait().unwrap();
    rustix::thread::move_into_link_name_space(inner.as_fd(), None).unwrap();
}

fn a_container_is_reached_at_its_address_and_stopped_when_unhealthy() {
    let test = || {
        leave_the_network();
        let podman = TempDir::new().unwrap();
        let set_up = Command::new("sh").args(["-ec", SET_UP]).current_dir(&podman).output();
        assert!(set_up.as_ref().unwrap().status.success(), "{set_up:?}");
        let mut rig = Rig::with(|rig| {
            rig.runtime = Some(podman.path().join("podman").to_str().unwrap().into());
        });
        fs::create_dir(rig.path("site")).unwrap();
        let probe = json!({"http": "http://127.0.0.1:$(@port web)/index"});
        let task = json!({
            "image": "busybox", "ports": {"web": "8080"}, "mounts": [{"host": "site", "at": "/site"}],
            "run": "echo $GANGER_INDEX >/site/index; exec httpd -f -p 8080 -h /site", "ready": probe,
            "live": {"probe": probe, "every": "10ms", "timeout": "60s", "failures": 2},
        });
        let start = rig.describe(1, 1, task);
        let mut submission = start.plan.submission.clone();
        submission.origin =
            Some(Origin::Instance { service: JobId(9), index: 2, replicas: 3, revision: 1 });
        rig.apply([Effect::Start(Start { plan: Arc::new(Plan::new(submission)), ..start })]);
        let address = rig.expect(|report| match report {
            Report::Running { ready: true, address, .. } => Some(address.unwrap()),
            Report::Ended(_, ending) => panic!("{ending:?}"),
            _ => None,
        });
        assert!(address.ip().is_loopback());
        let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let mut reply = client.get(format!("http://{address}/index")).call().unwrap();
        assert_eq!(reply.body_mut().read_to_string().unwrap(), "2\n");
        fs::remove_file(rig.path("site/index")).unwrap();
        let ending = rig.ended(1);
        assert!(matches!(ending.exit, Exit::Unhealthy(_)) && !ending.stopped, "{ending:?}");
    };
    thread::spawn(test).join().unwrap();
}
