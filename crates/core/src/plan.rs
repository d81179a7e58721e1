//! The part of a job that never changes.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{Condition, Env, Graph, JobSpec, Name, OnLost, Role, TaskIx, TaskSpec};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Environment, steering::Rules};

/// A valid job, with what was captured from its submitter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub spec: JobSpec,
    /// The submitter's folder, an absolute path.
    pub folder: String,
    /// The submitter's environment; empty if capture is off. It appears in no reply.
    #[serde(default, skip_serializing_if = "Environment::is_shared")]
    pub captured: Environment,
    /// The program that runs its containers on this machine, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// Random, and the source of the job's keys. It appears in no reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<[u8; 32]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<crate::Origin>,
    /// For a job whose tasks call the controller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contact: Option<Contact>,
    /// Set on a shared server. Otherwise its tasks run as the server does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<RunAs>,
    /// Its tasks run in a copy of this, and not in `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<ganger_spec::SnapshotId>,
    /// The submitter's. Without them, tasks get what a login of their account would.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<crate::ProcessSettings>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunAs {
    pub uid: u32,
    /// It must still go with the uid when a task starts.
    pub name: String,
    /// The account's own folder, for what the engine keeps for its tasks.
    pub folder: String,
}

/// Where tasks reach the controller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    /// `unix:PATH`, or an HTTP or HTTPS URL.
    pub url: String,
    /// The authorities to trust, in PEM.
    pub authorities: Option<String>,
    /// The name in the certificate, if it is not the URL's host.
    pub name: Option<String>,
}

impl Submission {
    /// With nothing captured.
    pub fn bare(spec: JobSpec) -> Self {
        Self {
            spec,
            folder: "/".into(),
            captured: Environment::default(),
            runtime: None,
            secret: None,
            origin: None,
            contact: None,
            run_as: None,
            snapshot: None,
            settings: None,
        }
    }

    /// A copy of the variables that were captured.
    pub fn captured_env(&self) -> Env {
        self.captured.to_env()
    }
}

/// A submission and what follows from it. Building one takes time in proportion to the job, so
/// it is done before the core sees it.
#[derive(Debug)]
pub struct Plan {
    pub submission: Submission,
    pub graph: Graph,
    /// For each distinct request, one task that makes it.
    shapes: Vec<TaskIx>,
    shape_of: Vec<ShapeIx>,
    servers: Vec<TaskIx>,
    stages: Vec<Vec<TaskIx>>,
    /// For each task that is in a gang, all the tasks of that gang.
    gangs: FxHashMap<TaskIx, Arc<[TaskIx]>>,
    team: Option<TaskIx>,
    pub(crate) rules: Rules,
}

/// Tasks of a job that ask for the same resources share a shape, and are scheduled as one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShapeIx(pub(crate) usize);

impl Plan {
    pub fn new(mut submission: Submission) -> Self {
        let team = submission.spec.form_team();
        let graph = Graph::of(&submission.spec);
        let (mut shapes, mut shape_of, mut servers) = (Vec::new(), Vec::new(), Vec::new());
        let (mut known, mut members) = (FxHashMap::default(), BTreeMap::<_, Vec<_>>::new());
        for (task, spec) in (0..).map(TaskIx).zip(submission.spec.tasks.values()) {
            if let Some(gang) = &spec.gang {
                members.entry(gang.name.as_ref().ok_or(task)).or_default().push(task);
            }
            let unique = (spec.gang.is_some() || spec.placement.minds_siblings()).then_some(task);
            shape_of.push(
                *known
                    .entry((&spec.resources, &spec.placement, spec.sidecar, unique))
                    .or_insert_with(|| {
                        shapes.push(task);
                        ShapeIx(shapes.len() - 1)
                    }),
            );
            let dependants = graph.dependants(task);
            if spec.sidecar || dependants.iter().any(|edge| edge.condition.runs_alongside()) {
                servers.push(task);
            }
        }
        let mut gangs = FxHashMap::default();
        let mut with_servers = Vec::new();
        for members in members.into_values().map(Arc::<[TaskIx]>::from) {
            // A gang starts as one, so if one of it has a seat, all do.
            if members.iter().any(|task| servers.binary_search(task).is_ok()) {
                with_servers.extend(members.iter().copied());
            }
            gangs.extend(members.iter().map(|task| (*task, Arc::clone(&members))));
        }
        servers.extend(with_servers);
        servers.sort_unstable();
        servers.dedup();
        let stages = crate::stages::stages(&submission.spec, &graph, &servers);
        let rules = Rules::of(&submission.spec);
        Self { submission, graph, shapes, shape_of, servers, stages, gangs, team, rules }
    }

    pub fn spec(&self) -> &JobSpec {
        &self.submission.spec
    }

    pub fn task(&self, task: TaskIx) -> &TaskSpec {
        &self.spec().tasks[task.at()]
    }

    pub fn task_name(&self, task: TaskIx) -> &Name {
        self.spec().tasks.get_index(task.at()).expect("a task of this job").0
    }

    pub fn find_task(&self, name: &Name) -> Option<TaskIx> {
        self.spec().tasks.get_index_of(name).map(|position| TaskIx(position as u32))
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskIx> + use<> {
        (0..self.spec().tasks.len() as u32).map(TaskIx)
    }

    /// Whether the task holds its room while others run: a sidecar, or one that others wait for
    /// to be started or ready.
    pub fn is_helper(&self, task: TaskIx) -> bool {
        self.servers.binary_search(&task).is_ok()
    }

    pub(crate) fn stages(&self) -> &[Vec<TaskIx>] {
        &self.stages
    }

    /// The tasks of the gang that this one is in.
    pub fn gang(&self, task: TaskIx) -> Option<&[TaskIx]> {
        self.gangs.get(&task).map(Arc::as_ref)
    }

    pub fn team(&self) -> Option<TaskIx> {
        self.team
    }

    pub(crate) fn shape(&self, task: TaskIx) -> ShapeIx {
        self.shape_of[task.at()]
    }

    /// Runnable tasks wait in groups: servers under `None`, and the others by shape.
    pub(crate) fn group(&self, task: TaskIx) -> Option<ShapeIx> {
        (!self.is_helper(task)).then(|| self.shape(task))
    }

    pub(crate) fn shapes(&self) -> impl ExactSizeIterator<Item = TaskIx> {
        self.shapes.iter().copied()
    }

    /// Whether starts may be committed before their turn. That needs a task that stays free to
    /// start once it is, and that may run again if a power cut hides whether it did.
    pub(crate) fn may_start_ahead(&self, task: TaskIx) -> bool {
        let spec = self.task(task);
        spec.role() == Role::Main
            && spec.on_lost == OnLost::Retry
            && spec.gang.is_none()
            && self.rules.is_empty()
            && !self.is_helper(task)
            && !self.graph.needs(task).iter().any(|edge| edge.condition.runs_alongside())
    }

    pub(crate) fn readiness_is_awaited(&self, task: TaskIx) -> bool {
        self.task(task).has_probe()
            && self.graph.dependants(task).iter().any(|edge| edge.condition == Condition::Ready)
    }
}
