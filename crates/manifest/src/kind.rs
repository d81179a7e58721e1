//! The kinds of manifest, and what translates each.

use ganger_spec::{JobSpec, closest};

use crate::{
    Definition, Item, batch,
    catalog::{Catalog, ConfigKind},
    cron,
    draft::Draft,
    identity::{self, Identity},
    kubeflow::{self, Framework},
    read::Field,
    volcano,
};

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

/// These run nothing, and often share a file with a job.
const COMPANIONS: [&str; 21] = [
    "AdmissionCheck",
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "Ingress",
    "LimitRange",
    "LocalQueue",
    "Namespace",
    "NetworkPolicy",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
    "PodGroup",
    "ResourceFlavor",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "Service",
    "ServiceAccount",
    "StorageClass",
    "WorkloadPriorityClass",
];

impl Kind {
    /// `None`, with a remark, for a manifest that is not translated.
    pub fn of(root: &Field) -> Option<Self> {
        let (version_field, kind_field) = (root.get("apiVersion"), root.get("kind"));
        let (version, name) = version_field.required_text().zip(kind_field.required_text())?;
        let named = || KINDS.iter().filter(|(_, known, _)| *known == name);
        if let Some((.., kind)) = named().find(|(known, ..)| *known == version) {
            root.get("status");
            return Some(*kind);
        }
        root.skip();
        let versions: Vec<_> = named().map(|(version, ..)| *version).collect();
        if !versions.is_empty() {
            version_field.error(format!("a {name} must be {}", versions.join(" or ")));
        } else if COMPANIONS.contains(&name) {
            kind_field.warn(format!("this {name} is not created"));
        } else if let Some(meant) = closest(name, KINDS.map(|(_, name, _)| name)) {
            kind_field.error(format!("there is no kind {name:?}; did you mean `{meant}`?"));
        } else {
            let known: indexmap::IndexSet<_> = KINDS.iter().map(|(_, name, _)| *name).collect();
            let known = Vec::from_iter(known).join(", ");
            kind_field.error(format!("{name:?} is not supported; these are: {known}"));
        }
        None
    }

    /// Notes what the file's other manifests may refer to.
    pub fn define<'a>(self, root: &Field<'a>, catalog: &mut Catalog<'a>) {
        match self {
            Self::Config(kind) => catalog.add_config(kind, root),
            Self::PriorityClass => catalog.add_priority_class(root),
            Self::JobTemplate => catalog.add_template(root),
            Self::Queue => catalog.add_queue(root),
            _ => {}
        }
    }

    pub fn translate<'a>(self, root: &Field<'a>, catalog: &'a Catalog<'a>) -> Option<Vec<Item>> {
        let spec = || root.get("spec").required();
        let draft = || Some(Draft::new(Identity::of(root, catalog.namespace)?, spec()?, catalog));
        let job = |job: JobSpec| Item::Job(Box::new(job));
        let definition = |kind: &str| {
            let name = identity::object_name(root)?.to_owned();
            let manifest = root.value()?.clone();
            Some(Item::Definition(Definition { kind: kind.into(), name, manifest }))
        };
        let item = match self {
            Self::VolcanoJob => job(volcano::job(draft()?)?),
            Self::Kubeflow(framework) => job(kubeflow::job(framework, draft()?)?),
            Self::BatchJob => job(batch::job(draft()?)?),
            Self::JobSet => job(batch::job_set(draft()?)?),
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
                volcano::job(draft()?);
                // What it lacks may be in the file of the flow that uses it.
                root.notes().forget_blockers();
                definition("JobTemplate")?
            }
            Self::PriorityClass => definition("PriorityClass")?,
            Self::Config(_) => return None,
        };
        Some(vec![item])
    }
}
