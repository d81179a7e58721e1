//! The kinds of manifest, and what translates each.

mod batch;
mod cron;
mod kubeflow;
mod volcano;

use ganger_spec::{JobSpec, closest};

use self::kubeflow::Framework;
use crate::{
    builder::JobBuilder,
    catalog::{Catalog, ConfigKind},
    identity::{self, Identity},
    read::Field,
    translation::{Definition, Diagnostic, Item},
};

/// What a manifest is, by its `apiVersion` and `kind`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    VolcanoJob,
    VolcanoCronJob,
    Queue,
    JobFlow,
    JobTemplate,
    PriorityClass,
    Kubeflow(Framework),
    BatchJob,
    BatchCronJob,
    JobSet,
    Config(ConfigKind),
    /// A Service is not created, but gives names to the pods that it selects.
    Service,
    /// A PersistentVolume and its claim are not created, but together say where the claim's files
    /// are.
    Volume,
    Claim,
    /// A kind that is left out, and may run something.
    Unsupported,
}

const KINDS: [(&str, &str, Kind); 18] = [
    (volcano::API_VERSION, "Job", Kind::VolcanoJob),
    (volcano::API_VERSION, "CronJob", Kind::VolcanoCronJob),
    ("scheduling.volcano.sh/v1beta1", "Queue", Kind::Queue),
    ("flow.volcano.sh/v1alpha1", "JobFlow", Kind::JobFlow),
    ("flow.volcano.sh/v1alpha1", "JobTemplate", Kind::JobTemplate),
    ("kubeflow.org/v1", "TFJob", Kind::Kubeflow(Framework::TensorFlow)),
    ("kubeflow.org/v1", "PyTorchJob", Kind::Kubeflow(Framework::PyTorch)),
    ("kubeflow.org/v1", "XGBoostJob", Kind::Kubeflow(Framework::XgBoost)),
    ("kubeflow.org/v1", "PaddleJob", Kind::Kubeflow(Framework::Paddle)),
    ("kubeflow.org/v1", "JAXJob", Kind::Kubeflow(Framework::Jax)),
    ("kubeflow.org/v1", "MPIJob", Kind::Kubeflow(Framework::MpiV1)),
    ("kubeflow.org/v2beta1", "MPIJob", Kind::Kubeflow(Framework::MpiV2)),
    ("batch/v1", "Job", Kind::BatchJob),
    ("batch/v1", "CronJob", Kind::BatchCronJob),
    ("jobset.x-k8s.io/v1alpha2", "JobSet", Kind::JobSet),
    ("scheduling.k8s.io/v1", "PriorityClass", Kind::PriorityClass),
    ("v1", "ConfigMap", Kind::Config(ConfigKind::ConfigMap)),
    ("v1", "Secret", Kind::Config(ConfigKind::Secret)),
];

/// Kinds that run nothing, and often share a file with a job.
const COMPANIONS: [&str; 18] = [
    "AdmissionCheck",
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "Ingress",
    "LimitRange",
    "LocalQueue",
    "Namespace",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PodGroup",
    "ResourceFlavor",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "ServiceAccount",
    "StorageClass",
    "WorkloadPriorityClass",
];

/// Whether the API group is one of those that are translated, or a typo for one. Any other may
/// have a `Job` or a `Queue` of its own.
fn is_ours(api_version: &str) -> bool {
    let Some((group, _)) = api_version.split_once('/') else { return true };
    let ours = KINDS.iter().filter_map(|(version, ..)| Some(version.split_once('/')?.0));
    // Groups under one domain differ in a few letters only.
    let near_match =
        closest(group, ours).filter(|meant| !group.ends_with(".k8s.io") || *meant == group);
    near_match.is_some() || group == "core"
}

/// Whether what a manifest of this kind says can matter.
pub fn reads_kind(api_version: &str, name: &str) -> bool {
    let is_known = KINDS.iter().any(|(_, known, _)| *known == name);
    let is_referred_to = matches!(name, "Service" | "PersistentVolume" | "PersistentVolumeClaim");
    name.ends_with("List") || (is_ours(api_version) && (is_known || is_referred_to))
}

/// The error for a manifest that is [`Kind::Unsupported`].
pub fn refusal(root: &Field) -> Diagnostic {
    let version = root.get("apiVersion").text().unwrap_or_default();
    let field = root.get("kind");
    let known: indexmap::IndexSet<_> = KINDS.iter().map(|(_, name, _)| *name).collect();
    let name = field.text().unwrap_or_default();
    let known = Vec::from_iter(known).join(", ");
    field.as_error(format!("{name:?} of {version} is not supported; these are: {known}"))
}

impl Kind {
    /// `None`, with a diagnostic, for a manifest that has no bearing on any job.
    pub fn of(root: &Field) -> Option<Self> {
        let version_field = root.get("apiVersion");
        let kind_field = root.get("kind");
        let (version, name) = version_field.required_text().zip(kind_field.required_text())?;
        let named = || KINDS.iter().filter(|(_, known, _)| *known == name);
        if let Some((.., kind)) = named().find(|(known, ..)| *known == version) {
            root.get("status");
            return Some(*kind);
        }
        root.skip();
        match (version, name) {
            ("v1", "Service") => return Some(Self::Service),
            ("v1", "PersistentVolume") => return Some(Self::Volume),
            ("v1", "PersistentVolumeClaim") => return Some(Self::Claim),
            (_, "List") => return root.get("items").refuse("must be a list"),
            _ => {}
        }
        let versions: Vec<_> = named().map(|(version, ..)| *version).collect();
        let meant =
            if is_ours(version) { closest(name, KINDS.map(|(_, name, _)| name)) } else { None };
        match meant {
            Some(_) if !versions.is_empty() => {
                version_field.error(format!("a {name} must be {}", versions.join(" or ")));
            }
            Some(meant) => {
                kind_field.error(format!("there is no kind {name:?}; did you mean `{meant}`?"));
            }
            None => {
                kind_field.warn(format!("this {name} is not created"));
                return (!COMPANIONS.contains(&name)).then_some(Self::Unsupported);
            }
        }
        None
    }

    /// Adds to the catalog what the other manifests may refer to.
    pub fn define<'a>(self, root: &Field<'a>, catalog: &mut Catalog<'a>) {
        match self {
            Self::Config(kind) => catalog.add_config(kind, root),
            Self::PriorityClass => catalog.add_priority_class(root),
            Self::JobTemplate => catalog.add_template(root),
            Self::Queue => catalog.add_queue(root),
            Self::Volume => catalog.add_volume(root),
            Self::Claim => catalog.add_claim(root),
            Self::Unsupported => catalog.add_unsupported(root),
            Self::Service => catalog.add_service(root),
            _ => {}
        }
    }

    pub fn translate<'a>(self, root: &Field<'a>, catalog: &'a Catalog<'a>) -> Option<Vec<Item>> {
        let spec = || root.get("spec").required();
        let builder = || {
            Some(JobBuilder::new(Identity::of(root, catalog.context.namespace)?, spec()?, catalog))
        };
        let job = |job: JobSpec| Item::Job(Box::new(job));
        let definition = |kind: &str| {
            let name = identity::object_name(root)?.to_owned();
            let manifest = root.value()?.clone();
            Some(Item::Definition(Definition { kind: kind.into(), name, manifest }))
        };
        let item = match self {
            Self::VolcanoJob => job(volcano::job(builder()?)?),
            Self::Kubeflow(framework) => job(kubeflow::job(framework, builder()?)?),
            Self::BatchJob => job(batch::job(builder()?)?),
            Self::JobSet => job(batch::job_set(builder()?)?),
            Self::VolcanoCronJob => job(cron::job(root, catalog, volcano::job)?),
            Self::BatchCronJob => job(cron::job(root, catalog, batch::job)?),
            Self::JobFlow => {
                return Some(volcano::flow(root, catalog)?.into_iter().map(job).collect());
            }
            Self::Queue => {
                let queues = volcano::queues(root, catalog)?.into_iter();
                return Some(queues.map(|queue| Item::Queue(Box::new(queue))).collect());
            }
            Self::JobTemplate => {
                volcano::job(builder()?);
                // What it lacks may be in the file of the flow that uses it.
                root.state().forget_blockers();
                definition("JobTemplate")?
            }
            Self::PriorityClass => definition("PriorityClass")?,
            Self::Config(_) | Self::Service | Self::Volume | Self::Claim | Self::Unsupported => {
                return None;
            }
        };
        Some(vec![item])
    }
}
