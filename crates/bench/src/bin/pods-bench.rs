//! One batch Job under Ganger and under Kubernetes' own controller, on the cluster of
//! `$KUBECONFIG`.

use std::{
    fs,
    io::{BufRead, BufReader},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::json;

/// Times a Job of short pods from its submission to the return of the wait for it.
#[derive(Parser)]
struct Options {
    /// The binary to measure
    #[arg(long, value_name = "PATH")]
    ganger: PathBuf,
    #[arg(long, default_value_t = 50)]
    pods: u32,
    #[arg(long, default_value_t = 10)]
    parallelism: u32,
    /// How often each contender runs; they take turns at going first
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
}

/// A namespace and a Ganger that runs jobs in it, both of which are removed when this is dropped.
struct Cleanup {
    namespace: String,
    server: Option<Child>,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = server.kill();
            let _ = server.wait();
        }
        let _ = run(Command::new("kubectl").args(["delete", "namespace", &self.namespace]));
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn timed(commands: &mut [Command]) -> Result<Duration> {
    let began = Instant::now();
    for command in commands {
        run(command)?;
    }
    Ok(began.elapsed())
}

fn command(program: &Path, words: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(words.split(' ')).current_dir(folder).env("GANGER_HOME", folder.join("home"));
    command
}

fn main() -> Result<()> {
    let Options { ganger, pods, parallelism, rounds } = Options::parse();
    let binary = ganger.canonicalize()?;
    let folder = tempfile::tempdir()?;
    let container = json!({"name": "c", "image": "busybox", "command": ["true"]});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    let spec = json!({"completions": pods, "parallelism": parallelism, "template": template});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec});
    fs::write(folder.path().join("job.json"), job.to_string())?;

    let namespace = format!("ganger-bench-{}", std::process::id());
    let ganger = |words: &str| command(&binary, words, folder.path());
    let kubectl = |words: &str| {
        command("kubectl".as_ref(), &format!("-n {namespace} {words}"), folder.path())
    };
    run(&mut kubectl(&format!("create namespace {namespace}")))?;
    let mut cleanup = Cleanup { namespace: namespace.clone(), server: None };
    let mut serve = ganger(&format!("serve --engine kubernetes --namespace {namespace}"));
    let server = cleanup.server.insert(serve.stdout(Stdio::piped()).spawn()?);
    let mut said = BufReader::new(server.stdout.as_mut().context("it is piped")?);
    ensure!(said.read_line(&mut String::new())? > 0, "the server ended");

    let mut times = [Vec::new(), Vec::new()];
    for contender in (0..rounds.get()).flat_map(|round| [round % 2, 1 - round % 2]) {
        times[contender].push(match contender {
            0 => timed(&mut [ganger("run job.json")])?,
            _ => timed(&mut [
                kubectl("create -f job.json"),
                kubectl("wait --for=condition=Complete --timeout=10m job/j"),
            ])?,
        });
        // Deleting the Job is not timed, though Ganger's time includes removing its pods.
        run(&mut kubectl("delete job j --ignore-not-found --cascade=foreground"))?;
    }
    let medians = times.clone().map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    println!("{pods} pods, {parallelism} at a time; the median of {rounds} rounds");
    for (name, (median, all)) in
        ["Ganger", "The Job controller"].iter().zip(medians.iter().zip(&times))
    {
        println!("{name:<20}{median:>8.1?}   {all:.1?}");
    }
    println!("Ganger takes {:.2} times as long", medians[0].div_duration_f64(medians[1]));
    Ok(())
}
