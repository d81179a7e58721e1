//! A Nomad server and one client, with their state on disk.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::daemon::{Daemon, with_deadline};
use crate::{
    CONCURRENCY, TASK,
    command::{Run, timed},
};

const MEGAHERTZ_PER_TASK: u32 = 1000;
/// Keeps the agent from leaving cgroups behind. The mount is seen only in its namespace.
const AGENT: &str = "mount -t tmpfs none /sys/fs/cgroup &&
    exec unshare --map-user=nobody nomad agent -config=$0";

/// A running Nomad, which ends when this is dropped.
pub struct Nomad {
    client: Daemon,
    _server: Daemon,
    folder: TempDir,
}

impl Nomad {
    pub fn start(scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        let path = &folder.path().canonicalize()?;
        let server = agent(path, "server", "server { enabled = true, bootstrap_expect = 1 }")?;
        // A client that comes before the first key is refused, and tries again only after 15 s.
        let has_key = || get(path, "operator/keyring/keys").is_ok_and(|keys| keys[0].is_object());
        server.wait_until("Nomad's key", || Ok(has_key()))?;
        let client = agent(path, "client", &client_settings()?)?;
        client.wait_until("Nomad's node", || Ok(get(path, "nodes")?[0]["Status"] == "ready"))?;
        Ok(Self { client, _server: server, folder })
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        timed(|| self.run_job("array", replicas))
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        timed(|| {
            for job in 0..count {
                self.run_job(&format!("job{job}"), 1)?;
            }
            Ok(())
        })
    }

    fn run_job(&self, id: &str, replicas: u32) -> Result<()> {
        let folder = self.folder.path();
        fs::write(folder.join("job.json"), job(id, replicas).to_string())?;
        run(folder, &["job", "run", "-detach", "-json", "job.json"])?;
        // Nomad has no command that waits, but a query with an index blocks until a change.
        let mut index = 0;
        self.client.wait_until("Nomad's job", || {
            let summary = get(folder, &format!("job/{id}/summary?index={index}&wait=5s"))?;
            index = summary["ModifyIndex"].as_u64().context("the summary has no index")?;
            let counts = &summary["Summary"]["main"];
            ensure!(counts["Failed"] == 0 && counts["Lost"] == 0, "a task failed: {counts}");
            Ok(counts["Complete"] == replicas)
        })
    }
}

fn get(folder: &Path, route: &str) -> Result<Value> {
    Ok(serde_json::from_str(&run(folder, &["operator", "api", &format!("/v1/{route}")])?)?)
}

fn run(folder: &Path, args: &[&str]) -> Result<String> {
    with_deadline("nomad", folder).args(args).text()
}

fn agent(folder: &Path, role: &str, settings: &str) -> Result<Daemon> {
    let file = format!("{role}.hcl");
    let data = json!(folder.join(role));
    let config = format!(
        r#"
        data_dir = {data}
        bind_addr = "127.0.0.1"
        disable_update_check = true
        advertise {{ http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }}
        consul {{ auto_advertise = false, server_auto_join = false, client_auto_join = false }}
        {settings}
        "#
    );
    fs::write(folder.join(&file), config)?;
    Daemon::start(folder, &["sh", "-c", AGENT, &file], &[])
}

/// The list of fingerprints leaves out Consul, Vault and the clouds, whose probes would call
/// metadata addresses.
fn client_settings() -> Result<String> {
    let megahertz = MEGAHERTZ_PER_TASK * CONCURRENCY.parse::<u32>()?;
    Ok(format!(
        r#"
        ports {{ http = 5646 }}
        plugin "raw_exec" {{ config {{ enabled = true }} }}
        client {{
          enabled = true
          servers = ["127.0.0.1"]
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
        "Resources": { "CPU": MEGAHERTZ_PER_TASK, "MemoryMB": 32 },
    });
    let group = json!({
        "Name": "main",
        "Count": replicas,
        "RestartPolicy": { "Attempts": 0, "Mode": "fail" },
        "Tasks": [task],
    });
    json!({ "Job": { "ID": id, "Type": "batch", "TaskGroups": [group] } })
}
