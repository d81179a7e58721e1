//! The kinds of object that the operator knows, and where each keeps what.

use ganger_kube::api::collection_path;

/// What the objects of a kind stand for, which decides how they are reconciled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Job(Family),
    Flow,
    Cron,
    Command,
    Queue,
    /// A JobTemplate or a PriorityClass, which is only read when something refers to it.
    Definition,
}

/// Kinds of job whose status has the same form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Volcano,
    /// A training job, whose roles are in this field of its `spec`.
    Kubeflow(&'static str),
    Batch,
}

/// A kind of object, and where the API server keeps it.
#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub sort: Sort,
}

const fn kind(
    (group, version): (&'static str, &'static str),
    name: &'static str,
    plural: &'static str,
    sort: Sort,
) -> Kind {
    Kind { group, version, name, plural, sort }
}

const fn training(name: &'static str, plural: &'static str, roles: &'static str) -> Kind {
    kind(("kubeflow.org", "v1"), name, plural, Sort::Job(Family::Kubeflow(roles)))
}

const VOLCANO: (&str, &str) = ("batch.volcano.sh", "v1alpha1");
const FLOW: (&str, &str) = ("flow.volcano.sh", "v1alpha1");

pub const VOLCANO_JOB: Kind = kind(VOLCANO, "Job", "jobs", Sort::Job(Family::Volcano));
pub const BATCH_JOB: Kind = kind(("batch", "v1"), "Job", "jobs", Sort::Job(Family::Batch));
pub const PYTORCH_JOB: Kind = training("PyTorchJob", "pytorchjobs", "pytorchReplicaSpecs");
pub const MPI_JOB: Kind = training("MPIJob", "mpijobs", "mpiReplicaSpecs");
pub const MPI_JOB_V2: Kind = Kind { version: "v2beta1", ..MPI_JOB };
pub const TEMPLATE: Kind = kind(FLOW, "JobTemplate", "jobtemplates", Sort::Definition);
pub const QUEUE: Kind = kind(("scheduling.volcano.sh", "v1beta1"), "Queue", "queues", Sort::Queue);
pub const PRIORITY_CLASS: Kind =
    kind(("scheduling.k8s.io", "v1"), "PriorityClass", "priorityclasses", Sort::Definition);

pub static KINDS: [Kind; 15] = [
    VOLCANO_JOB,
    kind(VOLCANO, "CronJob", "cronjobs", Sort::Cron),
    kind(FLOW, "JobFlow", "jobflows", Sort::Flow),
    TEMPLATE,
    kind(("bus.volcano.sh", "v1alpha1"), "Command", "commands", Sort::Command),
    QUEUE,
    PYTORCH_JOB,
    training("TFJob", "tfjobs", "tfReplicaSpecs"),
    training("XGBoostJob", "xgboostjobs", "xgbReplicaSpecs"),
    training("PaddleJob", "paddlejobs", "paddleReplicaSpecs"),
    training("JAXJob", "jaxjobs", "jaxReplicaSpecs"),
    MPI_JOB,
    MPI_JOB_V2,
    BATCH_JOB,
    PRIORITY_CLASS,
];

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn is_namespaced(&self) -> bool {
        ![QUEUE, PRIORITY_CLASS].contains(self)
    }

    pub fn collection_path(&self, namespace: &str) -> String {
        if self.is_namespaced() {
            collection_path(&self.api_version(), namespace, self.plural)
        } else {
            format!("/apis/{}/{}", self.api_version(), self.plural)
        }
    }
}

impl Family {
    /// A JSON pointer to the map that has `suspend`, `managedBy` and `ttlSecondsAfterFinished`.
    pub fn run_settings(self) -> &'static str {
        if matches!(self, Self::Kubeflow(_)) { "/spec/runPolicy" } else { "/spec" }
    }
}
