//! Starting a batch script: its files, its variables and its interpreter.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use ganger_spec::{Env, JobId};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{mirror::Mirror, protocol::Allocation, spool::Spool};
use crate::{
    error::{Error, Result},
    job::{Batch, variables::Variables},
    options::Script,
    process::Process,
    values::{Export, FileName, Inherited, Names, StepId, hosts},
};

/// What `bash -l` reads after its profiles, which may have replaced the `PATH`.
const AFTER_LOGIN: &str = r#"
PATH=$GANGER_SLURM_LINKS:$PATH
BASH_ENV=$GANGER_SLURM_BASH_ENV
unset GANGER_SLURM_BASH_ENV
if [ -r "$BASH_ENV" ]; then . "$BASH_ENV"; fi
"#;

/// The files to which a script writes.
pub struct Output {
    output: File,
    errors: File,
    _mirrors: [Option<Mirror>; 2],
}

impl Output {
    pub fn open(batch: &Batch, job: &Allocation) -> Result<Self> {
        let files = &batch.files;
        let output_name = files.script_output(job.element.is_some());
        let output_path = path_of(&output_name, job);
        let output = open_output(&output_path, files.appends)?;
        let mut mirrors = [mirror(&output_name, job, io::stdout()), None];
        let errors = match files.error.as_ref().filter(|name| path_of(name, job) != output_path) {
            None => output.try_clone()?,
            Some(name) => {
                let errors = open_output(&path_of(name, job), files.appends)?;
                mirrors[1] = mirror(name, job, io::stderr());
                errors
            }
        };
        Ok(Self { output, errors, _mirrors: mirrors })
    }

    /// Adds a line among the script's errors, under the name that Slurm's would have.
    pub fn complain(&self, message: &str) {
        let _ = (&self.errors).write_all(format!("slurmstepd: error: {message}\n").as_bytes());
    }

    /// Puts the output on the disk, as it must be before the job counts as done.
    pub fn sync(&self) -> io::Result<()> {
        for file in [&self.output, &self.errors] {
            let metadata = file.metadata()?;
            if metadata.is_file() && metadata.len() > 0 {
                file.sync_data()?;
            }
        }
        Ok(())
    }
}

/// Copies a file to the log, unless a whole array writes to it.
fn mirror(
    name: &FileName,
    job: &Allocation,
    mut log: impl Write + Send + 'static,
) -> Option<Mirror> {
    let (own, path) = (job.names(StepId::Batch), path_of(name, job));
    let sibling = Names {
        job: JobId(job.id.0 + 1),
        element: own.element.map(|(array, index)| (array, index.wrapping_add(1))),
        ..own
    };
    if job.element.is_some() && path.is_file() && name.expand(sibling) == path {
        let _ = writeln!(log, "the output of the whole array is in {}", path.display());
        return None;
    }
    Mirror::start(&path, log)
}

/// Opens a file that others may append to as well, and makes its folder if need be.
pub fn open_output(path: &Path, appends: bool) -> Result<File> {
    let open = || {
        if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            fs::create_dir_all(folder)?;
        }
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        let metadata = file.metadata()?;
        if !appends && metadata.is_file() && metadata.len() > 0 {
            file.set_len(0)?;
        }
        Ok(file)
    };
    open().map_err(Error::while_trying(format_args!("open {}", path.display())))
}

fn path_of(name: &FileName, job: &Allocation) -> PathBuf {
    name.expand(job.names(StepId::Batch))
}

impl Allocation {
    /// What the letters in a file's name stand for, in the first task of a step.
    pub fn names(&self, step: StepId) -> Names<'_> {
        let element = self.element.map(|element| (element.array(self.id), element.index));
        Names {
            job: self.id,
            job_name: &self.name,
            user: &self.user,
            element,
            step,
            node: 0,
            task: 0,
        }
    }
}

pub fn start(
    script: &Script,
    batch: &Batch,
    env: &Env,
    output: &Output,
    job: &Allocation,
    spool: &Spool,
) -> Result<Process> {
    let input = match &batch.files.input {
        None => Stdio::null(),
        Some(name) => {
            let path = path_of(name, job);
            File::open(&path)
                .map_err(Error::while_trying(format_args!("open {}", path.display())))?
                .into()
        }
    };
    // The interpreter is run by name, since the state folder may be where nothing can be executed.
    let (interpreter, argument) = script.interpreter();
    let mut command = Command::new(interpreter);
    command.args(argument).arg(spool.write_script(script)?).args(&batch.arguments);
    command.env_clear().envs(env);
    let mut words = argument.unwrap_or_default().to_str().unwrap_or_default().split_whitespace();
    if words.any(|word| {
        word == "--login" || word.starts_with('-') && !word.starts_with("--") && word.contains('l')
    }) {
        command.env("BASH_ENV", spool.write_after_login(AFTER_LOGIN)?);
        command.env("GANGER_SLURM_BASH_ENV", env.get("BASH_ENV").map_or("", String::as_str));
    }
    command.stdin(input).stdout(output.output.try_clone()?).stderr(output.errors.try_clone()?);
    Process::spawn_group(&mut command).map_err(|cause| {
        let cause = crate::print::os_words(&cause);
        Error::failed(format!("execve(): bad interpreter({}): {cause}", interpreter.display()))
    })
}

/// The script's variables: what `--export` lets through of the task's, and those of its own.
pub fn variables(mut env: Env, export: &Export, job: &Allocation) -> Result<Env> {
    let home = env.get("HOME").cloned();
    env.retain(|name, _| export.passes(name) || is_about_resources(name));
    if export.inherited != Inherited::All {
        let mut base = Env::from([("PATH".into(), ganger_linux::DEFAULT_PATH.into())]);
        base.extend(home.map(|home| ("HOME".into(), home)));
        base.extend(["USER", "LOGNAME"].map(|name| (name.into(), job.user.clone())));
        if export.inherited == Inherited::Login {
            base.extend(after_login(&base).map_err(Error::while_trying("run a login shell"))?);
        }
        base.append(&mut env);
        env = base;
    }
    env.extend(export.values.clone());

    let first = job.layout.0[0];
    env.insert("ENVIRONMENT".into(), "BATCH".into());
    env.insert("SLURMD_NODENAME".into(), hosts::this_host());
    env.put_some("EXPORT_ENV", export.for_steps());
    for name in ["PROCID", "LOCALID", "NODEID", "GTIDS"] {
        env.put(name, 0);
    }
    env.put("CPUS_ON_NODE", first.cpus);
    let gpus = job.devices(0, &Vec::from_iter(0..first.gpus));
    if !gpus.is_empty() {
        env.put("GPUS_ON_NODE", gpus.len());
        env.put("JOB_GPUS", gpus.join(","));
    }
    Ok(env)
}

/// Whether the variable keeps a program within what its job has, so that it always passes.
pub fn is_about_resources(name: &str) -> bool {
    ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "OMP_NUM_THREADS"].contains(&name)
        || ["OMPI_MCA_", "PRTE_MCA_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The variables that a login shell has once it has read its profiles.
fn after_login(base: &Env) -> io::Result<Env> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    // A profile may print, so a NUL marks where the variables begin.
    let mut command = Command::new(shell);
    command.args(["-l", "-c", r"printf '\0'; exec /usr/bin/env -0"]).env_clear().envs(base);
    // A pipe could be kept open by a daemon that a profile starts.
    let mut file = File::from(memfd_create("variables", MemfdFlags::CLOEXEC)?);
    command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(Stdio::null()).status()?;
    let mut printed = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut printed)?;
    let printed = String::from_utf8_lossy(&printed);
    let pairs = printed.split('\0').skip(1).filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}
