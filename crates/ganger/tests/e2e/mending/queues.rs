//! A queue's `default_timeout`, `max_timeout`, `default_memory` and `allow`.

use ganger_api::JobState::{Failed, Succeeded};

use super::NEEDS_100_MIB;
use crate::harness::{Finished, Sandbox, assert_reason};

fn apply(g: &Sandbox, yaml: &str) -> Finished {
    g.write("applied.yaml", yaml);
    g.run("apply applied.yaml")
}

#[test]
fn a_queues_defaults_hold_as_if_the_job_had_stated_them() {
    let g = Sandbox::new();
    apply(&g, "{kind: queue, name: default, default_memory: 32Mi}").exits(0);
    apply(&g, "{kind: queue, name: brief, default_timeout: 50ms}").exits(0);
    g.write("work", NEEDS_100_MIB);
    assert_reason(&g.ends(&g.submit_with("-- sh work"), Failed).why, "out_of_memory", &[]);
    g.ends(&g.submit_with("--memory 128Mi -- sh work"), Succeeded);
    assert_eq!(g.lines("given"), ["0 32", "0 128"]);

    let job = g.submit_with("--queue brief -- sh hold t");
    assert_reason(&g.ends(&job, Failed).why, "timeout", &["50ms"]);

    for (fields, cause) in [
        ("default_timeout: 2h, max_timeout: 1h", "more than the `max_timeout`"),
        ("default_memory: 512", "add a unit"),
        ("allow: []", "names nobody"),
        ("allow: {user: [ann]}", "users"),
    ] {
        apply(&g, &format!("{{kind: queue, name: q, {fields}}}")).exits(2).mentions(&[cause]);
    }
}

#[test]
fn nothing_gets_around_a_queues_limits() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    let ann = g.user("ann", "--role submitter --queue lab --queue default");
    let bob = g.user("bob", "--role submitter --queue lab --queue default");
    apply(&g, "{kind: queue, name: lab}").exits(0);
    g.write("template.yaml", "{kind: template, name: t, queue: lab, tasks: {t: 'true'}}");
    g.write("service.yaml", "{kind: service, name: s, queue: lab, run: 'true', replicas: 0}");
    let [template, service, long] = ["template", "service", "long"]
        .map(|name| g.path(&format!("{name}.yaml")).display().to_string());
    bob.ok(&format!("apply {template} {service}"));
    let earlier = bob.submit("--queue lab -- false");
    g.ends(&earlier, Failed);
    apply(&g, "{kind: queue, name: lab, max_timeout: 1h, allow: [ann, '@lab']}").exits(0);

    let waiting = bob.submit("--at 1h -- true");
    let moved = format!("update {waiting} --queue lab");
    for line in [
        "submit --queue lab -- true",
        "trigger t",
        "scale s 1",
        &format!("retry {earlier}"),
        &moved,
    ] {
        bob.is_refused(line, &["takes no jobs of bob"]);
    }
    g.run(&moved).exits(2).mentions(&["takes no jobs of bob"]);

    let job = ann.submit("--queue lab -- false");
    g.ends(&job, Failed);
    g.write("long.yaml", "{timeout: 2h, tasks: {main: 'true'}}");
    let waiting = ann.submit("--at 1h --timeout 2h -- true");
    for line in [
        "submit --queue lab --timeout 2h -- true",
        "submit --queue lab --task-timeout 2h -- true",
        &format!("retry {job} --timeout 2h"),
        &format!("retry {job} --file {long}"),
        &format!("update {waiting} --queue lab"),
    ] {
        ann.is_refused(line, &["2h", "max_timeout", "1h"]);
    }
    ann.is_refused(&format!("apply {service}"), &["a service has no end"]);
    g.write(
        "template.yaml",
        "{kind: template, name: t, queue: lab, timeout: 2h, tasks: {t: 'true'}}",
    );
    ann.is_refused(&format!("apply {template}"), &["max_timeout"]);
    g.ok("queue ls").mentions(&["max_timeout=1h, allow=ann,@lab"]);
    ann.ok(&format!("update {waiting} --queue lab --timeout 1h"));
}
