//! Variables that a task gets unless its user has set them.

use ganger_engine::Start;
use ganger_spec::{Env, Milli};

use crate::inheritance;

const OPENMP_THREADS: &str = "OMP_NUM_THREADS";
/// Left to itself, each of these libraries starts a thread for every core of the machine.
const THREAD_COUNTS: [&str; 7] = [
    OPENMP_THREADS,
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
];

/// The defaults that neither the job nor `inherited`, which is the submitter's, has a value for.
pub fn defaults(start: &Start, inherited: &Env) -> Env {
    let task = start.plan.task(start.task);
    let parameters = task.parameters(start.index);
    let of_processes = task.processes.iter().map(|process| &process.env);
    let given: Vec<_> =
        of_processes.chain([inherited, &start.plan.spec().env, &task.env]).collect();
    let is_set = |name: &str| {
        given.iter().any(|env| env.contains_key(name))
            || parameters.iter().any(|(parameter, _)| *parameter == name)
    };
    let mut env = Env::from([("PYTHONUNBUFFERED".into(), "1".into())]);
    // The other libraries follow OpenMP's count, unless their own says otherwise.
    if !is_set(OPENMP_THREADS)
        && let Some(count) = threads(start)
    {
        env.extend(THREAD_COUNTS.map(|name| (name.into(), count.to_string())));
    }
    env.retain(|name, _| !is_set(name));
    inheritance::note_defaults(&mut env, task);
    env
}

/// Changes the thread counts in a running task's `env`, if they are still the defaults, for a
/// process that has only a part of the task's CPUs.
///
/// Only OpenMP's count stays. The other libraries then follow it, even if a script changes it.
pub fn set_default_threads(env: &mut Env, count: u64) {
    if !inheritance::is_default(env, OPENMP_THREADS) {
        return;
    }
    for name in THREAD_COUNTS {
        if inheritance::is_default(env, name) {
            env.remove(name);
        }
    }
    inheritance::set_default(env, OPENMP_THREADS, count.to_string());
}

/// The number of threads for each of the task's ranks, or `None` if the task may as well use the
/// cores that are idle.
fn threads(start: &Start) -> Option<u64> {
    let task = start.plan.task(start.task);
    let at_once = u64::from(task.parallelism.unwrap_or(u32::MAX).min(start.replicas));
    let fills_node = at_once > 1 && start.cpu.0.saturating_mul(at_once) >= start.node_cpu.0;
    if task.is_from_manifest() || (task.resources.cpu.is_none() && !fills_node) {
        return None;
    }
    Some(Milli(start.cpu.0 / task.ranks_per_replica()).rounded_up().max(1))
}
