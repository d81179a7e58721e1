//! The pages, as a user works with them.

use ganger_api::JobState::{Cancelled, Succeeded};

use super::{START, browser::Browser, url_of};
use crate::harness::{Sandbox, wait_until};

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const ENTER: &str = "\u{e007}";

#[test]
#[ignore = "needs Chromium"]
fn a_job_is_submitted_followed_cancelled_and_retried() {
    let g = Sandbox::new();
    let ui = g.spawn(START);
    let page = Browser::open(&g, &url_of(&ui));
    page.shows("main", "Nothing runs");
    page.click("nav", "submit");
    page.type_in("textarea", "tasks: {first: {rnu: x}}");
    page.click("form", "Submit");
    page.shows("[role=alert]", "did you mean `run`");

    page.script("document.querySelector('textarea').value = ''");
    g.write("work", format!("echo '{MARKUP}'; sh hold more; echo needle; sh hold end"));
    let job = format!(
        "{{name: demo, labels: {{a: '{MARKUP}'}}, tasks: {{first: sh work, second: {{run: 'true', after: first, replicas: 3}}}}}}"
    );
    page.type_in("textarea", &job);
    page.click("form", "Submit");
    page.shows("h1", "running");
    page.shows(".log", MARKUP);
    page.shows(".facts", MARKUP);
    assert_eq!(page.script("return document.querySelectorAll('main img').length"), 0);
    g.release("more");
    page.shows(".log", "needle");
    page.type_in("input[@type='search']", "NEEDLE");
    wait_until("the search", || {
        page.text("mark") == "needle" && !page.text(".log").contains("img")
    });
    page.type_in("summary", ENTER);
    page.shows("details", "run: sh work");

    page.click("main", "Cancel");
    page.click("dialog", "Cancel");
    page.shows("h1", "cancelled");
    g.ends("demo", Cancelled);
    g.release("end");
    page.type_in("button[.='Retry']", ENTER);
    page.shows("h1", "succeeded");
    assert_eq!(g.ends("demo", Succeeded).run, 2);
    let count = |selector: &str| {
        page.script(&format!(
            "return document.querySelectorAll('{selector}[data-state=succeeded]').length"
        ))
    };
    wait_until("the drawings", || [".task", ".grid i", ".lane i"].map(count) == [2, 3, 4]);

    g.ok("run --name other -- true");
    page.click("nav", "jobs");
    page.shows("table", "other");
    page.type_in("input[@type='search']", "DEM");
    wait_until("the filter", || !page.text("table").contains("other"));
    page.shows("table", "demo");
    g.stop_server();
    page.shows("[role=alert]", "no server is running");
}

#[test]
#[ignore = "needs Chromium"]
fn a_service_is_bounced_and_a_schedule_is_run() {
    let g = Sandbox::new();
    let service = "{kind: service, name: web, run: exec sleep 1000, resources: {cpu: 0.1}, ready: {run: test ! -e slow}}";
    g.write(
        "all.yaml",
        format!("{service}\n---\n{{name: nightly, schedule: '0 2 1 1 *', tasks: {{t: echo ran}}}}"),
    );
    g.ok("apply --wait all.yaml");
    let ui = g.spawn(START);
    let page = Browser::open(&g, &url_of(&ui));
    page.click("nav", "services");
    page.click("table", "web");
    let instance = || page.text("table a");
    page.shows("table", "ready");
    let old = instance();
    g.write("slow", "");
    page.click("main", "Bounce");
    page.click("dialog", "Bounce");
    page.shows("main", "0 new instances of 1 ready");
    std::fs::remove_file(g.path("slow")).unwrap();
    page.shows("main", "the bounce succeeded");
    wait_until("the new instance", || ![old.as_str(), ""].contains(&instance().as_str()));
    g.ends(&old, Cancelled);

    page.click("nav", "schedules");
    page.click("table", "nightly");
    page.shows("main", "Next runs");
    page.click("main", "Run now");
    page.shows(".log", "ran");
    page.click("nav", "nodes");
    page.click("main", "Cordon");
    page.shows(".badge", "cordoned");
}

#[test]
#[ignore = "needs Chromium"]
fn a_viewer_only_looks_and_another_site_cannot_even_do_that() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    let job = g.submit_with("-- sh hold t");
    let viewer = g.user("vi", "--role viewer");
    let (own, other) = (g.spawn(START), viewer.spawn(START));
    let page = Browser::open(&g, &url_of(&other));
    page.shows("header", "viewer");
    page.go_to(&format!("jobs/{job}"));
    page.shows("main", "and admins can read it");
    assert_eq!(page.script("return document.querySelectorAll('main button').length"), 0);

    let url = url_of(&own);
    page.visit(&url);
    page.shows("header", "admin");
    // The server's own reply is a page of another origin, with no policy to hold its scripts back.
    page.visit(&format!("{}/healthz", viewer.url));
    let jobs = format!("{}v1/jobs", url.split('#').next().unwrap());
    let read = page.script(&format!(
        "return fetch('{jobs}', {{credentials: 'include'}}).then(() => 'read', () => 'refused')"
    ));
    assert_eq!(read, "refused");
    page.script(&format!("return fetch('{jobs}/{job}/cancel', {{method: 'POST', mode: 'no-cors', credentials: 'include'}}).catch(() => 0)"));
    assert_eq!(g.count_events(&job, "cancel_requested"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_history_is_paged_and_searched_and_stays_live() {
    let g = Sandbox::new();
    let old = g.submit("{name: ancient, suspended: true, tasks: {t: sh hold t}}");
    g.write(
        "many.yaml",
        "{name: filler, suspended: true, supersede: k, tasks: {t: x}}\n---\n".repeat(900),
    );
    for _ in 0..6 {
        g.ok("submit many.yaml");
    }
    let ui = g.spawn(START);
    let page = Browser::open(&g, &url_of(&ui));
    page.click("nav", "jobs");
    page.shows("table", "5401");
    g.ok("run --name newest -- true");
    page.shows("table", "newest");
    page.click("main", "Older");
    page.shows("table", "5352");
    page.type_in("input[@type='search']", "ancient");
    page.shows("table", "ancient");
    page.click("nav", "nodes");
    page.go_to(&format!("jobs/{old}"));
    page.type_in("input[@aria-label='Search the output']", "x");
    g.ok(&format!("resume {old}"));
    page.shows("h1", "running");
    assert_eq!(page.script("return document.activeElement.type"), "search");
    page.go_to("jobs?search=ancient");
    page.shows("table", "running");
    g.release("t");
    page.shows("table", "succeeded");
}
