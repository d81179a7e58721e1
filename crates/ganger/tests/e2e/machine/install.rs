//! The first minutes after installing the package.

use super::rig::Machine;

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn an_ordinary_user_runs_the_example_and_no_unit_is_installed() {
    let machine = Machine::take();
    let ann = machine.new_user();
    ann.ok("ganger doctor")
        .mentions(&["one starts when it is needed", "a cgroup limits each task"]);
    ann.ok("ganger run /usr/share/doc/ganger/examples/wordcount.yaml").mentions(&["600000 gang"]);
    ann.ok("ganger doctor").mentions(&[
        "runs in",
        "a cgroup limits each task",
        "ganger server enable",
    ]);
    assert_eq!(ann.text("find ~ /etc/systemd -name 'ganger*.service'"), "");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn a_server_takes_nothing_from_the_command_that_starts_it() {
    let machine = Machine::take();
    let ann = machine.new_user();
    ann.ok(
        "umask 077; ulimit -n 64; CUDA_VISIBLE_DEVICES=0 TZ=Asia/Tokyo taskset 1 nice ganger ls",
    );
    let server = ann.server();
    assert_eq!(server.resources.iter().find(|resource| resource.name == "cpu").unwrap().total, 2.0);
    assert_eq!(
        ann.text(&format!("grep -ac 'CUDA\\|Tokyo' /proc/{}/environ || true", server.pid)),
        "0"
    );

    let settings = "sh -c 'umask; nice; cat /proc/self/limits'";
    assert_eq!(ann.text(&format!("ganger run -- {settings}")), ann.text(settings));
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn stored_jobs_get_what_a_login_gets_on_a_personal_and_a_shared_server() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    let rules = format!(
        "* soft nofile 3000\n@{0} hard nofile 4000\n{0} - nproc 500\n{0} soft stack 9000",
        ann.name
    );
    root.write("/etc/security/limits.d/lab.conf", &rules);
    let settings = "umask; cat /proc/self/limits";
    let at_login = ann.text(settings);
    assert!(at_login.contains("3000"), "{at_login}");
    ann.write("t.yaml", &format!("{{kind: template, tasks: {{t: '{settings}'}}}}"));
    let stored = "umask 077; ulimit -Sn 99; ganger apply t.yaml >&2; job=$(ganger trigger t); ganger wait $job >&2; ganger logs $job";
    assert_eq!(ann.text(stored), at_login);

    root.ok("ganger server enable --shared");
    assert_eq!(ann.text(stored), at_login);
    // Without a login, this has root's limits, which the account may not have.
    let unchecked = format!("cd /; setpriv --reuid {} ganger run -- sh -c 'ulimit -Hn'", ann.name);
    assert_eq!(root.text(&unchecked), "4000");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn a_task_has_a_group_that_its_submitter_joined_after_the_server_started() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    ann.hold("long", "");
    root.ok(&format!("usermod --append --groups docker {}", ann.name));
    ann.ok("ganger run --cpu 0.1 -- id").mentions(&["(docker)"]);
    let cgroup = ann.text(&format!("cat /proc/{}/cgroup", ann.server().pid));
    assert!(cgroup.contains("/user@"), "a logout could end it in {cgroup}");
    ann.assert_cgroup_limits_memory();
    ann.release("long");
}
