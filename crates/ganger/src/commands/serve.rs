//! `ganger serve`.

use ganger_local::Capacity;
use ganger_server::Home;
use ganger_spec::{BadValue, Bytes, Milli, Name};
use serde_json::json;

use super::{named_resource, pair};
use crate::{
    error::{Error, Exit, Result},
    view::Format,
};

#[derive(clap::Args)]
pub struct Args {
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

fn some_cpus(text: &str) -> Result<Milli, BadValue> {
    match text.parse()? {
        Milli(0) => Err(BadValue("a server needs more than no CPU".into())),
        cpus => Ok(cpus),
    }
}

pub fn serve(home: &Home, args: Args, format: Format) -> Result<Exit> {
    let Args { cpus, memory, gpus, resource, label } = args;
    let capacity = Capacity {
        cpus,
        memory,
        gpus,
        named: resource.into_iter().collect(),
        labels: label.into_iter().collect(),
    };
    let announce = || {
        let (pid, folder) = (std::process::id(), home.path().display().to_string());
        let ready = json!({"ready": true, "pid": pid, "home": folder});
        // Clients need the server whether or not anybody reads this.
        let _ = format.print(&ready, |_| format!("ganger is ready in {folder} (pid {pid})"));
    };
    ganger_server::serve(home, Some(capacity), announce).map_err(Error::failed)?;
    Ok(Exit::SUCCESS)
}
