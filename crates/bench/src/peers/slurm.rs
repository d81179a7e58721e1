//! A controller and one node of Debian's Slurm, whose packages need only be unpacked.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::daemon::{Daemon, with_deadline};
use crate::{
    CONCURRENCY, TASK,
    command::{self, Run, bare, timed},
};

const PROGRAMS: [&str; 5] = ["slurmctld", "slurmd", "sinfo", "sbatch", "srun"];
const SCRIPT: &str = "script";
const COMPLETIONS: &str = "completions";

/// A running Slurm of one node, which ends when this is dropped.
pub struct Slurm {
    node: Daemon,
    controller: Daemon,
    folder: TempDir,
    env: [(&'static str, PathBuf); 2],
}

/// The parts that Slurm would look for under `/usr`.
struct Layout {
    plugins: PathBuf,
    step_daemon: String,
}

impl Layout {
    fn find() -> Option<Self> {
        let path = env::var_os("PATH")?;
        let slurmd =
            env::split_paths(&path).find_map(|folder| folder.join("slurmd").canonicalize().ok())?;
        let plugins = format!("../lib/{}-linux-gnu/slurm-wlm", env::consts::ARCH);
        Some(Self {
            plugins: slurmd.with_file_name(plugins).canonicalize().ok()?,
            step_daemon: slurmd.with_file_name("slurmstepd").to_str()?.into(),
        })
    }
}

/// The reason to skip Slurm, if there is one.
pub fn missing() -> Option<String> {
    let foreign = || Layout::find().is_none().then(|| "it is not Debian's build".into());
    PROGRAMS.into_iter().find_map(command::missing).or_else(foreign)
}

impl Slurm {
    pub fn start(scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        let path = &folder.path().canonicalize()?;
        let config = path.join("slurm.conf");
        let Layout { plugins, step_daemon } = Layout::find().context("Slurm is not installed")?;
        fs::write(&config, settings(path, &plugins)?)?;
        // No cgroup is made, but a plugin must load, and the one for v2 would call systemd.
        fs::write(path.join("cgroup.conf"), "CgroupPlugin=cgroup/v1\n")?;
        // As the script's interpreter, the task runs without a shell.
        fs::write(path.join(SCRIPT), format!("#!{TASK}\n"))?;
        let env = [("SLURM_CONF", config), ("LD_LIBRARY_PATH", plugins)];
        let controller = Daemon::start(path, &["slurmctld", "-D"], &env)?;
        // The controller opens this file just before it listens. A client that comes too soon
        // sleeps for a second.
        controller.wait_until("slurmctld", || Ok(path.join(COMPLETIONS).exists()))?;
        let node = Daemon::start(path, &["slurmd", "-D", "-N", "node", "-d", &step_daemon], &env)?;
        let slurm = Self { node, controller, folder, env };
        let state = || slurm.run("sinfo", &["--noheader", "--format=%T"]);
        slurm.node.wait_until("slurmd", || Ok(state()?.trim() == "idle"))?;
        Ok(slurm)
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        timed(|| {
            self.submit(Some(format!("--array=1-{replicas}")))?;
            self.wait_for(replicas)
        })
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        // `srun` fails if its task does.
        timed(|| {
            for _ in 0..count {
                self.run("srun", &[TASK])?;
            }
            Ok(())
        })
    }

    pub fn chain(&self, length: u32) -> Result<Duration> {
        let after = |job| format!("--dependency=afterok:{job}");
        timed(|| {
            let mut last = None;
            for _ in 0..length {
                last = Some(self.submit(last.map(after))?);
            }
            self.wait_for(length)
        })
    }

    /// Submits a job, and returns its id.
    fn submit(&self, option: Option<String>) -> Result<String> {
        let args = Vec::from_iter(option.as_deref().into_iter().chain(["--parsable", SCRIPT]));
        Ok(self.run("sbatch", &args)?.trim().into())
    }

    /// Waits for the jobs, and fails if one does. `sbatch --wait` sleeps for seconds at a time,
    /// which would swamp a short run.
    fn wait_for(&self, count: u32) -> Result<()> {
        self.controller.wait_until("Slurm's jobs", || {
            let log = fs::read_to_string(self.folder.path().join(COMPLETIONS))?;
            let ended = log.matches(" JobState=").count();
            ensure!(log.matches(" JobState=COMPLETED ").count() == ended, "a job failed: {log}");
            Ok(ended == count as usize)
        })
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        with_deadline(program, self.folder.path()).args(args).envs(self.env.clone()).text()
    }
}

/// Nobody else can reach the namespace, so there is no authentication. The scheduler's delays
/// are off, as on a cluster for short jobs.
fn settings(folder: &Path, plugins: &Path) -> Result<String> {
    let user = bare("id").arg("-un").text()?;
    let user = user.trim();
    let folder = folder.display();
    let plugins = plugins.display();
    Ok(format!(
        r#"
        ClusterName=bench
        SlurmctldHost=localhost
        SlurmUser={user}
        SlurmdUser={user}
        AuthType=auth/none
        CredType=cred/none
        PluginDir="{plugins}"
        StateSaveLocation="{folder}/state"
        SlurmdSpoolDir="{folder}/spool"
        SlurmctldPidFile="{folder}/slurmctld.pid"
        SlurmdPidFile="{folder}/slurmd.pid"
        JobCompType=jobcomp/filetxt
        JobCompLoc="{folder}/{COMPLETIONS}"
        ProctrackType=proctrack/pgid
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
        SlurmdParameters=config_overrides
        NodeName=node NodeAddr=127.0.0.1 CPUs={CONCURRENCY}
        PartitionName=main Nodes=node Default=YES
        "#
    ))
}
