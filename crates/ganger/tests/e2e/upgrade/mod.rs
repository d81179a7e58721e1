//! A later release takes over from an earlier one: its tasks, and all that it stored.

mod in_flight;
mod newer;
mod released;

use std::{fs, path::PathBuf, process::Command};

use ganger_api::JobState::{Failed, Succeeded};
use serde_json::Value;

use crate::harness::Sandbox;

/// Words for people may be improved. The rest is the API.
const FREE_TO_CHANGE: [&str; 1] = ["message"];

#[test]
fn replacing_the_binary_under_running_tasks_loses_none() {
    let mut g = Sandbox::without_server();
    g.install_binary();
    g.start_server();
    let plain = g.submit("tasks: {main: {run: 'echo before; sh hold plain; echo after; exit 7', resources: {cpu: 0.5}}}");
    let pod = g.submit("tasks: {main: {run: sh hold pod, ports: [web], resources: {cpu: 0.5}}}");
    let array = g.submit("tasks: {main: {run: 'echo $GANGER_INDEX >>ran; sh hold array', replicas: 20, parallelism: 1, resources: {cpu: 0.5}}}");
    let tasks = ["plain", "pod", "array"].map(|name| g.held(name));

    g.install_binary();
    // The old server must still find its own program, for a new keeper and a runner.
    let meanwhile = g.submit("tasks: {main: {run: 'true', ports: [web], resources: {cpu: 0.5}}}");
    g.ends(&meanwhile, Succeeded);
    g.stop_server();
    g.start_server();
    assert!(tasks.iter().all(|task| task.is_alive()));
    g.ok(&format!("exec {plain} -- true"));

    for name in ["plain", "pod", "array"] {
        g.release(name);
    }
    g.ends(&plain, Failed);
    assert_eq!(g.replica(&plain).latest.exit_code, Some(7));
    assert_eq!(g.ok(&format!("logs {plain}")).text(), "before\nafter\n");
    g.ends(&pod, Succeeded);
    g.ends(&array, Succeeded);
    assert_eq!(g.lines("ran"), Vec::from_iter((0..20).map(|index| index.to_string())));
    assert_eq!([g.lines("plain.pids").len(), g.lines("pod.pids").len()], [1, 1]);
}

#[test]
fn the_state_folder_of_every_release_opens_whole() {
    for release in Release::all() {
        let g = release.unpack();
        g.start_server_with(SERVER);
        release.assert_same_answers(&g);
        g.ok(&format!("fetch {} --to fetched", id_of(&g, "build")));
        assert_eq!(g.lines("fetched/result"), ["made"]);
        goes_on(&g);
    }
}

#[test]
fn the_backup_of_every_release_is_restored_whole() {
    for release in Release::all() {
        let g = release.unpack();
        fs::rename(g.path("home/logs"), g.path("logs")).unwrap();
        fs::remove_dir_all(&g.home).unwrap();
        g.ok("server restore backup");
        g.start_server_with(&format!("{SERVER} --log-dir logs"));
        release.assert_same_answers(&g);
        goes_on(&g);
    }
}

const SERVER: &str = "--cpus 4 --memory 4Gi --gpus 2 --resource licence=1";

/// What waited runs, and what failed is retried without what had succeeded.
fn goes_on(g: &Sandbox) {
    g.ok("admin enable remove");
    g.ok("queue resume held");
    let follower = id_of(g, "follower");
    g.ends(&follower, Succeeded);
    assert_eq!(g.ok(&format!("logs {follower}")).text(), "followed\n");
    let failed = id_of(g, "mended-later");
    g.ok(&format!("retry --wait {failed}"));
    assert_eq!(g.ok(&format!("logs {failed} once --all")).text(), "once\n");
}

/// A name would be looked up among the jobs of whoever runs the test.
fn id_of(g: &Sandbox, name: &str) -> String {
    g.jobs().iter().find(|job| job.name.as_str() == name).unwrap().id.to_string()
}

/// A folder that `record.sh` made. It is never made again.
struct Release(PathBuf);

impl Release {
    fn all() -> Vec<Self> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/upgrade/releases");
        let all: Vec<_> =
            fs::read_dir(folder).unwrap().map(|entry| Self(entry.unwrap().path())).collect();
        assert!(!all.is_empty());
        all
    }

    fn unpack(&self) -> Sandbox {
        let g = Sandbox::without_server();
        let mut tar = Command::new("tar");
        tar.args(["--no-same-owner", "-xzf"])
            .arg(self.0.join("state.tar.gz"))
            .current_dir(g.path(""));
        assert!(tar.status().unwrap().success());
        g
    }

    fn assert_same_answers(&self, g: &Sandbox) {
        let text =
            Command::new("gzip").arg("-dc").arg(self.0.join("answers.gz")).output().unwrap().stdout;
        let lines: Vec<_> = str::from_utf8(&text).unwrap().lines().collect();
        assert!(lines.len() > 50);
        for [question, then] in lines.as_chunks().0 {
            let answer = g.ok(&format!("{question} --json"));
            let now = serde_json::Deserializer::from_str(answer.text()).into_iter::<Value>();
            let now = now.collect::<Result<_, _>>().unwrap();
            assert_kept(
                &serde_json::from_str(then).unwrap(),
                &now,
                &format!("{}: {question}", self.0.display()),
            );
        }
    }
}

/// Objects may have gained fields.
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, then) in
                then.iter().filter(|(key, _)| !FREE_TO_CHANGE.contains(&key.as_str()))
            {
                let now = now.get(key).unwrap_or_else(|| panic!("{place}: {key} has gone"));
                assert_kept(then, now, &format!("{place}: {key}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (then, now) in then.iter().zip(now) {
                assert_kept(then, now, place);
            }
        }
        (Value::Number(then), Value::Number(now)) => {
            assert_eq!(then.as_f64(), now.as_f64(), "{place}")
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}
