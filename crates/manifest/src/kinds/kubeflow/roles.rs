//! A training job's roles: their pods, names, labels and ports.

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
};

use ganger_spec::{Name, Reference, limits};
use serde_json::json;

use super::Framework;
use crate::{
    builder::{JobBuilder, headless_service},
    pod::{Containers, Pod},
    read::Field,
};

/// A role's `restartPolicy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
    ExitCode,
}

/// The port on which a role's replicas find each other. An MPIJob has none.
#[derive(Clone, Copy, Default)]
pub struct NamedPort {
    pub name: &'static str,
    pub number: u16,
}

/// The replicas of a role that make one task: all of them, except in a PaddleJob.
struct Part<'t> {
    task: &'t str,
    first: u32,
    replicas: u32,
}

/// What a kind calls things.
struct Conventions {
    /// The field of `spec` that holds the roles.
    field: &'static str,
    /// The roles' names, in the order of their tasks.
    roles: &'static [&'static str],
    container: &'static str,
    port: NamedPort,
    operator: &'static str,
}

impl Framework {
    fn conventions(self) -> Conventions {
        const RANKS: &[&str] = &["Master", "Worker"];
        const MPI: &[&str] = &["Launcher", "Worker"];
        const TF: &[&str] = &["Chief", "Master", "PS", "Worker", "Evaluator"];
        match self {
            Self::TensorFlow => Conventions {
                field: "tfReplicaSpecs",
                roles: TF,
                container: "tensorflow",
                port: NamedPort { name: "tfjob-port", number: 2222 },
                operator: "tfjob-controller",
            },
            Self::PyTorch => Conventions {
                field: "pytorchReplicaSpecs",
                roles: RANKS,
                container: "pytorch",
                port: NamedPort { name: "pytorchjob-port", number: 23456 },
                operator: "pytorchjob-controller",
            },
            Self::XgBoost => Conventions {
                field: "xgbReplicaSpecs",
                roles: RANKS,
                container: "xgboost",
                port: NamedPort { name: "xgboostjob-port", number: 9999 },
                operator: "xgboostjob-controller",
            },
            Self::Paddle => Conventions {
                field: "paddleReplicaSpecs",
                roles: RANKS,
                container: "paddle",
                port: NamedPort { name: "master", number: 36543 },
                operator: "paddlejob-controller",
            },
            Self::Jax => Conventions {
                field: "jaxReplicaSpecs",
                roles: &["Worker"],
                container: "jax",
                port: NamedPort { name: "jaxjob-port", number: 6666 },
                operator: "jaxjob-controller",
            },
            Self::MpiV1 => Conventions {
                field: "mpiReplicaSpecs",
                roles: MPI,
                container: "",
                port: NamedPort::default(),
                operator: "mpijob-controller",
            },
            Self::MpiV2 => Conventions {
                field: "mpiReplicaSpecs",
                roles: MPI,
                container: "",
                port: NamedPort::default(),
                operator: "mpi-operator",
            },
        }
    }

    pub(super) fn is_mpi(self) -> bool {
        matches!(self, Self::MpiV1 | Self::MpiV2)
    }
}

/// One role of a training job, such as its workers, as one task.
pub struct Role<'a> {
    /// The role's name, in lower case.
    pub name: String,
    pub field: Field<'a>,
    pub pod: Pod<'a>,
    pub restart: Restart,
    pub port: NamedPort,
}

impl Role<'_> {
    pub fn host(&self, index: u32) -> Reference {
        Reference::host(&self.pod.task_name, index)
    }

    pub fn port(&self, index: u32, builder: &mut JobBuilder) -> Reference {
        builder.port(&self.pod.task_name, index, self.port.name, self.port.number)
    }

    pub fn address(&self, index: u32, builder: &mut JobBuilder) -> String {
        builder.address(&self.pod.task_name, index, self.port.name, self.port.number)
    }
}

/// The roles of a job that have replicas, or may get some, in the order of their tasks.
pub struct Roles<'a> {
    pub field: Field<'a>,
    roles: Vec<Role<'a>>,
}

impl<'a> Deref for Roles<'a> {
    type Target = [Role<'a>];

    fn deref(&self) -> &Self::Target {
        &self.roles
    }
}

impl DerefMut for Roles<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.roles
    }
}

pub fn label(key: &str) -> String {
    format!("training.kubeflow.org/{key}")
}

impl<'a> Roles<'a> {
    pub fn read(framework: Framework, builder: &JobBuilder<'a>) -> Option<Self> {
        let conventions = framework.conventions();
        let field = builder.spec.get(conventions.field).required()?;
        let mut entries = field.entries();
        let rank =
            |key: &str| conventions.roles.iter().position(|known| known.eq_ignore_ascii_case(key));
        entries.sort_by_key(|(key, _)| rank(key).unwrap_or(usize::MAX));
        let has_master = entries.iter().any(|(key, _)| *key == "Master");

        let mut roles = Vec::new();
        let mut names = BTreeSet::new();
        let mut total = 0;
        for (key, field) in entries {
            let name = key.to_lowercase();
            let is_word = name.parse::<Name>().is_ok()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            if !(conventions.roles.contains(&key) || framework == Framework::TensorFlow && is_word)
            {
                return field.refuse(format!("is no role; use {}", conventions.roles.join(" or ")));
            }
            if names.contains(&name) {
                return field.refuse("is given twice");
            }
            let replicas = replicas(framework, key, &field.required()?, builder.is_resizable)?;
            total += u64::from(replicas);
            if total > limits::TOGETHER {
                let most = limits::TOGETHER;
                return field
                    .get("replicas")
                    .refuse(format!("a training job has at most {most} replicas"));
            }
            let role = |task: &str, first, replicas| {
                role(framework, builder, &field, &name, Part { task, first, replicas })
            };
            let has_rank_zero = name == "master" || !has_master;
            match replicas {
                0 if !builder.is_resizable => field.skip(),
                // The first replica has variables of its own, which one task cannot express.
                2.. if framework == Framework::Paddle && has_rank_zero => {
                    roles.push(role(&format!("{name}-0"), 0, 1)?);
                    roles.push(role(&format!("{name}-rest"), 1, replicas - 1)?);
                }
                _ => roles.push(role(&name, 0, replicas)?),
            }
            if replicas > 0 {
                names.insert(name);
            }
        }
        Some(Self { field, roles })
    }

    pub fn get(&self, name: &str) -> Option<&Role<'a>> {
        self.roles.iter().find(|role| role.name == name)
    }

    /// The role that the manifest writes as `key`, or an error there if it is missing.
    pub fn require(&self, key: &str) -> Option<&Role<'a>> {
        self.get(&key.to_lowercase())
            .or_else(|| self.field.get(key).refuse("is required, with at least one replica"))
    }

    pub fn replicas(&self) -> u32 {
        self.roles.iter().map(|role| role.pod.replicas).sum()
    }

    /// Adds a variable to every ordinary container of every role.
    pub fn add_env(&mut self, name: &str, value: impl ToString) {
        let value = value.to_string();
        for role in self.iter_mut() {
            role.pod.add_env(Containers::Ordinary, name, &value);
        }
    }

    /// The master has rank 0, and the workers follow.
    pub fn add_rank(&mut self, name: &str) {
        for role in self.iter_mut() {
            let rank = if role.name == "master" {
                "0".into()
            } else {
                Reference::Index { plus: 1 }.to_string()
            };
            role.pod.add_env(Containers::Ordinary, name, rank);
        }
    }

    pub fn into_pods(self) -> Vec<Pod<'a>> {
        self.roles.into_iter().map(|role| role.pod).collect()
    }
}

fn replicas(framework: Framework, key: &str, role: &Field, is_resizable: bool) -> Option<u32> {
    let field = role.get("replicas");
    let stated = field.count();
    if stated.is_none() && field.is_present() {
        return None;
    }
    match (framework, key, stated) {
        (Framework::PyTorch | Framework::XgBoost, "Master", None | Some(0 | 2..)) => {
            field.refuse("a Master must state `replicas: 1`")
        }
        (_, "Launcher", Some(0 | 2..)) if framework.is_mpi() => field.refuse("must be 1"),
        (_, "Worker", Some(0)) if is_resizable => Some(0),
        (Framework::PyTorch, "Worker", Some(0)) | (Framework::MpiV2, "Worker", None | Some(0)) => {
            field.refuse("must be at least 1")
        }
        (Framework::MpiV1, "Worker", None) => {
            field.warn("is 0 when left out, so there is no worker");
            Some(0)
        }
        _ => Some(stated.unwrap_or(1)),
    }
}

fn restart(framework: Framework, name: &str, role: &Field) -> Restart {
    let all = ["Never", "OnFailure", "Always", "ExitCode"];
    let allowed: &[_] = if framework == Framework::MpiV2 { &["Never", "OnFailure"] } else { &all };
    match (role.get("restartPolicy").one_of(allowed), framework) {
        (Some("OnFailure"), _) | (None, Framework::PyTorch | Framework::Paddle) => {
            Restart::OnFailure
        }
        (None, Framework::MpiV2) if name == "launcher" => Restart::OnFailure,
        (Some("Always"), _) => Restart::Always,
        (Some("ExitCode"), _) => Restart::ExitCode,
        _ => Restart::Never,
    }
}

/// Reads the role `name`, or one part of it.
fn role<'a>(
    framework: Framework,
    builder: &JobBuilder,
    field: &Field<'a>,
    name: &str,
    Part { task, first, replicas }: Part,
) -> Option<Role<'a>> {
    let conventions = framework.conventions();
    let job = &builder.id.base_name;
    let index = Reference::Index { plus: first };
    let is_launcher = framework.is_mpi() && name == "launcher";
    let pod_name =
        if is_launcher { format!("{job}-launcher") } else { format!("{job}-{name}-{index}") };
    let mut pod = Pod::new(task.parse().ok()?, replicas, &pod_name, &field.get("template"))?;
    pod.check_length(&pod_name, field);
    let restart = restart(framework, name, field);
    let own = pod.template.get("spec").get("restartPolicy");
    if own.text().is_some_and(|own| own != format!("{restart:?}")) {
        own.warn(format!("is ignored: the role's `restartPolicy` holds, which is {restart:?}"));
    }

    let labels = [
        ("job-name", job.clone()),
        ("operator-name", conventions.operator.to_owned()),
        ("replica-type", name.to_owned()),
        ("replica-index", index.to_string()),
    ];
    for (key, value) in &labels {
        pod.label(&label(key), value);
    }
    if matches!(name, "chief" | "master") || is_launcher {
        pod.label(&label("job-role"), "master");
    }
    let mut port = conventions.port;
    if !framework.is_mpi() {
        let containers = pod.template.get("spec").get("containers");
        let message = format!("needs a container named `{}`", conventions.container);
        containers.require(pod.choose_main(conventions.container), &message);
        port.number = pod.main_port(port.name).unwrap_or(port.number);
        pod.add_port(Containers::Main, port.name, port.number);
        pod.publish(&pod_name, builder.id.namespace(), framework == Framework::TensorFlow);
        let selector = labels.into_iter().map(|(key, value)| (label(key), value)).collect();
        let mut service = headless_service(&pod_name, selector, false);
        service["spec"]["ports"] = json!([{"name": port.name, "port": port.number}]);
        pod.objects.push(service);
    }
    Some(Role { name: name.into(), field: field.clone(), pod, restart, port })
}
