//! Kubernetes' own Job, alone or as a child of a JobSet.

mod rules;
mod set;
mod set_policies;

use ganger_spec::{Action, JobSpec, Name, Policy, Reference, Span, SuccessRule, Trigger, limits};
pub use set::job_set;

use crate::{
    builder::JobBuilder,
    finish::finish,
    pod::{Containers, Pod, RESTART_DELAY},
    read::Field,
};

const INDEX_KEY: &str = "batch.kubernetes.io/job-completion-index";
pub const DEFAULT_BACKOFF_LIMIT: u32 = 6;

/// Why a Job fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Failure {
    PodFailurePolicy,
    BackoffLimitExceeded,
    DeadlineExceeded,
    MaxFailedIndexesExceeded,
    FailedIndexes,
}

/// What a Job's surroundings decide for it, whether it stands alone or is a child of a JobSet.
struct JobContext<'s> {
    task: Name,
    /// The Job's name upstream.
    name: &'s str,
    namespace: &'s str,
    /// A JobSet's Jobs are Indexed and restart OnFailure by default.
    is_in_set: bool,
    /// The subdomain of pods whose template names none.
    subdomain: Option<&'s str>,
    /// The policy for a trigger that fails the Job in that way.
    on_failure: &'s dyn Fn(Trigger, Failure) -> Policy,
}

/// A Job, and what it cannot say in its one task.
struct Batch<'a> {
    pod: Pod<'a>,
    /// The success rules, which are empty if every replica must succeed.
    rules: Vec<SuccessRule>,
    deadline: Option<Span>,
    is_indexed: bool,
    limits_each_index: bool,
    max_failed_indexes: Option<u32>,
    /// The Job's `parallelism` is 0.
    is_paused: bool,
}

pub fn job(mut builder: JobBuilder) -> Option<JobSpec> {
    let spec = builder.spec.clone();
    builder.read_run_settings(&spec);
    let context = JobContext {
        task: Name::resembling("main"),
        name: &builder.id.base_name,
        namespace: builder.id.namespace(),
        is_in_set: false,
        subdomain: None,
        on_failure: &|trigger, _| Policy::new(trigger, Action::FailJob),
    };
    let batch = Batch::read(&spec, &context)?;
    if batch.is_paused {
        spec.get("parallelism")
            .warn("is 0, so the job is suspended; resumed, it runs one at a time");
        builder.job.suspended = true;
    }
    builder.set_deadline(batch.deadline);
    builder.job.max_failures = batch.max_failed_indexes.map(|tolerated| tolerated + 1);
    builder.job.succeed_when = batch.rules;
    finish(builder, vec![batch.pod])
}

impl<'a> Batch<'a> {
    fn read(spec: &Field<'a>, context: &JobContext) -> Option<Self> {
        let mode = spec.get("completionMode").one_of(&["NonIndexed", "Indexed"]);
        let is_indexed = mode.map_or(context.is_in_set, |mode| mode == "Indexed");
        let field = spec.get("completions");
        let parallelism = spec.get("parallelism").count();
        let completions =
            field.int(0..=limits::REPLICAS as u32).or(parallelism.is_none().then_some(1));
        field.require(
            completions.is_some() || field.is_present() || !is_indexed,
            "is required in an Indexed job",
        );
        let at_once = parallelism.unwrap_or(1).max(1);
        let replicas = completions.unwrap_or(at_once);

        let index = if is_indexed { format!("-{}", Reference::INDEX) } else { String::new() };
        let name = format!("{}{index}-{}", context.name, Reference::Tag);
        let mut batch = Self {
            pod: Pod::new(context.task.clone(), replicas, &name, &spec.get("template"))?,
            rules: Vec::new(),
            deadline: spec.get("activeDeadlineSeconds").seconds_from(1),
            is_indexed,
            limits_each_index: false,
            max_failed_indexes: None,
            is_paused: parallelism == Some(0),
        };
        // Even where `parallelism` limits nothing, it tells `--shrink` how many have to fit together.
        batch.pod.task.parallelism = (replicas > 1).then_some(at_once.min(replicas));
        // An attempt never overlaps the one before, which meets either policy.
        spec.get("podReplacementPolicy").one_of(&["TerminatingOrFailed", "Failed"]);
        spec.get("manualSelector").flag();
        spec.accept(&["selector"]);
        batch.read_retries(spec, context);
        batch.set_labels_and_names(context);
        batch.rules = rules::success_rules(&spec.get("successPolicy"), &batch);
        if completions.is_none() && replicas > 1 {
            let tasks = vec![context.task.clone()];
            batch.rules.push(SuccessRule {
                tasks,
                count: Some(1),
                wait: true,
                ..SuccessRule::default()
            });
        }
        Some(batch)
    }

    fn is_throttled(&self) -> bool {
        self.pod.task.parallelism.is_some_and(|most| most < self.pod.replicas)
    }

    fn read_retries(&mut self, spec: &Field, context: &JobContext) {
        let field = self.pod.template.get("spec").get("restartPolicy");
        let policy = field.one_of(&["Never", "OnFailure"]);
        let is_stated = field.says_something() || context.is_in_set;
        field.require(is_stated, "is required in a Job: Never or OnFailure");
        self.pod.restarts_in_place = policy != Some("Never");

        let total = spec.get("backoffLimit");
        let each = spec.get("backoffLimitPerIndex");
        let limit = total.count();
        let limit_of_each = each.count();
        self.limits_each_index = limit_of_each.is_some();
        let most = spec.get("maxFailedIndexes");
        self.max_failed_indexes = most.int(0..=self.pod.replicas);
        most.require(!most.is_present() || each.is_present(), "needs `backoffLimitPerIndex`");
        if self.limits_each_index {
            each.require(self.is_indexed, "needs `completionMode: Indexed`");
            each.require(!self.pod.restarts_in_place, "needs `restartPolicy: Never`");
            if limit.is_some_and(|limit| limit < i32::MAX.unsigned_abs()) {
                total.warn("is ignored beside `backoffLimitPerIndex`");
            }
        }

        let mut policies = rules::failure_policies(&spec.get("podFailurePolicy"), self, context);
        if !self.limits_each_index {
            policies
                .push((context.on_failure)(Trigger::ReplicaFailed, Failure::BackoffLimitExceeded));
        }
        let task = &mut self.pod.task;
        task.retries = limit_of_each.or(limit).unwrap_or(DEFAULT_BACKOFF_LIMIT);
        task.share_retries = !self.limits_each_index;
        task.backoff = Some(RESTART_DELAY);
        task.policies = policies;
    }

    fn set_labels_and_names(&mut self, context: &JobContext) {
        let pod = &mut self.pod;
        for prefix in ["batch.kubernetes.io/", ""] {
            pod.label(&format!("{prefix}job-name"), context.name);
            pod.label(&format!("{prefix}controller-uid"), Reference::Job);
        }
        if self.is_indexed {
            pod.label_and_annotate(INDEX_KEY, Reference::INDEX);
            pod.add_default_env(Containers::All, "JOB_COMPLETION_INDEX", Reference::INDEX);
            pod.set("hostname", &format!("{}-{}", context.name, Reference::INDEX));
        }
        if self.limits_each_index {
            pod.annotate("batch.kubernetes.io/job-index-failure-count", Reference::Retries);
        }
        if let Some(subdomain) = context.subdomain {
            pod.set_default("subdomain", subdomain);
        }
        let Some(host) = pod.setting("hostname").map(str::to_owned) else { return };
        pod.check_length(&host, &pod.template);
        match pod.setting("subdomain").map(|domain| format!("{host}.{domain}")) {
            Some(name) => pod.publish(&name, context.namespace, false),
            None => pod.task.hostnames.push(host),
        }
    }
}
