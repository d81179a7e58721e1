//! Writing manifests briefly, and seeing a job as its containers would.

use std::collections::BTreeMap;

use ganger_manifest::{Item, Severity, Translation, translate};
use ganger_spec::{ByteBudget, Command, JobSpec, Policy, Process, Reference, TaskSpec};
use serde_json::Value;

/// The smallest container.
pub const BOX: &str = "{name: box, image: busybox}";

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap_or_else(|fault| panic!("{fault}\n{yaml}"))
}

pub fn yaml(text: &str) -> Value {
    documents(text).remove(0)
}

/// A manifest called `j`. `spec` is the inside of a map.
pub fn manifest(version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace('\n', " ");
    format!(
        "{{apiVersion: {version}, kind: {kind}, metadata: {{name: j}}, spec: {{{spec}}}}}\n---\n"
    )
}

pub fn template(restart: &str) -> String {
    format!("template: {{spec: {{restartPolicy: {restart}, containers: [{BOX}]}}}}")
}

pub fn translated(yaml: &str) -> Translation {
    translate(&documents(yaml), &[])
}

/// Each diagnostic as `SEVERITY PATH: MESSAGE`, with `*` after the severity if it holds only off a
/// cluster.
pub fn diagnostics(yaml: &str) -> Vec<String> {
    let line = |diagnostic: &ganger_manifest::Diagnostic| {
        let star = if diagnostic.only_off_cluster { "*" } else { "" };
        format!("{:?}{star} {}: {}", diagnostic.severity, diagnostic.path, diagnostic.message)
    };
    translated(yaml).diagnostics.iter().map(line).collect()
}

/// Each diagnostic as `SEVERITY PATH`.
pub fn diagnosed_fields(yaml: &str) -> Vec<String> {
    diagnostics(yaml).iter().map(|line| line.split_once(": ").unwrap().0.to_owned()).collect()
}

#[track_caller]
pub fn assert_refused(yaml: &str, path: &str, words: &str) {
    let Translation { items, diagnostics, .. } = translated(yaml);
    let errors: Vec<_> =
        diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).collect();
    let is_meant = errors.len() == 1 && errors[0].path.to_string() == path;
    assert!(is_meant && errors[0].message.contains(words), "{path}: {words}\n{errors:#?}");
    assert_eq!(items, []);
}

pub fn jobs(translation: Translation) -> Vec<JobSpec> {
    let job = |(_, item)| if let Item::Job(job) = item { Some(*job) } else { None };
    translation.items.into_iter().filter_map(job).collect()
}

#[track_caller]
pub fn job(yaml: &str) -> JobSpec {
    jobs(translated(yaml)).pop().unwrap_or_else(|| panic!("no job: {:#?}", diagnostics(yaml)))
}

/// Each policy as `TRIGGER[ EXIT][ after SPAN] ACTION[ uncounted]`.
pub fn policies(task: &TaskSpec) -> Vec<String> {
    let line = |policy: &Policy| {
        let mut words = vec![format!("{:?}", policy.on)];
        words.extend(policy.exit.iter().map(ToString::to_string));
        if let Some(span) = policy.after {
            words.push(format!("after {span}"));
        }
        words.push(format!("{:?}", policy.action));
        if policy.uncounted {
            words.push("uncounted".into());
        }
        words.join(" ")
    };
    task.policies.iter().map(line).collect()
}

/// One of the job's fields, as JSON.
pub fn field(job: &JobSpec, pointer: &str) -> Value {
    serde_json::to_value(job).unwrap().pointer(pointer).cloned().unwrap_or_default()
}

/// Each task's gang as `GANG:MINIMUM`, or `-` if it is in none.
pub fn gangs(job: &JobSpec) -> Vec<String> {
    let text = |task: &TaskSpec| {
        let gang = task.gang.as_ref()?;
        assert!(gang.tolerant && gang.restart == ganger_spec::Restart::Member);
        let name = gang.name.as_ref().map_or("own", |name| name.as_str());
        Some(format!("{name}:{}", gang.min.map_or(task.replica_count(), u64::from)))
    };
    job.tasks.values().map(|task| text(task).unwrap_or("-".into())).collect()
}

/// What the Kubernetes engine would create for the job, as `KIND NAME`.
pub fn objects(job: &JobSpec) -> Vec<String> {
    let line = |object: &Value| {
        [&object["kind"], &object["metadata"]["name"]]
            .map(|field| field.as_str().unwrap())
            .join(" ")
    };
    field(job, "/kubernetes/objects").as_array().unwrap().iter().map(line).collect()
}

/// One replica of job 17.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    job: &'a JobSpec,
    task: &'a str,
    index: u32,
    is_on_host: bool,
}

pub fn replica<'a>(job: &'a JobSpec, task: &'a str, index: u32) -> Replica<'a> {
    Replica { job, task, index, is_on_host: false }
}

impl Replica<'_> {
    /// The same replica on the host, where its ports are 40000 plus its index.
    pub fn on_host(self) -> Self {
        Self { is_on_host: true, ..self }
    }

    fn value(self, reference: &Reference) -> String {
        let of = |peer: &Option<ganger_spec::Peer>| {
            let (task, index) = peer
                .as_ref()
                .map_or((self.task, self.index), |peer| (peer.task.as_str(), peer.index));
            assert!(u64::from(index) < self.job.tasks[task].replica_count());
            (self.job.tasks[task].clone(), index, task.to_owned())
        };
        match reference {
            Reference::Index { plus } => (self.index + plus).to_string(),
            Reference::Host(_) if self.is_on_host => "127.0.0.1".into(),
            Reference::Host(peer) => {
                let (task, index, name) = of(peer);
                replica(self.job, &name, index).resolve(&task.hostnames[0])
            }
            Reference::Port(peer, name) => {
                let (task, index, _) = of(peer);
                let number = task.ports[name].to_string();
                if self.is_on_host { (40_000 + index).to_string() } else { number }
            }
            Reference::Alias(_) if self.is_on_host => "127.0.0.1".into(),
            Reference::Alias(name) => name.clone(),
            Reference::MachineCpus { unit } => 8000u64.div_ceil(unit.get()).to_string(),
            Reference::MachineMemory { unit } => (1u64 << 30).div_ceil(unit.get()).to_string(),
            Reference::Job => "17".into(),
            Reference::Tag => "x7k2q".into(),
            Reference::Retries | Reference::Restarts => "0".into(),
            Reference::Node => "node".into(),
            Reference::Ip => "10.0.0.9".into(),
            Reference::SshKey { private } => if *private { "PRIVATE" } else { "PUBLIC" }.into(),
            Reference::Dollar => "$".into(),
            Reference::Slash => "/".into(),
        }
    }

    pub fn resolve(self, text: &str) -> String {
        Reference::replace(text, |reference| Some(self.value(reference)))
    }

    pub fn main(self) -> Process {
        self.job.tasks[self.task].main_processes().remove(0)
    }

    /// The environment of its first process, less `HOSTNAME`, as sorted `NAME=value`.
    pub fn env(self) -> Vec<String> {
        let mut env = self.main().env;
        env.remove("HOSTNAME");
        env.iter().map(|(name, value)| format!("{name}={}", self.resolve(value))).collect()
    }

    pub fn var(self, name: &str) -> String {
        self.resolve(&self.main().env[name])
    }

    /// The first process's `run` and `args`, expanded.
    pub fn words(self) -> Vec<String> {
        let Process { run, args, env, .. } = self.main();
        let lookup = |name: &str| {
            name.parse().map(|reference| self.value(&reference)).ok().or(env.get(name).cloned())
        };
        Command::expand(&[run.words(), &args].concat(), &ByteBudget::for_exec(), lookup).unwrap()
    }

    pub fn hostnames(self) -> Vec<String> {
        self.job.tasks[self.task].hostnames.iter().map(|name| self.resolve(name)).collect()
    }

    /// The generated files that it sees, by path, each with its mode.
    pub fn files(self) -> BTreeMap<String, (u32, String)> {
        let mut seen = BTreeMap::new();
        for mount in self.main().mounts {
            let within = mount.sub_path.map(|path| path + "/").unwrap_or_default();
            let Some(set) = &mount.files else { continue };
            for (path, file) in &self.job.files[set] {
                let Some(path) = path.strip_prefix(&within) else { continue };
                let text = match &file.on_host {
                    Some(text) if self.is_on_host => text,
                    _ => &file.text,
                };
                let mode = file.mode.map_or(0o644, |mode| mode.0);
                seen.insert(format!("{}/{path}", mount.at), (mode, self.resolve(text)));
            }
        }
        seen
    }

    pub fn file(self, path: &str) -> String {
        self.files()[path].1.clone()
    }

    /// What the Kubernetes engine would create for it.
    pub fn on_cluster(self) -> Value {
        let text = serde_json::to_string(&self.job.tasks[self.task].kubernetes).unwrap();
        serde_json::from_str(&self.resolve(&text)).unwrap()
    }
}
