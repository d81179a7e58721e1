//! Memory limits, with no set-up.

use super::rig::Machine;

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn a_task_over_its_limit_is_out_of_memory_and_stops_no_other() {
    let machine = Machine::take();
    let ann = machine.new_user();
    ann.hold("bystander", "--memory 50Mi");
    ann.assert_cgroup_limits_memory();
    assert_eq!(ann.text("ganger run --memory 500Mi -- fill"), "419430400");
    ann.release("bystander");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn where_logind_lets_nobody_linger_the_limit_holds_by_measuring() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    root.ok("systemctl mask --runtime --now polkit");
    let submitted = ann.hold("first", "");
    root.ok("systemctl unmask --runtime polkit");
    assert!(!submitted.output.contains("linger"), "{}", submitted.output);
    ann.ok("ganger server status").mentions(&["enforced by measuring"]);
    // Measuring may miss memory that is given back at once.
    ann.run("ganger run --memory 50Mi -- fill keep").exits(137).mentions(&["out of memory"]);
    ann.release("first");
}
