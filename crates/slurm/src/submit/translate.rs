//! The jobs that a request stands for.

use std::num::NonZeroU32;

use ganger_spec::{
    Action, Bytes, Command, Concurrency, Env, JobSpec, Milli, Name, Policy, Reference, Resources,
    Span, TaskSpec, Trigger, limits,
};

use super::{Gates, Needs, Site};
use crate::{
    error::{Error, Result, verdict},
    job::{
        Element, Label, Labels, Layout, Origin, Settings, Work, script_in_pieces, script_variables,
        task_name, variables,
    },
    options::{Memory, Request, Script},
    values::{Export, Gres, Inherited, Join, TimeLimit, hosts},
};

/// The keeper that starts a task is this program too, whatever has become of its file.
const SUPERVISOR: [&str; 3] = ["/proc/self/exe", "slurm", "supervise"];
/// Slurm's time from SIGTERM to SIGKILL.
const GRACE: Span = Span::secs(30);
/// The output files have all of the output, so Ganger's log keeps only the latest.
const LOG_LIMIT: Bytes = Bytes(64 << 20);
/// Beyond this size in all, the elements of an array do not each get a copy of their script.
const MOST_COPIED_BYTES: usize = 4 << 20;

/// A request, with all that is needed to translate it.
pub struct Draft<'a> {
    pub request: &'a Request,
    pub origin: Origin,
    pub name: String,
    pub work: Work,
    pub script: Option<&'a Script>,
    pub needs: Needs,
    /// Whether the jobs are submitted alone, so that the request's variables can be chosen for them.
    /// A script may then travel with those, which the server stores once.
    pub has_own_request: bool,
}

#[derive(Debug)]
pub struct Translation {
    /// Any gates, and then the job or each element of the array.
    pub jobs: Vec<JobSpec>,
    pub gates: usize,
    /// What must be added to the submitter's variables.
    pub shared: Env,
    pub(crate) layout: Layout,
    /// What each job reserves.
    pub(crate) resources: Resources,
    /// What was not taken as it was written.
    pub notes: Vec<String>,
}

impl Translation {
    /// How many nodes were asked for. All are folded onto this machine.
    pub fn nodes(&self) -> u32 {
        self.layout.nodes()
    }
}

impl Draft<'_> {
    pub fn translate(self, site: &Site) -> Result<Translation> {
        let request = self.request;
        let mut notes = self.notes(site);
        let layout = Layout::of(&request.shape, &site.room)?;
        let resources = self.resources(&layout, site, &mut notes)?;
        let mut template = self.job(&layout, resources.clone(), site);

        let indexes: Vec<_> = match &request.array {
            Some(array) => array.indexes.iter().copied().map(Some).collect(),
            None => vec![None],
        };
        let mut shared = Env::new();
        match self.script {
            Some(script)
                if self.has_own_request
                    && script.bytes().len() * indexes.len() > MOST_COPIED_BYTES =>
            {
                shared = script_in_pieces(script);
            }
            Some(script) => template.tasks[0].env.extend(script_variables(script)),
            None => {}
        }

        let Export { inherited, names, .. } = &request.export;
        if !self.has_own_request && *inherited != Inherited::All && names.is_empty() {
            template.capture_env = Some(false);
        }

        let mut gates = Gates::new(template.queue.clone());
        let conditions = gates.conditions(&self.needs, &indexes);
        let mut jobs = gates.jobs;
        let gates = jobs.len();
        if gates + indexes.len() > limits::JOBS {
            let cause = format!("with these dependencies, it takes over {} jobs", limits::JOBS);
            return Err(Error::refused(verdict::ARRAY, cause));
        }
        let mut settings = Settings {
            name: self.name,
            layout: layout.clone(),
            work: self.work,
            element: None,
            warning: request.warning,
            time_limit: request.time_limit.and_then(TimeLimit::timeout),
        };
        let last = indexes.len() as u32 - 1;
        for ((before, index), conditions) in (0..).zip(indexes).zip(conditions) {
            let mut job =
                JobSpec { after: conditions.all, after_any: conditions.any, ..template.clone() };
            settings.element = index.map(|index| Element { index, before, after: last - before });
            if let Some(element) = settings.element {
                job.labels.set_element(element);
            }
            job.tasks[0].env.extend([settings.variable()]);
            jobs.push(job);
        }
        Ok(Translation { jobs, gates, shared, layout, resources, notes })
    }

    /// What the job and every element of an array have in common.
    fn job(&self, layout: &Layout, resources: Resources, site: &Site) -> JobSpec {
        let request = self.request;
        let is_batch = self.origin == Origin::Sbatch;
        let queue = request.partition.as_deref().and_then(|partitions| site.queue_for(partitions));
        let partition = queue.clone().unwrap_or_default();
        let mut env = variables::of_request(request, &self.name, partition.as_str(), layout);
        env.extend(request.array.iter().flat_map(variables::of_array));
        let mut task = TaskSpec {
            run: Command::Argv(SUPERVISOR.map(Into::into).into()),
            env: env.into_iter().map(|(name, value)| (name, Reference::escape(&value))).collect(),
            resources,
            timeout: request.time_limit.and_then(TimeLimit::timeout),
            grace: Some(GRACE),
            ..TaskSpec::default()
        };
        let may_requeue = is_batch && !request.refuses_requeue;
        if !may_requeue {
            task.policies.push(Policy::new(Trigger::Evicted, Action::Fail));
        }
        let mut job = JobSpec {
            queue,
            priority: request.priority,
            concurrency: self.concurrency(),
            workdir: request.folder.clone().filter(|_| is_batch),
            suspended: request.is_held,
            at: request.begin,
            log_limit: Some(LOG_LIMIT),
            ..JobSpec::new(Name::resembling(&self.name), [(task_name(), task)].into())
        };

        let several = |count: u32| Some(count).filter(|count| *count > 1);
        let labels = &mut job.labels;
        labels.set_origin(self.origin);
        labels.set(Label::Name, Some(&self.name).filter(|name| *name != job.name.as_str()));
        labels.set(
            Label::Partition,
            request.partition.as_ref().filter(|asked| *asked != partition.as_str()),
        );
        labels.set(Label::Account, request.account.as_ref());
        labels.set(Label::Comment, request.comment.as_ref());
        labels.set(Label::Dependency, Some(&self.needs.shown).filter(|shown| !shown.is_empty()));
        labels.set(Label::Begin, request.begin);
        labels.set(Label::NoRequeue, (!may_requeue).then_some(true));
        labels.set(Label::Throttle, request.array.as_ref().and_then(|array| array.throttle));
        labels.set(Label::Nodes, several(layout.nodes()));
        labels.set(Label::Tasks, several(layout.total().tasks));
        labels.set(Label::CpusPerTask, request.shape.cpus_per_task.and_then(several));
        if let Some(Memory::PerCpu(size)) = request.shape.memory {
            labels.set(Label::MemoryPerCpu, Some(size));
        }
        job
    }

    fn concurrency(&self) -> Option<Concurrency> {
        let Request { dependencies, array, .. } = self.request;
        if dependencies.singleton && dependencies.join == Join::All {
            let key = Label::cut(&format!("singleton/{}", self.name)).into();
            return Some(Concurrency { key, limit: NonZeroU32::MIN });
        }
        // The array has no id yet.
        let key = format!("array/{:x}", ganger_linux::random());
        Some(Concurrency { key, limit: array.as_ref()?.throttle? })
    }

    fn resources(
        &self,
        layout: &Layout,
        site: &Site,
        notes: &mut Vec<String>,
    ) -> Result<Resources> {
        let shape = &self.request.shape;
        if shape.excluded_hosts.contains(&hosts::this_host()) {
            return Err(Error::refused(verdict::NO_SUCH_NODE, "the only node is excluded"));
        }
        let total = layout.total();
        let memory = shape.memory.map(|asked| layout.memory(asked, &site.room).bytes());
        let mut resources = Resources {
            cpu: Some(Milli::whole(total.cpus.into()).min(Milli::MAX)),
            memory: memory.filter(|bytes| bytes.0 > 0).map(|bytes| bytes.min(Bytes::MAX)),
            gpu: (total.gpus > 0).then(|| Milli::whole(total.gpus.into()).min(Milli::MAX)),
            named: Default::default(),
        };
        let known = |gres: &Gres| {
            site.room.named.get_key_value(gres.name.as_str()).map(|(name, _)| name.clone())
        };
        for gres in shape.gres.iter().flatten().filter(|gres| gres.name != Gres::GPU) {
            let name = known(gres).ok_or_else(|| Error::failed(verdict::GRES))?;
            let count = u64::from(gres.count) * u64::from(layout.nodes());
            resources.named.insert(name, Milli::whole(count).min(Milli::MAX));
        }
        for license in &shape.licenses {
            match known(license) {
                Some(name) => {
                    resources.named.insert(name, Milli::whole(license.count.into()));
                }
                None => notes.push(format!("the license {} is not counted here", license.name)),
            }
        }
        Ok(resources)
    }

    fn notes(&self, site: &Site) -> Vec<String> {
        let request = self.request;
        let mut notes = Vec::new();
        if let Some(partition) = &request.partition
            && site.queue_for(partition).is_none()
        {
            notes.push(format!("there is no queue {partition}, so the job is in the default one"));
        }
        let mut ignored = request.ignored.clone();
        if request.shape.required_hosts.iter().any(|host| *host != hosts::this_host()) {
            ignored.push("nodelist");
        }
        if !ignored.is_empty() {
            notes.push(format!("ignored here: --{}", ignored.join(", --")));
        }
        if let Some(line) = request.late_directive {
            notes.push(format!("the #SBATCH on line {line} follows a command, so it is a comment"));
        }
        notes
    }
}
