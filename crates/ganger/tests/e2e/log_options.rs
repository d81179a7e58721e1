//! `logs` with `--tail`, `--since` and `--timestamps`, and its marks between attempts.

use ganger_api::{
    Chunk,
    JobState::{Failed, Succeeded},
    Output,
};
use jiff::Timestamp;

use crate::harness::{Sandbox, wait_until};

#[test]
fn tail_gives_the_last_lines_of_each_replica_however_far_back_they_are() {
    let g = Sandbox::new();
    let job = g.submit(
        r#"tasks: {early: 'printf "a\nb\nc"', long: {run: seq 300000, after: early}, silent: ':'}"#,
    );
    g.ends(&job, Succeeded);
    assert_eq!(g.ok(&format!("logs {job} long --tail 2")).text(), "299999\n300000\n");
    assert_eq!(g.ok(&format!("logs {job} long --tail 100000")).text().lines().count(), 100_000);
    assert_eq!(g.ok(&format!("logs {job} early --tail 9")).text(), "a\nb\nc");
    assert_eq!(g.ok(&format!("logs {job} --tail 0")).text(), "");
    let of_all = g.ok(&format!("logs {job} --tail 1"));
    let mut lines = Vec::from_iter(of_all.text().lines());
    lines.sort_unstable();
    assert_eq!(lines, ["early | c", "long | 300000"]);
}

#[test]
fn a_tail_that_is_followed_misses_and_repeats_nothing_across_a_restart() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: 'seq 5; sh hold t; seq 6 9'}");
    wait_until("the first lines", || g.ok(&format!("logs {job}")).text().ends_with("5\n"));
    let logs = g.spawn(&format!("logs {job} --follow --tail 2"));
    logs.wait_for_output("5\n");
    g.crash_and_restart_server();
    g.release("t");
    assert_eq!(logs.finish().exits(0).text(), "4\n5\n6\n7\n8\n9\n");
}

#[test]
fn a_tail_that_has_had_no_output_yet_can_be_resumed() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: 'echo old; sh hold t; echo new'}");
    wait_until("the first line", || g.ok(&format!("logs {job}")).text() == "old\n");
    let request = format!("GET /v1/jobs/{job}/logs?tail=0");
    let (_, reply) = g.http(&request, "");
    let begin = reply.lines().find_map(|line| serde_json::from_str(line).ok());
    let Some(Output::Begin { next: Some(next), .. }) = begin else { panic!("{reply}") };
    g.release("t");
    g.ends(&job, Succeeded);
    let (_, reply) = g.http(&format!("{request}&follow=true&from={next}"), "");
    assert!(reply.contains("new") && !reply.contains("old"), "{reply}");
}

#[test]
fn output_has_the_time_at_which_it_was_written() {
    let g = Sandbox::new();
    let began = Timestamp::now();
    let job = g.submit(r#"tasks: {t: 'printf "old\nhalf"; sh hold t; printf " whole\nnew\n"'}"#);
    wait_until("the first lines", || g.ok(&format!("logs {job}")).text() == "old\nhalf");
    let between = Timestamp::now();
    g.release("t");
    g.ends(&job, Succeeded);

    assert_eq!(g.ok(&format!("logs {job} --since {between}")).text(), " whole\nnew\n");
    assert_eq!(g.ok(&format!("logs {job} --since 1d")).text(), "old\nhalf whole\nnew\n");
    g.run(&format!("logs {job} --since soon")).exits(2).mentions(&["--since"]);

    let stamped = g.ok(&format!("logs {job} --timestamps"));
    let (times, lines): (Vec<_>, Vec<_>) =
        stamped.text().lines().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(lines, ["old", "half whole", "new"]);
    let order = [began, times[1].parse().unwrap(), between, times[2].parse().unwrap()];
    assert!(order.map(Timestamp::as_millisecond).is_sorted(), "{order:?}");
    let last: Chunk = g.ok(&format!("logs {job} --json --tail 1")).json();
    assert!(last.at >= Some(between));
}

#[test]
fn attempts_are_marked_on_standard_error() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: 'echo $GANGER_ATTEMPT; false', retries: 1, backoff: 0s}}");
    g.ends(&job, Failed);
    for (options, output, marks) in [
        ("--all", "1\n2\n", "ganger: attempt 1 of t\nganger: attempt 2 of t\n"),
        ("", "2\n", "ganger: attempt 2 of t\n"),
        ("--attempt 1", "1\n", ""),
    ] {
        let logs = g.ok(&format!("logs {job} {options}"));
        assert_eq!((logs.text(), str::from_utf8(&logs.stderr).unwrap()), (output, marks));
    }
}
