//! The options of `serve` that choose its engine and set it up.

use std::path::PathBuf;

use ganger_kube::{Cluster, InstallationName};
use ganger_local::Capacity;
use ganger_server::EngineConfig;
use ganger_spec::{BadValue, Bytes, Milli, Name};

use crate::{
    args::{named_resource, pair},
    error::{Error, Result},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Local,
    Kubernetes,
}

#[derive(clap::Args)]
pub struct EngineOptions {
    /// Where tasks run
    #[arg(long, value_enum, default_value = "local")]
    engine: Kind,
    #[command(flatten)]
    local: LocalOptions,
    #[command(flatten)]
    kubernetes: KubernetesOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The local engine")]
struct LocalOptions {
    /// CPUs to share out [default: those detected]
    #[arg(long, value_name = "N", value_parser = some_cpus)]
    cpus: Option<Milli>,
    /// Memory to share out, such as 64Gi [default: that detected]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// GPUs to share out [default: those detected]
    #[arg(long, value_name = "N")]
    gpus: Option<u16>,
    /// A named resource to share out, such as licences=4
    #[arg(long, value_name = "NAME=N", value_parser = named_resource)]
    resource: Vec<(Name, Milli)>,
    /// Label this machine, for tasks' `placement`
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String, String>)]
    label: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The Kubernetes engine")]
struct KubernetesOptions {
    /// [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// For jobs that name none [default: the kubeconfig's, or the pod's own]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// For tasks that name none, which are otherwise refused
    #[arg(long, value_name = "IMAGE")]
    default_image: Option<String>,
    /// A BusyBox, which moves snapshots and outputs in and out of pods [default: busybox]
    #[arg(long, value_name = "IMAGE")]
    helper_image: Option<String>,
    /// Release a gang whose pods are not all running after this long [default: 10m]
    #[arg(long, value_name = "DURATION")]
    start_within: Option<ganger_spec::Span>,
    /// The cluster's DNS domain [default: cluster.local]
    #[arg(long, value_name = "NAME")]
    cluster_domain: Option<String>,
    /// An empty store takes over the work of this name [default: one made of the other options]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    installation: Option<String>,
}

fn some_cpus(text: &str) -> Result<Milli, BadValue> {
    match text.parse()? {
        Milli(0) => Err(BadValue("a server needs more than no CPU".into())),
        cpus => Ok(cpus),
    }
}

impl EngineOptions {
    /// `purpose` says what tells this server's work from another's, and is `None` if the server must
    /// write no Lease.
    pub fn into_config(self, purpose: Option<String>) -> Result<EngineConfig> {
        let LocalOptions { cpus, memory, gpus, resource, label } = self.local;
        let capacity = Capacity {
            cpus,
            memory,
            gpus,
            named: resource.into_iter().collect(),
            labels: label.into_iter().collect(),
        };
        let KubernetesOptions {
            kubeconfig,
            namespace,
            default_image,
            helper_image,
            start_within,
            cluster_domain,
            installation,
        } = self.kubernetes;
        let mut options = ganger_kube::Options {
            kubeconfig,
            namespace,
            default_image,
            helper_image,
            start_within,
            cluster_domain,
            installation,
        };
        match self.engine {
            Kind::Local if options == ganger_kube::Options::default() => {
                Ok(EngineConfig::Local(ganger_local::LocalEngine { capacity }))
            }
            Kind::Local => Err(Error::input("those options need --engine kubernetes")),
            Kind::Kubernetes if capacity == Capacity::default() => {
                options.installation = purpose.map(|purpose| {
                    options
                        .installation
                        .take()
                        .unwrap_or_else(|| InstallationName::default_for(&purpose))
                });
                Ok(EngineConfig::Kubernetes(ganger_kube::KubernetesEngine {
                    cluster: Cluster::find(options).map_err(Error::input)?.into(),
                }))
            }
            Kind::Kubernetes => Err(Error::input(
                "on Kubernetes the nodes say what they have; leave out --cpus and the like",
            )),
        }
    }
}
