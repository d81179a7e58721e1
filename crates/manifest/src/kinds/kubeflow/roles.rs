//! A training job's roles: their pods, names, labels and ports.

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
};

use ganger_spec::{Name, Reference, limits};
use serde_json::json;

use super::Framework;
use crate::{
    draft::{Draft, headless_service},
    pod::{Containers, Pod},
    read::Field,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
    ExitCode,
}

/// What a kind calls things.
struct Terms {
    map: &'static str,
    /// In the order of their tasks.
    roles: &'static [&'static str],
    container: &'static str,
    port: (&'static str, u16),
    operator: &'static str,
}

impl Framework {
    fn terms(self) -> Terms {
        const RANKS: &[&str] = &["Master", "Worker"];
        const MPI: &[&str] = &["Launcher", "Worker"];
        const TF: &[&str] = &["Chief", "Master", "PS", "Worker", "Evaluator"];
        let terms =
            |map, roles, container, port, operator| Terms { map, roles, container, port, operator };
        match self {
            Self::TensorFlow => {
                terms("tfReplicaSpecs", TF, "tensorflow", ("tfjob-port", 2222), "tfjob-controller")
            }
            Self::PyTorch => terms(
                "pytorchReplicaSpecs",
                RANKS,
                "pytorch",
                ("pytorchjob-port", 23456),
                "pytorchjob-controller",
            ),
            Self::XgBoost => terms(
                "xgbReplicaSpecs",
                RANKS,
                "xgboost",
                ("xgboostjob-port", 9999),
                "xgboostjob-controller",
            ),
            Self::Paddle => terms(
                "paddleReplicaSpecs",
                RANKS,
                "paddle",
                ("master", 36543),
                "paddlejob-controller",
            ),
            Self::Jax => terms(
                "jaxReplicaSpecs",
                &["Worker"],
                "jax",
                ("jaxjob-port", 6666),
                "jaxjob-controller",
            ),
            Self::MpiV1 => terms("mpiReplicaSpecs", MPI, "", ("", 0), "mpijob-controller"),
            Self::MpiV2 => terms("mpiReplicaSpecs", MPI, "", ("", 0), "mpi-operator"),
        }
    }

    pub(super) fn is_mpi(self) -> bool {
        matches!(self, Self::MpiV1 | Self::MpiV2)
    }
}

pub struct Role<'a> {
    /// In lower case.
    pub name: String,
    pub field: Field<'a>,
    pub pod: Pod<'a>,
    pub restart: Restart,
    pub port: (&'static str, u16),
}

impl Role<'_> {
    pub fn host(&self, index: u32) -> Reference {
        Reference::host(&self.pod.task_name, index)
    }

    pub fn port(&self, index: u32, draft: &mut Draft) -> Reference {
        draft.port(&self.pod.task_name, index, self.port.0, self.port.1)
    }

    pub fn address(&self, index: u32, draft: &mut Draft) -> String {
        draft.address(&self.pod.task_name, index, self.port.0, self.port.1)
    }
}

/// Those that have replicas.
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
    pub fn read(framework: Framework, draft: &Draft<'a>) -> Option<Self> {
        let terms = framework.terms();
        let field = draft.spec.get(terms.map).required()?;
        let mut entries = field.entries();
        let rank = |key: &str| terms.roles.iter().position(|known| known.eq_ignore_ascii_case(key));
        entries.sort_by_key(|(key, _)| rank(key).unwrap_or(usize::MAX));
        let has_master = entries.iter().any(|(key, _)| *key == "Master");

        let (mut roles, mut names, mut total) = (Vec::new(), BTreeSet::new(), 0);
        for (key, field) in entries {
            let name = key.to_lowercase();
            let is_word = name.parse::<Name>().is_ok()
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
            if !(terms.roles.contains(&key) || framework == Framework::TensorFlow && is_word) {
                return field.refuse(format!("is no role; use {}", terms.roles.join(" or ")));
            }
            if names.contains(&name) {
                return field.refuse("is given twice");
            }
            let replicas = replicas(framework, key, &field.required()?)?;
            total += u64::from(replicas);
            if total > limits::TOGETHER {
                let most = limits::TOGETHER;
                return field
                    .get("replicas")
                    .refuse(format!("a training job has at most {most} replicas"));
            }
            let role = |task: &str, first, replicas| {
                role(framework, draft, &field, &name, (task, first, replicas))
            };
            let leads = name == "master" || !has_master;
            match replicas {
                0 => field.skip(),
                // Its first replica has variables of its own, which one task cannot express.
                2.. if framework == Framework::Paddle && leads => {
                    roles.push(role(&format!("{name}-0"), 0, 1)?);
                    roles.push(role(&format!("{name}-rest"), 1, replicas - 1)?);
                }
                _ => roles.push(role(&name, 0, replicas)?),
            }
            names.extend((replicas > 0).then_some(name));
        }
        Some(Self { field, roles })
    }

    pub fn get(&self, name: &str) -> Option<&Role<'a>> {
        self.roles.iter().find(|role| role.name == name)
    }

    /// Reports it as missing under its `key`.
    pub fn require(&self, key: &str) -> Option<&Role<'a>> {
        self.get(&key.to_lowercase())
            .or_else(|| self.field.get(key).refuse("is required, with at least one replica"))
    }

    pub fn replicas(&self) -> u32 {
        self.roles.iter().map(|role| role.pod.replicas).sum()
    }

    /// In every ordinary container of every role.
    pub fn add_env(&mut self, name: &str, value: impl ToString) {
        let value = value.to_string();
        self.iter_mut().for_each(|role| role.pod.add_env(Containers::Ordinary, name, &value));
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

fn replicas(framework: Framework, key: &str, role: &Field) -> Option<u32> {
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
    let allowed = &all[..if framework == Framework::MpiV2 { 2 } else { 4 }];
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

/// The part of a role that is the task `task`, from its replica `first`.
fn role<'a>(
    framework: Framework,
    draft: &Draft,
    field: &Field<'a>,
    name: &str,
    (task, first, replicas): (&str, u32, u32),
) -> Option<Role<'a>> {
    let (terms, job, index) = (framework.terms(), &draft.id.stem, Reference::Index { plus: first });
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
        ("operator-name", terms.operator.to_owned()),
        ("replica-type", name.to_owned()),
        ("replica-index", index.to_string()),
    ];
    labels.iter().for_each(|(key, value)| pod.label(&label(key), value));
    if matches!(name, "chief" | "master") || is_launcher {
        pod.label(&label("job-role"), "master");
    }
    let mut port = terms.port;
    if !framework.is_mpi() {
        let containers = pod.template.get("spec").get("containers");
        let message = format!("needs a container named `{}`", terms.container);
        containers.require(pod.choose_main(terms.container), &message);
        port.1 = pod.main_port(port.0).unwrap_or(port.1);
        pod.add_port(Containers::Main, port.0, port.1);
        pod.publish(&pod_name, draft.id.namespace(), framework == Framework::TensorFlow);
        let selector = labels.into_iter().map(|(key, value)| (label(key), value)).collect();
        let mut service = headless_service(&pod_name, selector, false);
        service["spec"]["ports"] = json!([{"name": port.0, "port": port.1}]);
        pod.objects.push(service);
    }
    Some(Role { name: name.into(), field: field.clone(), pod, restart, port })
}
