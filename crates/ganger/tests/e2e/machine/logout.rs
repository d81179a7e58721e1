//! What is left when a user logs out.

use super::rig::{Machine, User};

/// A drop-in that the test removes again, however it ends.
struct LogindSetting<'a>(User<'a>);

impl<'a> LogindSetting<'a> {
    fn new(machine: &'a Machine, setting: &str) -> Self {
        let root = machine.root();
        root.ok("mkdir -p /run/systemd/logind.conf.d");
        root.write("/run/systemd/logind.conf.d/test.conf", &format!("[Login]\n{setting}"));
        root.ok("systemctl restart systemd-logind");
        Self(root)
    }
}

impl Drop for LogindSetting<'_> {
    fn drop(&mut self) {
        self.0.run("rm -r /run/systemd/logind.conf.d; systemctl restart systemd-logind");
    }
}

/// Logs in and out as somebody who has no jobs, and waits until logind has cleared up after them.
/// By then it would have done the same for anybody who logged out earlier.
fn outwait_logind(machine: &Machine) {
    let bob = machine.new_user();
    bob.ok("touch /dev/shm/of-an-idler");
    machine.root().until("[ ! -e /dev/shm/of-an-idler ]");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn the_server_and_its_tasks_go_on_with_their_limits_whatever_logind_kills() {
    let machine = Machine::take();
    let root = machine.root();
    for setting in ["KillUserProcesses=yes", "KillUserProcesses=no"] {
        let _setting = LogindSetting::new(&machine, setting);
        let settings = root.text("systemd-analyze cat-config systemd/logind.conf");
        let ann = machine.new_user();
        ann.hold("first", "--memory 50Mi").mentions(&["lingering"]);
        let again = ann.ok("ganger server stop; ganger submit --name late --memory 50Mi --cpu 0.1 -- sh -c 'hold late; exec fill'");
        assert!(!again.output.contains("linger"), "{}", again.output);
        let server = ann.server().pid;
        ann.await_logout();
        outwait_logind(&machine);

        root.ok(&format!("touch {}/late.released", ann.home()));
        root.until(&format!("[ ! -e /proc/$(cat {}/late.pid) ]", ann.home()));
        assert_eq!(ann.server().pid, server);
        ann.run("ganger wait late").exits(1).mentions(&["out of memory"]);
        ann.release("first");
        assert_eq!(root.text("systemd-analyze cat-config systemd/logind.conf"), settings);
    }
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn on_a_shared_server_shared_memory_and_rootless_containers_outlast_their_owners_logout() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    root.ok("ganger server enable --shared");
    ann.ok("mkdir -p image/bin; cp /bin/busybox /usr/local/bin/hold image/bin
            for name in sh sleep touch; do ln -s busybox image/bin/$name; done
            tar -C image -c . | podman import --quiet - localhost/tiny:1");
    ann.write(
        "boxed.yaml",
        "tasks:
  first: {image: localhost/tiny:1, mounts: ['.:/home'], resources: {cpu: 0.1}, run: hold /home/boxed}
  second: {image: localhost/tiny:1, mounts: ['.:/home'], after: first, run: touch /home/second-ran}",
    );
    ann.ok("ganger submit --name plain --cpu 0.1 -- sh -c 'echo kept >/dev/shm/of-a-task; hold plain; cat /dev/shm/of-a-task'
            ganger submit boxed.yaml
            until [ -s plain.pid -a -s boxed.pid ]; do sleep 1; done")
        .mentions(&["lingering"]);
    // The runtime's own helpers must be outside the cgroup that is killed with an attempt.
    let runner = root.text("cat /proc/$(pgrep ganger-runner)/cgroup");
    assert!(runner.ends_with(".scope/ganger-server"), "{runner}");
    ann.await_logout();
    outwait_logind(&machine);

    root.ok(&format!(
        "touch {0}/plain.released {0}/boxed.released; ganger wait 1 2; [ -e {0}/second-ran ]",
        ann.home()
    ));
    assert_eq!(ann.text("ganger logs plain; rm /dev/shm/of-a-task; wc -l <boxed.pid"), "kept\n1");
}
