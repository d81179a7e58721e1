//! The variables that everything in a job shares, and those of an `srun` that comes from outside.

use std::path::Path;

use ganger_linux::Account;
use ganger_spec::{Env, JobId, Span};

use super::{protocol::Allocation, script::is_about_resources, spool::Spool};
use crate::{
    job::{
        Settings,
        variables::{self, LINKS, Variables, describes_allocation, forget_allocation},
    },
    options::Submitter,
};

/// Describes the job, and turns its task's variables into those of its processes.
pub fn describe(
    id: JobId,
    settings: &Settings,
    limit: Option<Span>,
    spool: &Spool,
    env: &mut Env,
) -> Allocation {
    env.retain(|name, _| !Settings::is_own_variable(name));
    env.extend(variables::of_running_job(id, settings));
    let now = jiff::Timestamp::now().as_second();
    env.put("JOB_START_TIME", now);
    env.put_some("JOB_END_TIME", limit.map(|limit| now + limit.as_secs_f64() as i64));
    let attempt = env.get("GANGER_ATTEMPT").and_then(|number| number.parse::<u32>().ok());
    env.put_some("RESTART_COUNT", attempt.filter(|number| *number > 1).map(|number| number - 1));
    let shared = env.iter().filter(|(name, _)| describes_allocation(name));
    let shared = shared.map(|(name, value)| (name.clone(), value.clone())).collect();

    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let user = Account::current().map_or_else(|_| uid.to_string(), |account| account.name);
    env.put("JOB_USER", &user);
    env.put("JOB_UID", uid);
    env.put("JOB_GID", gid);
    if let Some((variable, folder)) = spool.server() {
        env.remove("GANGER_HOME");
        env.insert(variable.into(), folder.display().to_string());
    }
    settle_mpi(env, settings.layout.nodes() > 1);

    let gpus = env.get("CUDA_VISIBLE_DEVICES").map_or("", String::as_str);
    Allocation {
        id,
        name: settings.name.clone(),
        user,
        element: settings.element,
        layout: settings.layout.clone(),
        gpus: crate::values::items(gpus).map(Into::into).collect(),
        variables: shared,
    }
}

/// Gives Open MPI defaults that suit this machine.
fn settle_mpi(env: &mut Env, is_folded: bool) {
    // A job has no particular cores, so the ranks of all jobs would be bound to the first few.
    let mut defaults = vec![
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ];
    if is_folded {
        // Nodes that share a host name would share their files for shared memory too.
        defaults.extend([("OMPI_MCA_btl", "self,tcp"), ("OMPI_MCA_btl_tcp_if_include", "lo")]);
    }
    for (name, value) in defaults {
        env.entry(name.into()).or_insert_with(|| value.into());
    }
}

/// Puts Slurm's commands first on the `PATH`.
pub fn add_links(env: &mut Env, links: &Path) {
    let links = links.display().to_string();
    let path = env.get("PATH").map_or(ganger_linux::DEFAULT_PATH, String::as_str);
    env.insert("PATH".into(), format!("{links}:{path}"));
    env.insert(LINKS.into(), links);
}

/// The variables of an `srun` that is run for a caller outside the job: the caller's, with what
/// makes it a part of the job. `own` are those of the job's processes.
pub fn for_guest(mut env: Env, own: &Env, id: JobId) -> Env {
    if env.get("SLURM_JOB_ID") != Some(&id.to_string()) {
        forget_allocation(&mut env);
    }
    for (name, value) in own {
        let is_fixed =
            name.starts_with("GANGER_") || name.starts_with("CUDA_") && is_about_resources(name);
        // Only a caller that has the job's own options in its variables means them for its step.
        let is_option = Submitter::is_read_by_srun(name) && !name.starts_with("SLURM_JOB");
        if is_fixed {
            env.insert(name.clone(), value.clone());
        } else if is_about_resources(name) || (describes_allocation(name) && !is_option) {
            env.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    env
}
