//! A controller and one node of Debian's Slurm, whose packages need only be unpacked.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::daemon::{Daemon, with_deadline};
use crate::{
    CONCURRENCY, TASK,
    command::{self, Run, bare, timed},
};

const PROGRAMS: [&str; 6] = ["slurmctld", "slurmd", "sinfo", "sbatch", "squeue", "srun"];
const SCRIPT: &str = "script";
const COMPLETIONS: &str = "completions";

/// A running Slurm of one node, which ends when this is dropped.
pub struct Slurm {
    node: Daemon,
    controller: Daemon,
    folder: TempDir,
    env: [(&'static str, PathBuf); 2],
}

/// How long Slurm's scheduler lets jobs gather before it looks at them.
#[derive(Clone, Copy)]
pub enum Delays {
    /// As Debian installs it.
    Default,
    /// As on a cluster for short jobs.
    Off,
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
    pub fn start(scratch: &Path, delays: Delays) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        let path = &folder.path().canonicalize()?;
        let config = path.join("slurm.conf");
        let Layout { plugins, step_daemon } = Layout::find().context("Slurm is not installed")?;
        fs::write(&config, settings(path, &plugins, delays)?)?;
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
    pub fn wait_for(&self, count: u32) -> Result<()> {
        // Many jobs take minutes, so each has a deadline of its own.
        for goal in 1..=count as usize {
            self.controller.wait_until("Slurm's jobs", || Ok(self.completed_jobs()? >= goal))?;
        }
        Ok(())
    }

    fn completed_jobs(&self) -> Result<usize> {
        let log = fs::read_to_string(self.folder.path().join(COMPLETIONS))?;
        let ended = log.matches(" JobState=").count();
        ensure!(log.matches(" JobState=COMPLETED ").count() == ended, "a job failed: {log}");
        Ok(ended)
    }

    /// A client that is started just as Ganger's is, with no `timeout` before it.
    pub fn command(&self, program: &str) -> Command {
        let mut command = bare(command::find(program).unwrap_or(program.into()));
        command.envs(self.env.clone()).current_dir(&self.folder);
        command
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        with_deadline(program, self.folder.path()).args(args).envs(self.env.clone()).text()
    }
}

/// Nobody else can reach the namespace, so there is no authentication.
fn settings(folder: &Path, plugins: &Path, delays: Delays) -> Result<String> {
    let scheduler = match delays {
        Delays::Default => "",
        Delays::Off => "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0",
    };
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
        MaxJobCount=20000
        {scheduler}
        SlurmdParameters=config_overrides
        NodeName=node NodeAddr=127.0.0.1 CPUs={CONCURRENCY}
        PartitionName=main Nodes=node Default=YES
        "#
    ))
}
