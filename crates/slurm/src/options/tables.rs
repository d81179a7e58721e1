//! The options of `sbatch`, `srun` and `salloc`, and the variables that stand for them.
//!
//! Every option of Slurm's is here, even if it does nothing, so that an abbreviation means what it
//! means there. Each is honoured, accepted or refused.

use std::env;

use super::getopt::{Given, Options};

const HONOURED: &str = "
    account|A= begin|b= chdir|D|workdir= comment= cpus-per-gpu= cpus-per-task|c= dependency|d=
    exclude|x= exclusive=? gpu-bind= gpus|G= gpus-per-node= gpus-per-task= gres= help|h hold|H
    job-name|J= licenses|L= mem= mem-per-cpu= mem-per-gpu= mincpus= nice=? nodelist|w= nodes|N=
    ntasks|n= ntasks-per-gpu= ntasks-per-node|tasks-per-node= overcommit|O partition|p= priority=
    quiet|Q signal= time|t= usage verbose|v version|V";
const HONOURED_BY_SBATCH: &str = "
    array|a= error|e= export= input|i= kill-on-invalid-dep= no-requeue open-mode= output|o=
    parsable requeue test-only wait|W wrap=";
const HONOURED_BY_SRUN: &str = "
    error|e= exact export= immediate|I=? input|i= jobid= kill-on-bad-exit|K=? label|l mpi=
    open-mode= output|o= overlap preserve-env|E pty=? relative|r= test-only unbuffered|u
    wait|W= whole";
const HONOURED_BY_SALLOC: &str = "immediate|I=? kill-command|K=? no-shell";

/// These are about a site's hardware, its accounting or its mail. A job's result is the same without.
const ACCEPTED: &str = "
    acctg-freq= cluster-constraint= clusters|M|cluster= constraint|C= contiguous core-spec|S=
    cores-per-socket= cpu-freq= delay-boot= distribution|m= extra= extra-node-info|B= gpu-freq=
    gres-flags= hint= mail-type= mail-user= mcs-label= mem-bind= network= no-kill|k=?
    ntasks-per-core= ntasks-per-socket= oom-kill-step=? oversubscribe|s power= prefer= profile=
    propagate=? qos|q= reboot reservation= segment= sockets-per-node= spread-job stepmgr switches=
    thread-spec= threads-per-core= time-min= tmp= use-min-nodes wait-all-nodes= wckey=";
const ACCEPTED_BY_SBATCH: &str = "batch= get-user-env=? ignore-pbs";
const ACCEPTED_BY_SRUN: &str = "
    compress=? cpu-bind= disable-status|X msg-timeout= quit-on-interrupt resv-ports=? slurmd-debug=
    threads|T=";
const ACCEPTED_BY_SALLOC: &str = "bell no-bell";

/// A job would do something else without these.
const REFUSED: &str = "
    bb= bbf= container= container-id= deadline= gid= gpus-per-socket= nodefile|F= tres-bind=
    tres-per-task= uid= x11=?";
const REFUSED_BY_SBATCH: &str = "export-file=";
const REFUSED_BY_SRUN: &str =
    "bcast=? epilog= het-group= multi-prog no-allocate|Z prolog= task-epilog= task-prolog=";

/// The options that a variable can give, as `SBATCH_MEM_PER_NODE` gives `--mem`.
const VARIABLES: [(&str, &str); 28] = [
    ("ACCOUNT", "account"),
    ("ARRAY_INX", "array"),
    ("CONSTRAINT", "constraint"),
    ("CPUS_PER_GPU", "cpus-per-gpu"),
    ("ERROR", "error"),
    ("EXCLUSIVE", "exclusive"),
    ("EXPORT", "export"),
    ("GPUS", "gpus"),
    ("GPUS_PER_NODE", "gpus-per-node"),
    ("GPUS_PER_TASK", "gpus-per-task"),
    ("GPU_BIND", "gpu-bind"),
    ("GRES", "gres"),
    ("INPUT", "input"),
    ("JOB_NAME", "job-name"),
    ("MEM_PER_CPU", "mem-per-cpu"),
    ("MEM_PER_GPU", "mem-per-gpu"),
    ("MEM_PER_NODE", "mem"),
    ("NO_REQUEUE", "no-requeue"),
    ("OPEN_MODE", "open-mode"),
    ("OUTPUT", "output"),
    ("OVERCOMMIT", "overcommit"),
    ("PARTITION", "partition"),
    ("QOS", "qos"),
    ("REQUEUE", "requeue"),
    ("RESERVATION", "reservation"),
    ("SIGNAL", "signal"),
    ("TIMELIMIT", "time"),
    ("WAIT", "wait"),
];

/// The same for `srun`. A job's own variables are among them, so that a step fills its job.
const VARIABLES_OF_SRUN: [(&str, &str); 29] = [
    ("SLURM_ACCOUNT", "account"),
    ("SLURM_CPUS_PER_GPU", "cpus-per-gpu"),
    ("SLURM_CPUS_PER_TASK", "cpus-per-task"),
    ("SRUN_CPUS_PER_TASK", "cpus-per-task"),
    ("SLURM_EXACT", "exact"),
    ("SLURM_EXCLUSIVE", "exclusive"),
    ("SLURM_EXPORT_ENV", "export"),
    ("SRUN_EXPORT_ENV", "export"),
    ("SLURM_GPUS_PER_TASK", "gpus-per-task"),
    ("SLURM_GPU_BIND", "gpu-bind"),
    ("SLURM_GRES", "gres"),
    ("SLURM_JOBID", "jobid"),
    ("SLURM_JOB_ID", "jobid"),
    ("SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"),
    ("SLURM_LABELIO", "label"),
    ("SLURM_MPI_TYPE", "mpi"),
    ("SLURM_NPROCS", "ntasks"),
    ("SLURM_NTASKS", "ntasks"),
    ("SLURM_NTASKS_PER_GPU", "ntasks-per-gpu"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SLURM_OPEN_MODE", "open-mode"),
    ("SLURM_OVERCOMMIT", "overcommit"),
    ("SLURM_OVERLAP", "overlap"),
    ("SLURM_PARTITION", "partition"),
    ("SLURM_TIMELIMIT", "time"),
    ("SLURM_UNBUFFEREDIO", "unbuffered"),
    ("SRUN_ERROR", "error"),
    ("SRUN_INPUT", "input"),
    ("SRUN_OUTPUT", "output"),
];

/// One of the commands that ask for resources.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Submitter {
    Sbatch,
    Srun,
    Salloc,
}

impl Submitter {
    pub fn options(self) -> Options {
        Options(match self {
            Self::Sbatch => &[
                HONOURED,
                HONOURED_BY_SBATCH,
                ACCEPTED,
                ACCEPTED_BY_SBATCH,
                REFUSED,
                REFUSED_BY_SBATCH,
            ],
            Self::Srun => {
                &[HONOURED, HONOURED_BY_SRUN, ACCEPTED, ACCEPTED_BY_SRUN, REFUSED, REFUSED_BY_SRUN]
            }
            Self::Salloc => &[HONOURED, HONOURED_BY_SALLOC, ACCEPTED, ACCEPTED_BY_SALLOC, REFUSED],
        })
    }

    pub fn honoured(self) -> Options {
        Options(match self {
            Self::Sbatch => &[HONOURED, HONOURED_BY_SBATCH],
            Self::Srun => &[HONOURED, HONOURED_BY_SRUN],
            Self::Salloc => &[HONOURED, HONOURED_BY_SALLOC],
        })
    }

    /// Whether `srun` takes the variable for one of its options.
    pub fn is_read_by_srun(variable: &str) -> bool {
        VARIABLES_OF_SRUN.iter().any(|(name, _)| *name == variable)
    }

    /// The options that this process's variables give.
    pub fn given_by_variables(self) -> Vec<Given> {
        let prefixed =
            |prefix| VARIABLES.map(|(name, option)| (format!("{prefix}_{name}"), option));
        let variables = match self {
            Self::Sbatch => prefixed("SBATCH").to_vec(),
            Self::Salloc => prefixed("SALLOC").to_vec(),
            Self::Srun => VARIABLES_OF_SRUN.map(|(name, option)| (name.into(), option)).to_vec(),
        };
        let mut given = Vec::new();
        for (variable, name) in variables {
            if let Ok(value) = env::var(variable)
                && self.options().has(name)
            {
                given.push(Given { name, value });
            }
        }
        given
    }
}

pub(super) fn is_refused(name: &str) -> bool {
    Options(&[REFUSED, REFUSED_BY_SBATCH, REFUSED_BY_SRUN]).has(name)
}
