//! A Nomad agent that is both server and client, with its state on disk.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::server::{Server, with_deadline};
use crate::{
    SLOTS, TASK,
    command::{Run, timed},
};

const MEGAHERTZ_PER_SLOT: u32 = 1000;

pub struct Nomad {
    agent: Server,
    folder: TempDir,
}

impl Nomad {
    pub fn start(scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        fs::write(folder.path().join("agent.hcl"), config(&folder.path().canonicalize()?)?)?;
        // An agent that takes itself for root leaves cgroups behind.
        let args = ["unshare", "--map-user=nobody", "nomad", "agent", "-config=agent.hcl"];
        let nomad = Self { agent: Server::start(folder.path(), &args, &[])?, folder };
        let is_ready = |nodes: Value| nodes[0]["Status"] == "ready";
        nomad.agent.wait_until("Nomad's node", || Ok(nomad.get("nodes").is_ok_and(is_ready)))?;
        Ok(nomad)
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        timed(|| self.run_job("array", replicas))
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        timed(|| (0..count).try_for_each(|job| self.run_job(&format!("job{job}"), 1)))
    }

    fn run_job(&self, id: &str, replicas: u32) -> Result<()> {
        fs::write(self.folder.path().join("job.json"), job(id, replicas).to_string())?;
        self.run(&["job", "run", "-detach", "-json", "job.json"])?;
        // Nomad has no command that waits, but a query with an index blocks until a change.
        let mut index = 0;
        self.agent.wait_until("Nomad's job", || {
            let summary = self.get(&format!("job/{id}/summary?index={index}&wait=5s"))?;
            index = summary["ModifyIndex"].as_u64().context("the summary has no index")?;
            let counts = &summary["Summary"]["main"];
            ensure!(counts["Failed"] == 0 && counts["Lost"] == 0, "a task failed: {counts}");
            Ok(counts["Complete"] == replicas)
        })
    }

    fn get(&self, route: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&["operator", "api", &format!("/v1/{route}")])?)?)
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        with_deadline("nomad", self.folder.path()).args(args).text()
    }
}

/// The list of fingerprints leaves out Consul, Vault and the clouds, whose probes would call
/// metadata addresses.
fn config(folder: &Path) -> Result<String> {
    let data = json!(folder.join("data"));
    let megahertz = MEGAHERTZ_PER_SLOT * SLOTS.parse::<u32>()?;
    Ok(format!(
        r#"
        data_dir = {data}
        bind_addr = "127.0.0.1"
        disable_update_check = true
        advertise {{ http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }}
        consul {{ auto_advertise = false, server_auto_join = false, client_auto_join = false }}
        server {{ enabled = true, bootstrap_expect = 1 }}
        plugin "raw_exec" {{ config {{ enabled = true }} }}
        client {{
          enabled = true
          network_interface = "lo"
          cpu_total_compute = {megahertz}
          options {{
            "driver.allowlist" = "raw_exec"
            "fingerprint.allowlist" = "arch,cpu,host,memory,network,nomad,signal,storage"
          }}
        }}
        "#
    ))
}

fn job(id: &str, replicas: u32) -> Value {
    let task = json!({
        "Name": "main",
        "Driver": "raw_exec",
        "Config": { "command": TASK },
        "Resources": { "CPU": MEGAHERTZ_PER_SLOT, "MemoryMB": 32 },
    });
    let group = json!({
        "Name": "main",
        "Count": replicas,
        "RestartPolicy": { "Attempts": 0, "Mode": "fail" },
        "Tasks": [task],
    });
    json!({ "Job": { "ID": id, "Type": "batch", "TaskGroups": [group] } })
}
