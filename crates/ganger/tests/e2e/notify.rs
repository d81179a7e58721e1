//! A job's `notify`, and `--notify`.

use ganger_api::JobState::{Cancelled, Failed, Pending, Running, Succeeded};

use crate::harness::{Sandbox, assert_reason};

const TELL: &str =
    r#"--notify 'echo "$GANGER_JOB $GANGER_JOB_NAME $GANGER_VERDICT $GANGER_REASON $WHO" >>told'"#;

/// The id of the job that runs this job's `notify`.
#[track_caller]
fn notification(g: &Sandbox, job: &str) -> String {
    g.status(job).job.notification.expect("a notification").to_string()
}

#[test]
fn every_end_is_told_even_if_nothing_started_and_the_machine_is_full() {
    let g = Sandbox::with_server("--cpus 1");
    let busy = g.submit_with(&format!("--name busy --env WHO=ann {TELL} -- sh hold busy"));
    g.held("busy");
    let waiting = g.submit_with(&format!("--name waiting {TELL} -- true"));
    let doomed = g.submit_with(&format!("--name doomed --after waiting {TELL} -- true"));
    g.ok("cancel waiting");
    for (job, state) in [(&waiting, Cancelled), (&doomed, Failed)] {
        g.ends(job, state);
        g.ends(&notification(&g, job), Succeeded);
    }
    assert_eq!(g.state(&busy), Running);

    g.while_server_is_dead(|| g.release("busy"));
    g.ends(&busy, Succeeded);
    g.ends("busy-notify", Succeeded);
    g.ok("retry waiting --wait");
    g.ends(&notification(&g, &waiting), Succeeded);
    assert_eq!(
        g.sorted_lines("told"),
        [
            format!("{busy} busy succeeded completed ann"),
            format!("{waiting} waiting cancelled cancelled "),
            format!("{waiting} waiting succeeded completed "),
            format!("{doomed} doomed failed dependency_failed "),
        ]
    );
}

#[test]
fn the_job_neither_waits_for_the_command_nor_fails_with_it() {
    let g = Sandbox::new();
    g.ok("run --name work --notify 'sh hold tell; echo no mail; exit 3' -- true");
    g.held("tell");
    g.crash_and_restart_server();
    g.release("tell");
    g.ends("work-notify", Failed);
    assert_eq!(g.lines("tell.pids").len(), 1);
    assert_eq!(g.state("work"), Succeeded);
    g.ok("status work").mentions(&["(work-notify) failed", "3"]);
    assert_eq!(g.ok("logs work-notify").text(), "no mail\n");

    let job = g.submit("{notify: sh hold never, notify_timeout: 1ms, tasks: {t: 'true'}}");
    g.ends(&job, Succeeded);
    assert_reason(&g.ends(&notification(&g, &job), Failed).why, "timeout", &[]);
}

#[test]
fn the_reason_reaches_the_command_as_text() {
    let g = Sandbox::new();
    let job = g.submit("{notify: [printenv, GANGER_MESSAGE], tasks: {t: ['$$(@job) `id`']}}");
    let message = g.ends(&job, Failed).why.message.unwrap();
    assert!(message.contains("$(@job) `id`"), "{message}");
    g.ends("job-notify", Succeeded);
    assert_eq!(g.ok("logs job-notify").text().trim_end(), message);
}

#[test]
fn the_commands_of_many_jobs_take_turns() {
    let g = Sandbox::new();
    let first = g.submit("{suspended: true, tasks: {t: 'true'}}");
    let waiting =
        format!("{{name: w, after: {first}, notify: sh hold tell, tasks: {{t: 'true'}}}}");
    g.submit(&vec![waiting; 18].join("\n---\n"));
    g.ok(&format!("cancel {first}"));
    g.all_held("tell", 16);
    let pending = Vec::from_iter(
        g.jobs()
            .into_iter()
            .filter(|job| job.state == Pending && job.why.reason.as_deref() == Some("dependency")),
    );
    assert_eq!(pending.len(), 2);
    g.release("tell");
    for job in pending {
        g.ends(&job.id.to_string(), Succeeded);
    }
}

#[test]
fn an_ephemeral_server_stays_until_the_command_has_ended() {
    let g = Sandbox::without_server();
    g.ok("run --ephemeral --notify 'echo $GANGER_VERDICT >told; false' -- true")
        .mentions(&["(true-notify) failed"]);
    assert_eq!(g.lines("told"), ["succeeded"]);
}

#[test]
fn a_command_that_cannot_run_is_refused() {
    let g = Sandbox::new();
    g.run("submit --notify '' -- true").exits(2).mentions(&["notify: the command is empty"]);
    for (fields, problem) in [
        ("notify_timeout: 1m", "has no effect without `notify`"),
        ("notify: x, notify_timeout: 2h", "at most 1h"),
    ] {
        g.write("job.yaml", format!("{{{fields}, tasks: {{t: x}}}}"));
        g.run("submit job.yaml").exits(2).mentions(&["notify_timeout", problem]);
    }
    assert!(g.jobs().is_empty());
}
