//! `ganger uninstall`.

use std::path::PathBuf;

use ganger_kube::{
    Cluster, Options,
    uninstall::{Uninstalled, uninstall},
};

use crate::{
    commands::{Context, Execute},
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
pub struct Args {
    /// Ganger's own namespace
    #[arg(long, value_name = "NAME", default_value = "ganger")]
    namespace: String,
    /// Clean up after a `ganger serve` of this name instead, which must have stopped
    #[arg(long, value_name = "NAMESPACE/NAME")]
    installation: Option<String>,
    /// [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let Self { namespace, installation, kubeconfig } = self;
        let cluster =
            Cluster::find(Options { kubeconfig, ..Options::default() }).map_err(Error::input)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let work = uninstall(&cluster, &namespace, installation.as_deref());
        let outcome = runtime.map_err(Error::failed)?.block_on(work).map_err(Error::failed)?;
        context.format.print(&outcome, |outcome| describe(outcome, &namespace))?;
        Ok(Exit::SUCCESS)
    }
}

fn describe(
    Uninstalled { removed, running, held_by_others }: &Uninstalled,
    namespace: &str,
) -> String {
    let mut lines = vec![match held_by_others {
        0 => "no pod has Ganger's finalizer now".to_owned(),
        count => format!(
            "{count} pods still have Ganger's finalizer: they are of another installation, or of one that only 0.1.0 has run"
        ),
    }];
    if *removed > 0 {
        lines.push(format!(
            "removed its {removed} objects; the namespace {namespace} stays, with the volume of its state"
        ));
    }
    if !running.is_empty() {
        lines.push("these pods run on; once they have ended, uninstall again to remove their jobs' objects:".into());
        lines.extend(running.iter().map(|pod| format!("  {pod}")));
    }
    lines.join("\n")
}
