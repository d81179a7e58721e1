//! Looking at jobs: `show`, `status`, `why`, `ls` and `usage`.

mod top;

use std::fs;

use ganger_api::{Job, JobDetail, JobState::Succeeded, Usage};
use jiff::Timestamp;

use crate::harness::{Running, Sandbox, assert_mentions};

const ROOMY: &str = "--cpus 8 --memory 8Gi --gpus 2 --listen 127.0.0.1:0";

#[test]
fn a_shown_job_runs_again_from_another_folder_and_has_no_captured_variable() {
    let g = Sandbox::new();
    fs::create_dir_all(g.path("project/data")).unwrap();
    g.write("project/data/input", "found\n");
    let mut submit = g.command("submit --workdir data --env GIVEN=yes -- sh -c");
    submit
        .arg("cat input; echo \"$GIVEN\t$(echo here)\u{1b}\u{202e}\"")
        .env("CAPTURED", "top-secret");
    Running::start(submit.current_dir(g.path("project"))).finish().exits(0);
    g.ends("1", Succeeded);

    for format in ["", "--json"] {
        let shown = g.ok(&format!("show 1 {format}"));
        assert!(!shown.output.contains("top-secret"), "{}", shown.output);
        g.write("again.yaml", &shown.stdout);
        let again = g.submit_with("again.yaml");
        g.ends(&again, Succeeded);
        assert_eq!(g.ok(&format!("logs {again}")).text(), "found\nyes\there\u{1b}\u{202e}\n");
        assert_eq!(g.ok(&format!("show {again} {format}")).text(), shown.text());
    }
    assert!(!g.ok("status 1 --json").output.contains("top-secret"));
}

#[test]
fn a_job_that_is_retried_from_its_shown_file_stays_in_its_snapshot() {
    let g = Sandbox::new();
    g.write("input", "as submitted\n");
    g.run("run --snapshot -- sh -c 'cat input; test -n \"$MENDED\"'").exits(1);
    g.write("input", "edited since\n");
    g.write("again.yaml", &g.ok("show 1").mentions(&["--snapshot"]).stdout);
    g.ok("retry 1 --file again.yaml --env MENDED=yes --wait");
    assert_eq!(g.ok("logs 1").text(), "as submitted\n");
}

#[test]
fn status_gives_the_commands_of_all_a_tasks_processes() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {processes: [{run: echo one}, {run: [echo, and two]}]}}");
    g.ends(&job, Succeeded);
    assert_eq!(g.task(&job, "t").command.unwrap(), "echo one & echo 'and two'");
}

#[test]
fn a_shown_job_has_its_updates_and_nothing_of_the_servers_own() {
    let g = Sandbox::new();
    let client = g.spawn("run --stdin -- sh hold 'a b'");
    g.held("a b");
    g.ok("update 1 --priority 3 --timeout 2h");
    let shown = g.ok("show 1").mentions(&["priority: 3", "timeout: 2h"]);
    assert!(!shown.output.contains("session") && !shown.output.contains("GANGER"));
    assert_eq!(g.task("1", "main").command.unwrap(), "sh hold 'a b'");
    g.release("a b");
    client.finish().exits(0);
    g.write("again.yaml", &shown.stdout);
    g.ok("run again.yaml");

    g.write("later.yaml", "{kind: template, name: later, tasks: {t: 'true'}}");
    g.ok("apply later.yaml");
    g.run("show later").exits(2).mentions(&["template later"]);
}

#[test]
fn status_says_what_runs_where_and_afterwards_what_it_used() {
    let g = Sandbox::with_server(ROOMY);
    g.apply_queues(&["name: default, per_gpu: {cpu: 3}"]);
    g.submit_with("--gpu 1 -- sh hold other");
    g.held("other");
    let job = g.submit_with("--gpu 1 --memory 1Gi -- sh hold it");
    g.held("it");
    let folder = g.path("").canonicalize().unwrap().display().to_string();
    let check_place = || {
        let task = g.task(&job, "main");
        assert_eq!([task.command.unwrap(), task.folder.unwrap()], ["sh hold it", &folder]);
        assert_eq!([task.resources["cpu"], task.resources["gpu"]], [3.0, 1.0]);
        assert_eq!((task.nodes[0].as_str(), &task.gpus[..]), ("local", &["1".to_owned()][..]));
        assert_eq!(g.replica(&job).latest.gpus, ["1"]);
        g.ok(&format!("status {job}")).mentions(&["sh hold it", &folder, "cpu=3", "local", "GPUs"])
    };
    assert!(!check_place().output.contains("USED"));

    g.release("it");
    g.ends(&job, Succeeded);
    g.crash_and_restart_server();
    check_place().mentions(&["REQUESTED", "USED", "on average", "at most", "not measured"]);
    let used = g.task(&job, "main").used.unwrap();
    assert_eq!(Some(used.peak_memory_bytes), g.replica(&job).latest.peak_memory_bytes);
}

#[test]
fn a_retry_keeps_the_use_of_the_tasks_that_it_does_not_run() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {good: 'true', flaky: test $GANGER_ATTEMPT = 2}");
    g.run(&format!("wait {job}")).exits(1);
    let peak = || g.task(&job, "good").used.unwrap().peak_memory_bytes;
    let before = peak();
    g.ok(&format!("retry --wait {job}"));
    assert_eq!(peak(), before);
}

#[test]
fn only_owners_and_admins_see_commands_and_folders() {
    let g = Sandbox::with_server(ROOMY);
    fs::create_dir(g.path("private-folder")).unwrap();
    let ann = g.user("ann", "--role submitter");
    let job = ann.submit("--name job --workdir private-folder --gpu 1 -- true private-word");
    g.ends(&job, Succeeded);
    for line in [format!("status {job}"), format!("show {job}")] {
        ann.ok(&line).mentions(&["private-word", "private-folder"]);
        g.ok(&line).mentions(&["private-word", "private-folder"]);
    }
    for other in [g.user("bob", "--role submitter"), g.user("vic", "--role viewer")] {
        other.is_refused(&format!("show {job}"), &["may not"]);
        for path in ["", "/why", "/wait", "/watch", "/replicas", "/attempts"] {
            let (status, body) = other.http(&format!("GET /v1/jobs/{job}{path}"));
            assert!(status == 200 && !body.contains("private-"), "{path}: {body}");
        }
        let detail: JobDetail = other.ok(&format!("status {job} --json")).json();
        assert_eq!(detail.tasks[0].gpus, ["0"]);
    }
}

#[test]
fn why_names_the_holders_with_their_owners_and_ends() {
    let g = Sandbox::with_server(ROOMY);
    let ann = g.user("ann", "--role submitter");
    ann.submit("--name endless --gpu 1 -- sh hold endless");
    let timed = ann.submit("--name timed --gpu 1 --timeout 3h -- sh hold timed");
    g.submit_with("--name bystander -- sh hold bystander");
    let waiting = g.submit_with("--name both --gpu 2 -- true");

    let why = g.why(&waiting);
    let names: Vec<_> = why.holders.iter().map(|holder| holder.job.name.as_str()).collect();
    assert_eq!(names, ["timed", "endless"]);
    let started = g.status(&timed).job.started_at.unwrap();
    let ends = started + jiff::SignedDuration::from_hours(3);
    assert_eq!([why.holders[0].expected_end, why.holders[1].expected_end], [Some(ends), None]);
    for target in [waiting.clone(), format!("{waiting}/main/0")] {
        let text = g.ok(&format!("why {target}")).output;
        assert_mentions(&text, &["(timed) of ann holds", "should end in ", "(endless) of ann"]);
    }

    g.ok(&format!("cancel --wait {timed}"));
    let last = g.submit_with("--gpu 1 --priority -1 -- true");
    g.ok(&format!("why {last}")).mentions(&["(both) of", "goes first", "(endless) of ann"]);
}

#[test]
fn under_a_ceiling_for_each_user_only_ones_own_jobs_are_in_the_way() {
    let g = Sandbox::with_server(ROOMY);
    g.apply_queues(&["name: default, ceiling_per_user: {cpu: 1}"]);
    g.user("ann", "--role submitter").submit("-- sh hold hers");
    let own = g.submit_with("-- sh hold own");
    let why = g.why(&g.submit_with("-- true"));
    assert_eq!(Vec::from_iter(why.holders.iter().map(|holder| holder.job.id.to_string())), [own]);
}

#[test]
fn ls_hides_no_live_job_behind_finished_ones_and_narrows_by_owner_and_time() {
    let g = Sandbox::with_server(ROOMY);
    let ann = g.user("ann", "--role submitter");
    ann.submit("--name old-and-live -- sh hold live");
    g.submit_with("--name ends-late -- sh hold late");
    g.write("many.yaml", "--- {tasks: {t: 'true'}}\n".repeat(55));
    g.ok("run many.yaml");
    let listed = g.ok("ls").mentions(&["old-and-live", "ends-late", "--all"]);
    assert_eq!(listed.text().lines().count(), 1 + 50 + 2);

    let ids = |listed: Vec<Job>| Vec::from_iter(listed.iter().map(|job| job.id.0));
    let ls = |options: &str| ids(g.ok(&format!("ls --json {options}")).json());
    let few = g.ok("ls --limit 3").mentions(&["old-and-live", "ends-late"]);
    assert_eq!(few.text().lines().count(), 1 + 3);
    assert_eq!(ls("--limit 3"), [57, 56, 55]);
    assert_eq!(ls("--limit 2 --state succeeded"), [57, 56]);
    assert_eq!(ls("--user ann"), [1]);
    assert_eq!(ls("--mine").len(), 56);
    assert_eq!(ids(ann.ok("ls --json --mine").json()), [1]);

    let all_ended = g.jobs().iter().filter_map(|job| job.ended_at).max().unwrap();
    let since = all_ended + jiff::SignedDuration::from_micros(1);
    g.release("late");
    g.ends("2", Succeeded);
    g.ok("run -- true");
    assert_eq!(ls(&format!("--since {since}")), [58, 2, 1]);
    assert_eq!(ls("--since 1d").len(), 58);
    g.run("ls --since soon").exits(2).mentions(&["--since", "2h"]);
}

#[test]
fn usage_covers_a_period_even_of_jobs_that_are_gone() {
    let g = Sandbox::with_server(ROOMY);
    g.ok("run --cpu 2 -- true");
    let between: Timestamp = g.status("1").job.ended_at.unwrap();
    g.ok("run --gpu 1 --replicas 2 -- true");
    g.ok("rm 1 2");
    g.crash_and_restart_server();
    let usage = |options: String| g.ok(&format!("usage --json {options}")).json::<Vec<Usage>>();
    let [before] = usage(format!("--until {between}")).try_into().unwrap();
    let [after] = usage(format!("--since {between}")).try_into().unwrap();
    assert_eq!((before.attempts, before.gpu_seconds, after.attempts), (1, 0.0, 2));
    let [all] = usage(String::new()).try_into().unwrap();
    assert!((before.cpu_seconds + after.cpu_seconds - all.cpu_seconds).abs() < 1e-6);
    assert_eq!(usage("--until 1d".into()), []);
    g.run("usage --since 1h --until 2h").exits(2).mentions(&["must be before"]);
}
