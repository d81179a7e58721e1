//! Which cluster, and how jobs are to be run on it.

use std::{env, path::PathBuf, time::Duration};

use ganger_spec::{Span, kubernetes::is_dns_label};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{
    api::PostParams,
    config::{Config, KubeConfigOptions, Kubeconfig},
};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    api::{
        self, Access,
        redact::{describe, without_password},
    },
    lease::InstallationName,
};

const ACCESS_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// What the user said of the cluster. Whatever is left out has a default.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    pub kubeconfig: Option<PathBuf>,
    pub namespace: Option<String>,
    pub default_image: Option<String>,
    pub helper_image: Option<String>,
    pub start_within: Option<Span>,
    pub cluster_domain: Option<String>,
    /// `NAMESPACE/NAME` or `NAME`. A server without one holds no Lease.
    pub installation: Option<String>,
}

/// How to reach a cluster, and the settings for running jobs on it, with the defaults filled in.
pub struct Cluster {
    pub access: Access,
    /// The namespace of jobs that name none.
    pub namespace: String,
    pub default_image: Option<String>,
    /// The image of the containers that transfer snapshots and outputs.
    pub helper_image: String,
    /// How long a gang, or a pod that is in trouble, has to start.
    pub start_within: Span,
    pub domain: String,
    pub installation: Option<InstallationName>,
}

/// The files in which `kubectl` would look.
fn kubeconfigs(given: Option<PathBuf>) -> Vec<PathBuf> {
    match (given, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(file), _) => vec![file],
        (None, Some(list)) => env::split_paths(&list).collect(),
        (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

impl Cluster {
    /// Reads the credentials, and calls nobody.
    pub fn find(options: Options) -> Result<Self, String> {
        let read = async {
            let Some(file) = &options.kubeconfig else {
                return Config::infer().await.map_err(|error| describe(&error));
            };
            let file = Kubeconfig::read_from(file).map_err(|error| describe(&error))?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(|error| describe(&error))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let config = runtime.map_err(|error| error.to_string())?.block_on(read);
        Self::with(config.map_err(|cause| format!("cannot find a cluster: {cause}"))?, options)
    }

    /// Asks the cluster, and says where jobs would run.
    pub async fn check_access(&self) -> Result<String, String> {
        let url = without_password(&self.access.config.cluster_url);
        let namespace = &self.namespace;
        let client = api::client(&self.access)?;
        let review = json!({"metadata": {}, "spec": {"resourceAttributes": {
            "verb": "create", "resource": "pods", "namespace": namespace,
        }}});
        let review: SelfSubjectAccessReview =
            serde_json::from_value(review).map_err(|error| error.to_string())?;
        let reviews = kube::Api::all(client);
        let answer = timeout(ACCESS_CHECK_TIMEOUT, reviews.create(&PostParams::default(), &review))
            .await
            .map_err(|_| format!("{url} does not answer"))?
            .map_err(|error| format!("{url}: {error}"))?;
        if answer.status.is_some_and(|status| status.allowed) {
            Ok(format!("{url}, namespace {namespace}"))
        } else {
            Err(format!("{url} allows no pods in the namespace {namespace}"))
        }
    }

    pub(crate) fn with(mut config: Config, options: Options) -> Result<Self, String> {
        let namespace = options.namespace.unwrap_or_else(|| config.default_namespace.clone());
        if !is_dns_label(&namespace) {
            return Err(format!("{namespace:?} is not the name of a namespace"));
        }
        // A call is tried again only after a fresh look at whether we still lead.
        config.default_retry = false;
        Ok(Self {
            access: Access::new(config, &kubeconfigs(options.kubeconfig)),
            installation: options
                .installation
                .map(|name| InstallationName::parse(&name, &namespace))
                .transpose()?,
            namespace,
            default_image: options.default_image,
            helper_image: options.helper_image.unwrap_or_else(|| "busybox".into()),
            start_within: options.start_within.unwrap_or(Span::secs(600)),
            domain: options.cluster_domain.unwrap_or_else(|| "cluster.local".into()),
        })
    }
}
