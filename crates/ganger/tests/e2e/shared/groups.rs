//! Queues that allow a group.

use ganger_api::JobState::Succeeded;

use super::people;
use crate::harness::Sandbox;

#[test]
#[ignore = "needs root and the test accounts"]
fn a_queue_takes_the_jobs_and_templates_of_a_groups_members() {
    let g = Sandbox::shared("--cpus 2");
    let [ann, bob, cy] = people(&g);
    g.write("lab.yaml", "{kind: queue, name: lab, allow: {groups: [ganger-lab]}}");
    cy.ok("apply lab.yaml");
    cy.run("submit --queue lab -- true").exits(2).mentions(&["takes no jobs of ganger-cy"]);
    ann.ok("run --queue lab -- true");

    // An admin acts for the owner, and so by the owner's groups.
    cy.ok(&format!("update {} --queue lab", ann.submit("--at 1h -- true")));
    g.write("template.yaml", "{kind: template, name: t, queue: lab, tasks: {t: 'true'}}");
    bob.ok("apply template.yaml");
    g.ends(bob.ok("trigger t").text().trim(), Succeeded);
}
