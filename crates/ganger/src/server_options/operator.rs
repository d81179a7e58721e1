//! The options of `serve` that make it stand in for other operators.

use std::collections::BTreeSet;

use ganger_operator::Options;
use ganger_server::EngineConfig;

use crate::{
    args::pair,
    error::{Error, Result},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Standing in for operators")]
pub struct OperatorOptions {
    /// Run the Volcano, Kubeflow and managed batch jobs that are created in the cluster
    #[arg(long)]
    operator: bool,
    /// Take those of this namespace; may be repeated [default: --namespace]
    #[arg(long, value_name = "NAME", requires = "operator")]
    operator_namespace: Vec<String>,
    /// Take those of every namespace instead
    #[arg(long, requires = "operator")]
    operator_all_namespaces: bool,
    /// Take only those with this label; may be repeated, and all must match
    #[arg(long, value_name = "NAME=VALUE", requires = "operator", value_parser = pair::<String, String>)]
    operator_label: Vec<(String, String)>,
    /// Write the status of Queues and obey their Commands, once Volcano no longer does
    #[arg(long, requires = "operator")]
    operator_queues: bool,
    /// Only say in the log what the operator would do
    #[arg(long, requires = "operator")]
    operator_dry_run: bool,
}

impl OperatorOptions {
    pub fn is_dry_run(&self) -> bool {
        self.operator_dry_run
    }

    /// Words for the objects that the operator takes; `None` if the server is no operator.
    pub fn scope(&self) -> Option<String> {
        let namespaces = self.operator_namespace.iter().map(|name| format!("in {name}"));
        let labels = self.operator_label.iter().map(|(name, value)| format!("with {name}={value}"));
        let all = self.operator_all_namespaces.then(|| "everywhere".to_owned());
        let words: BTreeSet<_> = namespaces.chain(labels).chain(all).collect();
        self.operator.then(|| format!("objects {}", Vec::from_iter(words).join(", ")))
    }

    pub fn into_config(self, engine: &EngineConfig) -> Result<Option<Options>> {
        if !self.operator {
            return Ok(None);
        }
        let Some(default_namespace) = engine.default_namespace() else {
            return Err(Error::input("--operator needs --engine kubernetes"));
        };
        let mut namespaces = self.operator_namespace;
        if let Some(bad) =
            namespaces.iter().find(|name| !ganger_spec::kubernetes::is_dns_label(name))
        {
            return Err(Error::input(format!("{bad:?} is not the name of a namespace")));
        }
        if namespaces.is_empty() {
            namespaces.push(default_namespace.to_owned());
        }
        namespaces.sort();
        namespaces.dedup();
        Ok(Some(Options {
            namespaces: (!self.operator_all_namespaces).then_some(namespaces),
            labels: self.operator_label.into_iter().collect(),
            owns_queues: self.operator_queues,
            is_dry_run: self.operator_dry_run,
        }))
    }
}
