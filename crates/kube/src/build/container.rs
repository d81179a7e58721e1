//! One process of a native task, as a container.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ganger_engine::Stop;
use ganger_spec::{
    Command, Container, Env, JobSpec, Liveness, Mount, Port, Probe, Process, Pull, Reference,
    Shell, Span, TaskSpec, TooLarge, kubernetes::DNS_LABEL_BYTES,
};
use ganger_task_env::{Resolver, supervised};
use serde_json::{Value, json};

use super::network::OWN_ADDRESS;
use crate::metadata::dns_label;

const ADDRESS_VARIABLE: &str = "GANGER_IP";

/// What all containers of one native pod are made from.
pub struct ContainerBuilder<'a> {
    pub job: &'a JobSpec,
    pub task: &'a TaskSpec,
    pub resolver: &'a Resolver<'a>,
    /// Ganger's variables for the attempt.
    pub own: &'a Env,
    pub defaults: &'a Env,
    pub has_files_to_move: bool,
}

/// When a probe is tried, in seconds, and how many failures in a row kill its container.
struct ProbeTiming {
    period: u32,
    timeout: u32,
    failures: u32,
}

/// Escapes text so that it comes through Kubernetes' own expansion of variables as it is.
fn literal(text: &str) -> String {
    text.replace('$', "$$").replace(OWN_ADDRESS, &format!("$({ADDRESS_VARIABLE})"))
}

fn literals(words: &[String]) -> Vec<String> {
    words.iter().map(|word| literal(word)).collect()
}

pub fn variable((name, value): (&String, &String)) -> Value {
    json!({"name": name, "value": literal(value)})
}

/// The name of a mount's volume. Mounts of one source share a volume.
pub fn volume_name(mount: &Mount) -> String {
    let source = (&mount.host, &mount.files, &mount.folder, mount.lasts as u8);
    format!("v{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(source))
}

impl ContainerBuilder<'_> {
    pub fn container(
        &self,
        process: &Process,
        position: &str,
        live: Option<&Liveness>,
    ) -> Result<Value, TooLarge> {
        let mut env = self.defaults.clone();
        env.extend(self.job.env.clone());
        for (name, value) in &process.env {
            env.insert(name.clone(), self.resolver.variable(name, value)?);
        }
        for (name, value) in self.own {
            self.resolver.room.take_variable(name, value)?;
            env.insert(name.clone(), value.clone());
        }
        let address = json!({"name": ADDRESS_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        let mut mounts = Vec::new();
        for mount @ Mount { at, sub_path, read_only, .. } in &process.mounts {
            let sub_path = sub_path.as_ref().map(|path| self.resolver.text(path)).transpose()?;
            mounts.push(json!({"name": volume_name(mount), "mountPath": at, "subPath": sub_path, "readOnly": read_only}));
        }
        let name = process.name.as_ref().map_or("", |name| name.as_str());
        let workdir = if self.has_files_to_move {
            Some(self.job.workdir_in_container(process.workdir.as_deref()))
        } else {
            process.workdir.clone().or(self.job.workdir.clone())
        };
        let mut container = json!({
            "name": dns_label(&format!("{position}-{name}"), DNS_LABEL_BYTES),
            "image": process.image,
            "imagePullPolicy": match process.container.pull {
                Pull::Missing => "IfNotPresent",
                Pull::Always => "Always",
                Pull::Never => "Never",
            },
            "command": literals(&supervised(self.words(&process.run, &env)?, Stop::of(self.task))),
            "args": literals(&self.resolver.words(&process.args, &env)?),
            "workingDir": workdir,
            "env": std::iter::once(address).chain(env.iter().map(variable)).collect::<Vec<_>>(),
            "volumeMounts": mounts,
            "securityContext": security(&process.container),
        });
        if let Some(limit) = process.memory_limit {
            container["resources"] =
                json!({"requests": {"memory": "0"}, "limits": {"memory": limit.0.to_string()}});
        }
        if process.sidecar {
            container["restartPolicy"] = "Always".into();
        }
        if let Some(probe) = &process.ready {
            // Unlike a readiness probe, a startup probe ends once it has passed, and holds up
            // later init steps.
            let timing = ProbeTiming { period: 1, timeout: 30, failures: u32::MAX };
            container["startupProbe"] = self.probe(probe, &env, timing)?;
        }
        if let Some(Liveness { probe, every, timeout, failures }) = live {
            let seconds = |span: &Span| span.as_secs_f64().ceil() as u32;
            let timing = ProbeTiming {
                period: seconds(every),
                timeout: seconds(timeout),
                failures: *failures,
            };
            container["livenessProbe"] = self.probe(probe, &env, timing)?;
        }
        Ok(container)
    }

    fn words(&self, command: &Command, env: &Env) -> Result<Vec<String>, TooLarge> {
        match command {
            Command::Argv(words) => self.resolver.words(words, env),
            Command::Shell(text) => Ok(Shell::of(self.task, self.job).words(text)),
        }
    }

    fn probe(&self, probe: &Probe, env: &Env, timing: ProbeTiming) -> Result<Value, TooLarge> {
        let fit = |number: u32| number.min(i32::MAX as u32);
        let mut written = json!({
            "periodSeconds": fit(timing.period), "timeoutSeconds": fit(timing.timeout),
            "failureThreshold": fit(timing.failures),
        });
        match probe {
            Probe::Tcp(Port::Number(port)) => written["tcpSocket"] = json!({"port": port}),
            Probe::Tcp(Port::Named(name)) => {
                let port = self.resolver.value(&Reference::Port(None, name.clone()));
                written["tcpSocket"] =
                    json!({"port": port.and_then(|port| port.parse::<u16>().ok())});
            }
            Probe::Http(url) => {
                let url = self.resolver.text(url.trim_start_matches("http://"))?;
                let (address, path) = url.split_once('/').unwrap_or((&url, ""));
                let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
                written["httpGet"] =
                    json!({"port": port.unwrap_or(80u16), "path": format!("/{path}")});
            }
            Probe::Run(command) => {
                written["exec"] = json!({"command": literals(&self.words(command, env)?)});
            }
        }
        Ok(written)
    }
}

fn security(Container { user, privileged, capabilities, .. }: &Container) -> Value {
    let mut ids = user.iter().flat_map(|user| user.split(':')).map(|id| id.parse::<u32>().ok());
    json!({
        "runAsUser": ids.next(), "runAsGroup": ids.next(), "privileged": privileged.then_some(true),
        "capabilities": (!capabilities.is_empty()).then(|| json!({"add": capabilities})),
    })
}
