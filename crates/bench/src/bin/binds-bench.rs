//! How fast Ganger's pods get their nodes, on Node objects that have no kubelet.
//!
//! Nothing ever ends those pods, so the cluster of `$KUBECONFIG` must be one to throw away.

use std::{
    collections::HashSet,
    fs,
    io::{BufRead, BufReader, Lines},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};

/// Times one job from its submission until the last of its pods is bound.
#[derive(Parser)]
struct Options {
    /// The binary to measure
    #[arg(long, value_name = "PATH")]
    ganger: PathBuf,
    #[arg(long, default_value_t = 300)]
    nodes: usize,
    #[arg(long, default_value_t = 3000)]
    pods: usize,
    /// Give the pods a rule that leaves the choice of nodes to Kubernetes
    #[arg(long)]
    unpinned: bool,
}

/// A process whose output is read, and which is killed when this is dropped.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("it is piped")?).lines();
        Ok(Self { child, lines })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(program: impl AsRef<Path>, words: &str, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(words.split(' ')).current_dir(folder).env("GANGER_HOME", folder.join("home"));
    command
}

fn run(mut command: Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn node(number: usize) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": format!("bare-{number}"), "labels": {"bare": "yes"}},
        "status": {
            "allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn job(pods: usize, unpinned: bool) -> Value {
    let container = json!({"name": "c", "image": "busybox", "resources": {"requests": {"cpu": 1}}});
    let mut pod = json!({"restartPolicy": "Never", "containers": [container], "nodeSelector": {"bare": "yes"}});
    if unpinned {
        let bare = json!({"matchExpressions": [{"key": "bare", "operator": "Exists"}]});
        let rules = json!([{"weight": 1, "preference": bare}]);
        pod["affinity"] =
            json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": rules}});
    }
    let spec = json!({"completions": pods, "parallelism": pods, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec})
}

fn main() -> Result<()> {
    let Options { ganger, nodes, pods, unpinned } = Options::parse();
    ensure!(pods <= 32 * nodes, "a node has room for 32 pods");
    let binary = ganger.canonicalize()?;
    let folder = tempfile::tempdir()?;
    let ganger = |words| command(&binary, words, folder.path());
    let kubectl = |words| command("kubectl", words, folder.path());
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..nodes).map(node))});
    fs::write(folder.path().join("nodes.json"), list.to_string())?;
    fs::write(folder.path().join("job.json"), job(pods, unpinned).to_string())?;

    run(kubectl("create -f nodes.json"))?;
    // Kubernetes taints each new node until it has seen that it is ready.
    loop {
        let taints = run(kubectl("get nodes -l bare -o jsonpath={..taints}"))?;
        ensure!(!taints.contains("unreachable"), "raise --node-monitor-grace-period");
        if taints.is_empty() {
            break;
        }
        thread::sleep(Duration::from_secs(1));
    }
    let mut server = Running::start(&mut ganger("serve --engine kubernetes --namespace default"))?;
    server.lines.next().context("the server ended")??;
    let watch = "get pods -n default --field-selector spec.nodeName!= --watch --no-headers";

    let began = Instant::now();
    run(ganger("submit job.json"))?;
    let mut bound = HashSet::new();
    while bound.len() < pods {
        // The API server ends a watch that falls behind, and a new one begins with all the pods.
        let mut watching = Running::start(&mut kubectl(watch))?;
        while bound.len() < pods
            && let Some(line) = watching.lines.next()
        {
            bound.extend(line?.split(' ').next().map(str::to_owned));
        }
        ensure!(server.child.try_wait()?.is_none(), "the server ended");
    }
    let took = began.elapsed();
    let rate = pods as f64 / took.as_secs_f64();
    println!("{pods} pods were bound to {nodes} nodes in {took:.1?}: {rate:.0} a second");
    Ok(())
}
