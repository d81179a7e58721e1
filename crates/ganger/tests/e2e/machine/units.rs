//! The server as a unit of systemd's.

use std::{env, path::PathBuf};

use super::rig::{Machine, User};

/// The pid of the server that `user`'s commands reach, which must be the unit's main process.
#[track_caller]
fn server_in_unit(user: &User, unit: &str) -> u32 {
    let server = user.server();
    assert_eq!(server.supervision.unwrap().unit.as_deref(), Some(unit));
    server.pid
}

/// Nobody but systemd starts the next server, since `server status` starts none.
#[track_caller]
fn crash(killer: &User, user: &User) {
    let pid = user.server().pid;
    killer.ok(&format!("kill -KILL {pid}; while [ -e /proc/{pid} ]; do sleep 0.2; done"));
    user.until("ganger server status");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn the_shared_unit_restarts_and_adopts() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    ann.run("ganger server enable --shared").exits(2).mentions(&["only root"]);
    root.ok("ganger server enable --shared");
    ann.hold("long", "--memory 50Mi");
    let first = server_in_unit(&ann, "ganger-shared.service");

    root.ok("systemctl restart ganger-shared");
    assert_ne!(server_in_unit(&ann, "ganger-shared.service"), first);
    crash(&root, &ann);
    root.ok("ganger server stop; ganger ls");
    server_in_unit(&ann, "ganger-shared.service");
    ann.ok("ganger doctor").mentions(&[
        "/var/lib/ganger",
        "a cgroup limits each task",
        "starts with the machine",
    ]);
    ann.assert_cgroup_limits_memory();
    ann.release("long");

    root.ok("ganger server disable --shared; [ ! -e /etc/systemd/system/ganger-shared.service ]");
    ann.ok("ganger doctor").mentions(&["one starts when it is needed"]);
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn the_user_unit_restarts_and_adopts_and_an_upgrade_stays_in_it() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    ann.hold("long", "--memory 50Mi");
    ann.ok("ganger server enable");
    let first = server_in_unit(&ann, "ganger.service");

    ann.ok("systemctl --user restart ganger");
    assert_ne!(server_in_unit(&ann, "ganger.service"), first);
    crash(&ann, &ann);
    root.ok("dpkg --install /srv/ganger.deb");
    ann.ok("ganger server stop; ganger ls");
    let upgraded = server_in_unit(&ann, "ganger.service");
    assert_eq!(ann.text(&format!("readlink /proc/{upgraded}/exe")), "/usr/bin/ganger");
    ann.assert_cgroup_limits_memory();
    ann.release("long");

    ann.ok("ganger server disable; ! ganger server status");
    assert_eq!(ann.text("find .config -name 'ganger*'"), "");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine, and the last release in $GANGER_TEST_RELEASED"]
fn the_last_releases_shared_unit_is_upgraded_under_a_running_task() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    machine.put(&PathBuf::from(env::var_os("GANGER_TEST_RELEASED").unwrap()), "/opt/ganger");
    // That release had its users copy this by hand.
    root.write(
        "/etc/systemd/system/ganger-shared.service",
        "[Service]\nType=exec\nExecStart=/opt/ganger serve --shared\nRestart=on-failure
KillMode=process\nDelegate=yes\nOOMPolicy=continue\nTasksMax=infinity
[Install]\nWantedBy=multi-user.target",
    );
    root.ok("systemctl daemon-reload; systemctl enable --now ganger-shared");
    ann.until("ganger server status");
    ann.hold("long", "--memory 50Mi");

    root.ok(
        "rm /opt/ganger /etc/systemd/system/ganger-shared.service; ganger server enable --shared",
    );
    server_in_unit(&ann, "ganger-shared.service");
    ann.assert_cgroup_limits_memory();
    ann.release("long");
}
