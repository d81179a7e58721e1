//! Lowers a submitted job into its [`Plan`]. A field of a job file that the core acts on is read
//! here, and nowhere else.

mod rules;
mod stages;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{
    Command, Condition, Edge, Graph, JobSpec, Milli, Name, Placement, Role, Shell, TaskIx, TaskSpec,
};
use rustc_hash::FxHashMap;

use super::{
    Demand, Model, PackableSubmission, Plan, QueueTerms, Readiness, ShapeIx, Sizing, Stop,
    Submission, TaskPlan, TeamPlan,
};
use crate::units::named_amounts;

const DEFAULT_SIDECAR_CPU: Milli = Milli(100);

impl Plan {
    /// The job must be valid.
    pub fn new(mut submission: Submission) -> Self {
        let team_task = submission.spec.form_team();
        let job = &submission.spec;
        let graph = Graph::of(job);
        let failure = rules::failure_rules(job);
        let has_custom_rules = job.all_policies().next().is_some() || !job.succeed_when.is_empty();

        let mut shapes = Shapes::default();
        let mut tasks: Box<[_]> = tasks_of(job)
            .map(|(task, spec)| lower_task(job, &graph, task, shapes.shape_of(task, spec)))
            .collect();

        let gangs = gangs(job);
        for (position, members) in (0..).zip(&gangs) {
            // A gang starts as one, so if the job's hold has room for one member, it must for all.
            let has_helper = members.iter().any(|member| tasks[member.at()].is_helper);
            for member in members {
                tasks[member.at()].gang = Some(position);
                tasks[member.at()].is_helper = has_helper;
            }
        }

        let mut helpers = Vec::new();
        for (task, lowered) in (0..).map(TaskIx).zip(&mut tasks) {
            if lowered.is_helper {
                helpers.push(task);
            }
            // A start that is committed early needs a task that stays free to start once it is,
            // and that may run again if a power cut hides whether it did.
            lowered.may_start_ahead = lowered.role == Role::Main
                && lowered.gang.is_none()
                && !lowered.is_helper
                && lowered.memory_growth.is_none()
                && !lowered.is_source
                && !has_custom_rules
                && !job.is_resizable()
                && failure.of_task(task).survives_loss()
                && !graph.needs(task).iter().any(|edge| edge.condition.runs_alongside());
        }

        let model = Model {
            stages: stages::stages(&graph, tasks.len(), &helpers).into(),
            tasks,
            shapes: shapes.demands.into(),
            gangs,
            team: team_task.and_then(|task| lower_team(task, &job.tasks[task.at()])),
            timeout: job.timeout,
            suspend_resets_timeout: job.suspend_resets_timeout,
            refuses_eviction: refuses_eviction(job),
            never_evicts: job.preempts == Some(false),
            notifies: job.notify.is_some(),
            supersede_key: job.supersede.as_deref().map(Box::from),
            success: rules::success_rules(job),
            watched: rules::watched_states(job, &failure),
            failure,
            has_custom_rules,
            restarts_ended_replicas: job.restarts_ended_replicas(),
            max_found_items: job.max_found_items() as u32,
            sizing: match (job.is_resizable(), submission.is_resized) {
                (false, _) => Sizing::Fixed,
                (true, false) => Sizing::Resizable,
                (true, true) => Sizing::Resized,
            },
            graph,
        };
        Self { submission: PackableSubmission::new(submission), model: Arc::new(model) }
    }
}

impl From<&JobSpec> for QueueTerms {
    fn from(job: &JobSpec) -> Self {
        let of_tasks = job.tasks.values().filter_map(|task| task.timeout).max();
        Self {
            queue: job.queue(),
            refuses_eviction: refuses_eviction(job),
            longest_timeout: job.timeout.max(of_tasks),
            is_service: false,
            groups: Vec::new(),
        }
    }
}

impl From<&Submission> for QueueTerms {
    fn from(submission: &Submission) -> Self {
        Self { groups: submission.groups.clone(), ..Self::from(&submission.spec) }
    }
}

impl Stop {
    /// The task's own way of being stopped.
    pub fn of(task: &TaskSpec) -> Self {
        Self { signal: task.stop_signal, scope: task.stop_scope, grace: task.grace() }
    }
}

fn tasks_of(job: &JobSpec) -> impl Iterator<Item = (TaskIx, &TaskSpec)> {
    (0..).map(TaskIx).zip(job.tasks.values())
}

fn refuses_eviction(job: &JobSpec) -> bool {
    job.preemptible == Some(false)
}

/// What follows from the task alone. What depends on its gang is filled in afterwards.
fn lower_task(job: &JobSpec, graph: &Graph, task: TaskIx, shape: ShapeIx) -> TaskPlan {
    let (name, spec) = job.tasks.get_index(task.at()).expect("a task of this job");
    let mut awaited = graph.dependants(task).iter().map(|edge| edge.condition);
    let is_script = matches!(spec.run, Command::Shell(_)) && !spec.is_from_manifest();
    let is_probed = spec.has_probe() || spec.is_pod();
    let takes_items = |edge: &Edge| job.tasks[edge.task.at()].source() == Some(name);
    TaskPlan {
        name: name.clone(),
        role: spec.role(),
        is_helper: spec.sidecar || awaited.clone().any(|condition| condition.runs_alongside()),
        replicas: spec.replica_count() as u32,
        is_swept: spec.is_swept(),
        awaits_items: spec.awaits_items(),
        is_source: graph.dependants(task).iter().any(takes_items),
        follows: spec.upstreams().next().is_some(),
        is_followed: awaited.clone().any(|condition| condition == Condition::Each),
        parallelism: spec.parallelism,
        shape,
        gang: None,
        gang_minimum: gang_minimum(spec),
        ready_minimum: spec.min_ready.unwrap_or(spec.replica_count() as u32),
        timeout: spec.timeout,
        memory_growth: spec.memory_growth,
        has_default_memory_limit: spec.memory_limit.is_none(),
        stop: Stop::of(spec),
        readiness: if is_probed { Readiness::OnceReported } else { Readiness::OnceStarted },
        must_become_ready: spec.has_probe()
            && awaited.any(|condition| condition == Condition::Ready),
        may_start_ahead: false,
        has_pipefail: is_script
            && Shell::of(spec, job).name().is_none_or(|shell| shell.contains("pipefail")),
    }
}

fn gang_minimum(task: &TaskSpec) -> u32 {
    task.gang.as_ref().and_then(|gang| gang.min).unwrap_or(task.replica_count() as u32)
}

fn lower_team(task: TaskIx, spec: &TaskSpec) -> Option<Box<TeamPlan>> {
    let team = spec.team.as_ref()?;
    Some(Box::new(TeamPlan {
        task,
        members: spec.members(),
        standbys: team.standbys,
        links: team.links.keys().cloned().collect(),
        heartbeat: team.heartbeat,
        exit_timeout: team.exit_timeout(),
    }))
}

/// The tasks of each gang. A gang without a name has one task.
fn gangs(job: &JobSpec) -> Box<[Box<[TaskIx]>]> {
    let mut gangs = Vec::new();
    let mut named: BTreeMap<&Name, Vec<TaskIx>> = BTreeMap::new();
    for (task, spec) in tasks_of(job) {
        let Some(gang) = &spec.gang else { continue };
        match &gang.name {
            Some(name) => named.entry(name).or_default().push(task),
            None => gangs.push(vec![task]),
        }
    }
    gangs.into_iter().chain(named.into_values()).map(Box::from).collect()
}

/// The distinct demands of a job's tasks so far.
#[derive(Default)]
struct Shapes<'a> {
    demands: Vec<Demand>,
    known: FxHashMap<ShapeKey<'a>, ShapeIx>,
}

#[derive(PartialEq, Eq, Hash)]
struct ShapeKey<'a> {
    resources: &'a ganger_spec::Resources,
    placement: &'a Placement,
    is_sidecar: bool,
    precedence: i32,
    /// A task has a shape to itself if its replicas are placed with regard to one another, or if
    /// its memory grows.
    only_for: Option<TaskIx>,
}

impl<'a> Shapes<'a> {
    fn shape_of(&mut self, task: TaskIx, spec: &'a TaskSpec) -> ShapeIx {
        let is_apart = spec.gang.is_some()
            || spec.placement.depends_on_siblings()
            || spec.memory_growth.is_some();
        let key = ShapeKey {
            resources: &spec.resources,
            placement: &spec.placement,
            is_sidecar: spec.sidecar,
            precedence: spec.precedence,
            only_for: is_apart.then_some(task),
        };
        *self.known.entry(key).or_insert_with(|| {
            self.demands.push(lower_demand(task, spec));
            ShapeIx(self.demands.len() - 1)
        })
    }
}

fn lower_demand(task: TaskIx, spec: &TaskSpec) -> Demand {
    let usual_cpu = if spec.sidecar { DEFAULT_SIDECAR_CPU } else { Milli::ONE };
    let is_constrained = spec.placement != Placement::default();
    Demand {
        first_task: task,
        amounts: named_amounts(&spec.resources).collect(),
        default_cpu: spec.resources.cpu.is_none().then_some(usual_cpu),
        has_default_memory: spec.resources.memory.is_none(),
        precedence: spec.precedence,
        placement: is_constrained.then(|| Box::new(spec.placement.clone())),
    }
}
