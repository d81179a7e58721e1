//! Tasks that follow others replica by replica, take their items from a sheet, or fan out over what
//! another has found.

use ganger_api::{
    JobState::{Failed, Succeeded},
    TaskState,
};

use crate::harness::{Podman, Sandbox, assert_reason, wait_until};

#[test]
fn a_sample_goes_on_without_the_slow_ones_and_a_bad_one_is_mended_alone() {
    let g = Sandbox::new();
    g.write("samples.csv", "\u{feff}Sample ID;Path\r\nslow;a\r\nbad;b\r\ngood;c\r\n");
    g.write(
        "job.yaml",
        "
        tasks:
          align:
            each: {file: samples.csv}
            run: case $SAMPLE_ID in slow) sh hold slow;; bad) test -e mended;; esac
          call:
            after: {align: each}
            run: echo $SAMPLE_ID $ROW_PATH >> trace
          merge: {after: call, run: echo merged >> trace}",
    );
    g.ok("submit job.yaml").mentions(&["`Sample ID` is $SAMPLE_ID", "$PATH stays as it is"]);
    wait_until("the good sample", || g.replica("1/call/2").state == TaskState::Succeeded);
    assert_reason(&g.task("1", "call").why, "dependency", &["align", "replica by replica"]);
    g.held("slow");
    g.while_server_is_dead(|| g.release("slow"));
    g.run("wait 1").exits(1).mentions(&["call skipped: replica 1 needed align[1] to succeed"]);
    assert_reason(&g.replica("1/call/1").latest.why, "dependency_failed", &["that failed"]);

    g.write("mended", "");
    g.ok("retry 1/align/1");
    g.ends("1", Succeeded);
    assert_eq!(g.lines("trace"), ["good c", "slow a", "bad b", "merged"]);
}

#[test]
fn each_row_gives_a_replica_its_cells_as_text() {
    let g = Sandbox::new();
    g.write("runs.tsv", "name\tLearning rate\n$(touch x)\t0.10\n");
    g.ok(r#"run --each-row runs.tsv -- sh -c 'echo "$name $LEARNING_RATE" >> trace'"#)
        .mentions(&["runs.tsv: the column `Learning rate` is $LEARNING_RATE"]);
    assert_eq!(g.lines("trace"), ["$(touch x) 0.10"]);
    g.write("runs.tsv", "name\trate\na\t1\t2\n");
    g.run("submit --each-row runs.tsv -- true").exits(2).mentions(&["runs.tsv:2", "no heading"]);
    assert_eq!(g.jobs().len(), 1);
}

#[test]
fn a_task_fans_out_over_what_was_found_while_the_server_was_down() {
    let g = Sandbox::new();
    let job = g.submit(
        r#"
        tasks:
          list:
            replicas: 2
            run: sh hold list; printf '%s\n\n' "$GANGER_INDEX a" "$GANGER_INDEX b" >> "$GANGER_ITEMS"
          work:
            each: {from: list}
            run: '[ $GANGER_INDEX != 2 ] || test -e mended'
          note:
            after: {work: each}
            run: echo "$GANGER_INDEX/$GANGER_REPLICAS $GANGER_ITEM" >> trace"#,
    );
    let processes = g.all_held("list", 2);
    g.while_server_is_dead(|| {
        g.release("list");
        for process in processes {
            process.wait_until_gone();
        }
    });
    g.ends(&job, Failed);
    assert_eq!(g.replica(&format!("{job}/work/2")).item.unwrap(), "1 a");
    g.write("mended", "");
    g.ok(&format!("retry {job}"));
    g.ends(&job, Succeeded);
    assert_eq!(g.sorted_lines("trace"), ["0/4 0 a", "1/4 0 b", "2/4 1 a", "3/4 1 b"]);
    assert_eq!(g.lines("list.pids").len(), 2);
}

#[test]
fn a_retry_of_a_range_or_of_an_edited_file_keeps_the_items_that_were_found() {
    let g = Sandbox::new();
    let file = |list: &str, work: &str| {
        format!(
            "
            tasks:
              list: {{run: 'seq 0 3 > $GANGER_ITEMS', {list}}}
              work: {{each: {{from: list}}, run: '{work}'}}
              note: {{after: {{work: each}}, run: echo $GANGER_ITEM >> trace}}"
        )
    };
    let job = g.submit(&file("", "test $GANGER_ITEM = 0 -o -e mended"));
    g.ends(&job, Failed);
    g.write("mended", "");
    g.ok(&format!("retry {job}/work/1-2 --memory 128Mi"));
    assert_eq!(g.ends(&job, Failed).replicas.skipped, 1);
    assert_eq!(g.sorted_lines("trace"), ["0", "1", "2"]);

    g.write("edited.yaml", file("replicas: 2", "true"));
    g.run(&format!("retry {job} --file edited.yaml"))
        .exits(2)
        .mentions(&["how many replicas find"]);
    g.write("edited.yaml", file("", "true"));
    g.ok(&format!("retry {job} --file edited.yaml"));
    g.ends(&job, Succeeded);
    assert_eq!(g.sorted_lines("trace"), ["0", "1", "2", "3"]);
}

#[test]
fn a_job_goes_on_if_nothing_is_found_but_not_if_the_items_are_unusable() {
    let g = Sandbox::new();
    let job = |list: &str| {
        g.submit(&format!(
            "
            tasks:
              list: {list}
              work: {{each: {{from: list}}, run: echo work >> trace}}
              merge: {{after: work, run: echo merge >> trace}}"
        ))
    };
    assert_eq!(g.ends(&job("exit 0"), Succeeded).replicas.total, 2);
    for (list, cause) in [
        ("find . -name hold -print0 > $GANGER_ITEMS", "line 1 has a NUL"),
        ("rm $GANGER_ITEMS; mkfifo $GANGER_ITEMS", "not a plain file"),
    ] {
        assert_reason(&g.ends(&job(list), Failed).why, "items", &[cause]);
    }
    assert_eq!(g.lines("trace"), ["merge"]);
}

#[test]
fn the_api_gives_a_task_the_replicas_of_the_one_it_follows() {
    let g = Sandbox::new();
    let tasks =
        r#"{"a": {"run": "x", "replicas": 1000000}, "b": {"run": "x", "after": {"a": "each"}}}"#;
    let job = format!(r#"{{"jobs": [{{"name": "j", "suspended": true, "tasks": {tasks}}}]}}"#);
    let (status, body) = g.http("POST /v1/jobs", &job);
    assert!((200..300).contains(&status), "{body}");
    g.ok("cancel j/a");
    assert_eq!(g.task("j", "b").replicas.skipped, 1_000_000);
}

#[test]
#[ignore = "needs Podman"]
fn any_user_of_a_container_can_write_items() {
    let g = Podman::new();
    let job = g.submit(
        r#"
        tasks:
          list: {image: busybox, container: {user: "1000"}, run: 'echo a b >> "$GANGER_ITEMS"'}
          work: {image: busybox, each: {from: list}, run: 'echo "<$GANGER_ITEM>"'}"#,
    );
    g.ends(&job, Succeeded);
    g.ok(&format!("logs {job} work")).mentions(&["<a b>"]);
}
