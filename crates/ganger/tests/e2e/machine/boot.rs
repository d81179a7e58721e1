//! Reboots and power cuts.

use ganger_api::JobState;

use super::rig::Machine;

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn an_enabled_server_runs_schedules_after_a_reboot_with_nobody_logged_in() {
    let machine = Machine::take();
    let (root, ann, bob) = (machine.root(), machine.new_user(), machine.new_user());
    let schedule =
        "{schedule: '* * * * *', tasks: {t: cat /proc/sys/kernel/random/boot_id >>boots}}";
    for user in [&ann, &bob] {
        user.write("tick.yaml", schedule);
        let advice = user.ok("ganger ls >/dev/null 2>&1; ganger apply tick.yaml").stderr;
        assert_eq!(
            advice,
            b"ganger: for this to go on after a reboot, run `ganger server enable`\n"
        );
        assert_eq!(user.ok("ganger server enable; ganger apply tick.yaml").stderr, b"");
    }
    bob.ok("ganger server disable");
    // A task that exits with 0 at SIGTERM has not succeeded.
    ann.ok(r#"ganger submit --name long --cpu 0.1 --memory 50Mi -- sh -c 'trap "exit 0" TERM; hold long & wait'
              until [ -s long.pid ]; do sleep 0.2; done"#);

    machine.reboot();
    root.until(&format!("grep -qf /proc/sys/kernel/random/boot_id {}/boots", ann.home()));
    root.until(&format!("[ $(wc -l <{}/long.pid) = 2 ]", ann.home()));
    assert_eq!(ann.state("long"), JobState::Running);
    bob.run("ganger server status").exits(3);
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn a_job_that_has_ended_keeps_its_log_and_outputs_through_a_power_cut() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    root.ok("ganger server enable --shared");
    // Nothing but an explicit sync then reaches the disk before the cut.
    root.ok("sync; sysctl vm.dirty_writeback_centisecs=0");
    ann.ok("job=$(ganger submit --name talk --replicas 3 -- sh -c 'echo said $GANGER_INDEX'); ganger wait $job
            job=$(ganger submit --name keep --output kept -- sh -c 'echo made >kept'); ganger wait $job
            echo unsynced >witness");

    machine.cut_power_and_boot();
    assert_eq!(
        ann.text("cat witness 2>/dev/null || true"),
        "",
        "the cut lost nothing, so it shows nothing"
    );
    ann.until("ganger server status");
    assert_eq!([ann.state("talk"), ann.state("keep")], [JobState::Succeeded; 2]);
    ann.ok("ganger logs talk").mentions(&["said 0", "said 1", "said 2"]);
    assert_eq!(
        ann.text("mkdir fetched; cd fetched; ganger fetch keep >&2; cat $(find . -name kept)"),
        "made"
    );
}
