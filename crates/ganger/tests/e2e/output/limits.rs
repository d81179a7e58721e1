//! Logs that outgrow their limit, and readers that are slower than the task.

use std::{
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    process::{Child, Stdio},
};

use ganger_api::JobState::{Running, Succeeded};

use crate::harness::{Sandbox, wait_until};

const MIB: u64 = 1 << 20;
/// `seq` prints about 15 MB for this.
const LINES: u32 = 2_000_000;

fn write_noisy_job(g: &Sandbox, before: &str) {
    let task = format!("{before} seq {LINES}");
    g.write("job.yaml", format!("{{log_limit: 1Mi, tasks: {{t: {task}}}}}"));
}

fn log_of_first_job(g: &Sandbox) -> Option<fs::Metadata> {
    fs::metadata(g.home.join("logs/1.log")).ok()
}

/// Starts a command whose output nobody reads for now.
fn spawn_unread(g: &Sandbox, line: &str) -> Child {
    g.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn wait_until_log_is_full(g: &Sandbox) {
    wait_until("a full log", || log_of_first_job(g).is_some_and(|log| log.len() > MIB));
}

#[test]
fn a_log_is_bounded_by_default_and_keeps_its_start_and_its_end() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: echo first; head -c 300M /dev/zero; echo; echo last; exit 1}");
    g.run(&format!("wait {job}")).exits(1);
    let log = log_of_first_job(&g).unwrap();
    assert!(log.len() > 300 * MIB && log.blocks() * 512 < 150 * MIB, "{log:?}");
    assert_eq!(g.status(&job).failures[0].last_lines.last().unwrap(), "last");
    assert_eq!(g.spawn_script(r#""$0" logs 1 | head -n 1"#).finish().text(), "first\n");

    g.ok(&format!("rm {job}"));
    wait_until("no file to be left", || {
        let mut files = fs::read_dir(g.home.join("logs")).unwrap();
        !files.any(|file| file.unwrap().file_name().to_string_lossy().starts_with("1."))
    });
}

#[test]
fn only_the_noisy_replica_loses_output_and_is_told_so() {
    let g = Sandbox::new();
    let job = g.submit(&format!(
        "
        log_limit: 1Mi
        tasks:
          noisy: seq {LINES}; sh hold half; seq {LINES}
          quiet: sh hold quiet; echo amid the noise"
    ));
    g.held("half");
    g.release("quiet");
    wait_until("the quiet task's end", || g.status(&job).job.replicas.succeeded == 1);
    g.release("half");
    g.ends(&job, Succeeded);

    assert_eq!(g.ok(&format!("logs {job} quiet")).output, "amid the noise\n");
    let noisy = g.ok(&format!("logs {job} noisy"));
    assert!(noisy.text().starts_with("1\n2\n") && noisy.text().ends_with(&format!("\n{LINES}\n")));
    assert_eq!(noisy.output.matches("output was dropped").count(), 1);
    assert!((noisy.stdout.len() as u64) < 2 * MIB);
}

#[test]
fn an_attached_run_holds_its_task_back_and_loses_no_byte() {
    let g = Sandbox::new();
    write_noisy_job(&g, "");
    let mut run = spawn_unread(&g, "run job.yaml");
    wait_until_log_is_full(&g);
    // A job that nothing holds back gets through the same output meanwhile.
    g.ends(&g.submit_with("job.yaml"), Succeeded);
    assert_eq!(g.state("1"), Running);
    assert!(log_of_first_job(&g).unwrap().blocks() * 512 < 2 * MIB);

    let mut output = String::new();
    run.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    assert!(run.wait().unwrap().success());
    let numbers = output.lines().map(|line| line.rsplit(' ').next().unwrap().parse().ok());
    assert!(numbers.eq((1..=LINES).map(Some)));
    assert!(!g.home.join("logs/1.reader").exists());
}

#[test]
fn a_follower_that_does_not_read_holds_no_task_back() {
    let g = Sandbox::new();
    write_noisy_job(&g, "echo begun; sh hold t;");
    let job = g.submit_with("job.yaml");
    let mut follower = spawn_unread(&g, &format!("logs -f --all {job}"));
    follower.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    g.release("t");
    g.ends(&job, Succeeded);
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
#[ignore = "takes the 15s for which a task waits for its reader to come back"]
fn a_task_goes_on_when_its_attached_reader_is_killed() {
    let g = Sandbox::new();
    write_noisy_job(&g, "");
    let mut run = spawn_unread(&g, "run job.yaml");
    wait_until_log_is_full(&g);
    run.kill().unwrap();
    run.wait().unwrap();
    g.ends("1", Succeeded);
}

#[test]
fn a_run_of_more_jobs_than_it_follows_at_once_loses_no_byte_and_holds_none_up() {
    let g = Sandbox::new();
    let mut jobs = vec!["{name: first, tasks: {t: sh hold t}}".to_owned()];
    jobs.extend((0..64).map(|number| format!("{{name: idle-{number}, tasks: {{t: 'true'}}}}")));
    jobs.push(format!(
        "{{name: last, log_limit: 1Mi, tasks: {{t: seq {LINES}; touch t.released}}}}"
    ));
    g.write("jobs.yaml", jobs.join("\n---\n"));
    assert_eq!(g.ok("run jobs.yaml").text().lines().count(), LINES as usize);
}
