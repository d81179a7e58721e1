//! Kubeflow's training jobs: what the kinds share, from roles to verdicts.

mod mpi;
mod pytorch;
mod roles;
mod trainers;

use ganger_spec::{
    Action, ExitCodes, Indexes, JobSpec, Policy, Span, SuccessRule, Trigger,
    kubernetes::RestartInPlace,
};
use roles::{Restart, Role, Roles};

use crate::{
    builder::JobBuilder,
    finish::finish,
    pod::{Minimums, RESTART_DELAY},
    read::Field,
};

/// The kind of a training job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framework {
    TensorFlow,
    PyTorch,
    XgBoost,
    Paddle,
    Jax,
    MpiV1,
    MpiV2,
}

/// Which replicas of a role have to succeed for the job to.
#[derive(Clone, Copy)]
enum Enough {
    All,
    First,
    Any,
}

/// What a kind decides about the job as a whole, once it has configured its pods.
struct Outcome {
    /// The role whose success is the job's.
    role: &'static str,
    enough: Enough,
    /// Fewer workers than this cannot begin.
    least_workers: Option<u32>,
}

impl Outcome {
    fn all_of(role: &'static str) -> Self {
        Self { role, enough: Enough::All, least_workers: None }
    }
}

/// How long the other ranks may go on after the job has succeeded. Upstream leaves them running,
/// and they are often still saving their work.
const LINGER: Span = Span::secs(5);

pub fn job(framework: Framework, mut builder: JobBuilder) -> Option<JobSpec> {
    let spec = builder.spec.clone();
    let policy = spec.get("runPolicy");
    run_policy(&policy, &mut builder);
    builder.is_resizable = builder.catalog.context.for_operator
        && framework == Framework::PyTorch
        && spec.get("elasticPolicy").is_present();
    let mut roles = Roles::read(framework, &builder)?;
    for role in roles.iter_mut() {
        restart_policies(role);
        // An MPIJob's launcher and workers have rules of their own.
        if role.pod.restarts_in_place && !framework.is_mpi() {
            let limit = builder.job.max_restarts.map(|limit| limit.max(1));
            role.pod.kubelet_restarts = Some(RestartInPlace {
                after_success: role.restart == Restart::Always,
                limit,
                limit_is_for_job: limit.is_some(),
            });
        }
    }
    let outcome = match framework {
        Framework::TensorFlow => trainers::tensorflow(&mut builder, &mut roles),
        Framework::PyTorch => pytorch::configure(&mut builder, &mut roles),
        Framework::XgBoost => trainers::xgboost(&mut builder, &mut roles),
        Framework::Paddle => trainers::paddle(&mut builder, &mut roles),
        Framework::Jax => trainers::jax(&mut builder, &mut roles),
        Framework::MpiV1 => mpi::v1::configure(&mut builder, &mut roles),
        Framework::MpiV2 => mpi::v2::configure(&mut builder, &mut roles),
    }?;

    let deciding: Vec<_> = roles.iter().filter(|role| role.name == outcome.role).collect();
    for role in deciding.iter().filter(|role| role.restart == Restart::Always) {
        role.field.get("restartPolicy").warn("is Always, so the job never succeeds");
    }
    let has_helpers = framework.is_mpi() || roles.get("ps").is_some();
    let has_others =
        deciding.len() < roles.iter().count() || !matches!(outcome.enough, Enough::All);
    let cleans_up = policy.get("cleanPodPolicy").value().is_some_and(|value| value != "None");
    let may_linger = has_others && !has_helpers && !cleans_up;
    if !deciding.is_empty() {
        builder.job.succeed_when.push(SuccessRule {
            tasks: deciding.iter().map(|role| role.pod.task_name.clone()).collect(),
            indexes: matches!(outcome.enough, Enough::First).then(|| Indexes::only(0)),
            count: matches!(outcome.enough, Enough::Any).then_some(1),
            linger: may_linger.then_some(LINGER),
            ..SuccessRule::default()
        });
    }

    let total = roles.replicas();
    let workers = roles.get("worker").map_or(0, |role| role.pod.replicas);
    let elastic = outcome.least_workers.map(|least| total - workers + least.min(workers));
    let field = policy.get("schedulingPolicy").get("minAvailable");
    let least = field.count().or(elastic).unwrap_or(total);
    // An autoscaler changes the replicas alone.
    field.require(least <= total || builder.is_resizable, "is more than the job's replicas");
    let mut pods = roles.into_pods();
    let mut minimums = Minimums::new(least, pods.len());
    minimums.fill(|at| if pods[at].waits() { 0 } else { pods[at].replicas.min(1) });
    minimums.fill(|at| pods[at].replicas);
    minimums.apply(&mut pods);
    finish(builder, pods)
}

fn run_policy(policy: &Field, builder: &mut JobBuilder) {
    builder.read_run_settings(policy);
    builder.set_deadline(policy.get("activeDeadlineSeconds").seconds_from(1));
    builder.job.max_restarts = policy.get("backoffLimit").count();
    clean_pod_policy(policy);
    let scheduling = policy.get("schedulingPolicy");
    builder.set_queue(&scheduling.get("queue"));
    builder.set_priority(&scheduling.get("priorityClass"));
    scheduling.get("minResources").ignore("is ignored: the gang needs what its pods request");
    scheduling.get("scheduleTimeoutSeconds").ignore("is ignored: a waiting gang holds nothing");
}

fn clean_pod_policy(holder: &Field) {
    let field = holder.get("cleanPodPolicy");
    if field.one_of(&["None", "Running", "All"]) == Some("None") {
        field.warn("None is not honoured: nothing keeps running after the job has ended");
    }
}

fn restart_policies(role: &mut Role) {
    let on_failure = |action| Policy::new(Trigger::AttemptFailed, action);
    let task = &mut role.pod.task;
    task.policies = match role.restart {
        Restart::Never => vec![on_failure(Action::FailJob)],
        Restart::OnFailure | Restart::Always => vec![on_failure(Action::RestartReplica)],
        Restart::ExitCode => {
            let exit = ExitCodes::between(128, 255).into_iter().collect();
            vec![Policy { exit, ..on_failure(Action::RestartReplica) }, on_failure(Action::FailJob)]
        }
    };
    role.pod.restarts_in_place = matches!(role.restart, Restart::OnFailure | Restart::Always);
    task.backoff = role.pod.restarts_in_place.then_some(RESTART_DELAY);
    if role.restart == Restart::Always {
        role.pod.restart_after_success();
    }
}
