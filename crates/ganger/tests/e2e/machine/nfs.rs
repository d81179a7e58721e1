//! A home folder on NFS, which then holds the state folder too.

use super::rig::Machine;

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn with_a_home_on_nfs_jobs_run_and_a_killed_keepers_attempt_runs_again() {
    let machine = Machine::take();
    let root = machine.root();
    root.write("/etc/exports", "/srv/homes 127.0.0.1(rw,no_root_squash,no_subtree_check)");
    root.ok("mkdir -p /srv/homes /etc/nfs.conf.d");
    root.write("/etc/nfs.conf.d/test.conf", "[nfsd]\ngrace-time=10\nlease-time=10");
    root.ok("systemctl start nfs-server");
    // Only from 4.2 on are there holes and preallocation.
    for version in ["4.1", "4.2"] {
        let homes = format!("/mnt/nfs-{version}");
        root.ok(&format!(
            "mkdir -p {homes}; mount -t nfs4 -o vers={version} 127.0.0.1:/srv/homes {homes}"
        ));
        let ann = machine.new_user_in(&homes);
        assert_eq!(ann.text("stat --file-system --format %T ."), "nfs");
        ann.hold("long", "");
        ann.ok("kill -KILL $(ps -o ppid= -p $(cat long.pid))");
        ann.until("[ $(wc -l <long.pid) = 2 ]");
        ann.ok("! kill -0 $(head -n 1 long.pid) && ganger events long").mentions(&["lost"]);

        ann.ok(&format!("kill -KILL {}; touch long.released; ganger wait long", ann.server().pid));
        ann.ok("ganger run /usr/share/doc/ganger/examples/wordcount.yaml")
            .mentions(&["600000 gang"]);
        ann.ok("ganger rm long; ganger server stop");
        root.ok(&format!(
            "loginctl disable-linger {0}; loginctl terminate-user {0}; umount --lazy {homes}",
            ann.name
        ));
    }
    root.ok("systemctl stop nfs-server");
}
