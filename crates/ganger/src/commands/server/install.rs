//! `ganger install`.

use ganger_kube::install::Install;
use serde_json::json;

use crate::{
    commands::{Context, Execute},
    error::{Error, Exit, Result},
    output::{Format, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// An image that was built from Ganger's Containerfile
    #[arg(long)]
    image: String,
    /// Ganger's own namespace
    #[arg(long, value_name = "NAME", default_value = "ganger")]
    namespace: String,
    /// A namespace in which it may run jobs; the first is for those that name none
    #[arg(long, value_name = "NAME", default_value = "default")]
    jobs_in: Vec<String>,
    /// Serve the API to the cluster, with the tls.crt and tls.key of this Secret
    #[arg(long, value_name = "NAME")]
    tls_secret: Option<String>,
    /// Run three controllers on this etcd; the Secret then needs ca.crt too
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Keep logs on this claim, which all controllers must be able to mount
    #[arg(long, value_name = "NAME")]
    log_claim: Option<String>,
    /// Stand in for the Volcano and Kubeflow operators in the --jobs-in namespaces
    #[arg(long)]
    operator: bool,
    /// Also define their kinds, for a cluster that has no definitions of them
    #[arg(long, requires = "operator")]
    crds: bool,
    /// More options for `ganger serve`
    #[arg(last = true, value_name = "OPTIONS")]
    extra: Vec<String>,
}

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let Self {
            image,
            namespace,
            jobs_in,
            tls_secret,
            store,
            log_claim,
            operator,
            crds,
            mut extra,
        } = self;
        if operator {
            extra.push("--operator".into());
            extra.extend(
                jobs_in.iter().map(|namespace| format!("--operator-namespace={namespace}")),
            );
        }
        let install = Install { image, namespace, jobs_in, tls_secret, store, log_claim, extra };
        let mut objects = install.objects().map_err(Error::input)?;
        if operator {
            objects.extend(ganger_operator::install::rights(&install));
            objects.extend(ganger_operator::install::managed_by_policy(&install));
        }
        for object in &mut objects {
            install.mark(object);
        }
        if crds {
            objects.splice(..0, ganger_operator::install::definitions());
        }
        match context.format {
            Format::Json => {
                out::json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))
            }
            Format::Text => {
                let documents: Vec<_> =
                    objects.iter().map(ganger_jobfile::print_manifest).collect();
                out::print(documents.join("---\n").trim_end())
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}
