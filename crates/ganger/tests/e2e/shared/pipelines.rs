//! The items that a user's task finds, which the server reads with that user's rights.

use super::people;
use crate::harness::Sandbox;

#[test]
#[ignore = "needs root and the test accounts"]
fn a_users_task_fans_out_over_its_own_items() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, ..] = people(&g);
    let tasks = "{list: 'id -un > $GANGER_ITEMS', work: {each: {from: list}, run: 'echo \"<$GANGER_ITEM>\"'}}";
    g.write("job.yaml", format!("tasks: {tasks}"));
    ann.ok("run job.yaml").mentions(&["<ganger-ann>"]);
}
