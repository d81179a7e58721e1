//! A job while it is being put together.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use ganger_spec::{FileSet, JobSpec, KubernetesJob, Name, Policy, PortNumber, Reference, Span};
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::{
    catalog::{Catalog, ConfigKind},
    identity::Identity,
    read::Field,
    text::{memory_size, plain},
};

/// One manifest's job, while its kind and then its pods are read.
///
/// It gathers what the tasks share: the files, the ports that something refers to, and the objects
/// to create on a cluster. Each is added once, however many pods ask for it.
pub struct JobBuilder<'a> {
    /// The job so far. It gets its tasks and files at the end.
    pub job: JobSpec,
    pub id: Identity,
    pub spec: Field<'a>,
    /// What the Kubernetes engine creates for the job.
    pub objects: Vec<Value>,
    pub catalog: &'a Catalog<'a>,
    /// A policy may replace the job's pods by new ones. This is known only once all pods are.
    pub recreates_pods: bool,
    /// Its tasks may grow and shrink while it runs, so it keeps those that have no replicas.
    pub is_resizable: bool,
    /// The ConfigMaps and Secrets that were generated for the job, and those of the file that it
    /// has used.
    configs: BTreeMap<(ConfigKind, String), Rc<FileSet>>,
    /// The job's `files`, by their content until the end.
    file_sets: IndexMap<FileSet, Name>,
    file_set_names: BTreeSet<Name>,
    claims: BTreeSet<String>,
    /// The ports that something refers to, by task.
    ports: BTreeMap<Name, IndexMap<Name, PortNumber>>,
}

impl<'a> JobBuilder<'a> {
    pub fn new(id: Identity, spec: Field<'a>, catalog: &'a Catalog<'a>) -> Self {
        let mut job = JobSpec::new(id.name.clone(), IndexMap::new());
        job.labels = id.labels.clone();
        Self {
            job,
            id,
            spec,
            objects: Vec::new(),
            catalog,
            recreates_pods: false,
            is_resizable: false,
            configs: BTreeMap::new(),
            file_sets: IndexMap::new(),
            file_set_names: BTreeSet::new(),
            claims: BTreeSet::new(),
            ports: BTreeMap::new(),
        }
    }

    pub fn set_queue(&mut self, field: &Field) {
        self.job.queue = match field.text() {
            None | Some("default") => None,
            Some(name) => match name.parse::<Name>() {
                Ok(name) => Some(name),
                Err(fault) => field.refuse(fault.to_string()),
            },
        };
    }

    /// The first class that is named decides: the job's, or else one of its pods'.
    pub fn set_priority(&mut self, field: &Field) {
        if let Some(value) = self.use_class(field)
            && *self.job.priority.get_or_insert(value) != value
        {
            field.warn("is ignored: a job has one priority for all its tasks");
        }
    }

    /// The value of the PriorityClass that the field names.
    pub fn use_class(&mut self, field: &Field) -> Option<i32> {
        let class = field.text()?;
        if self.catalog.never_preempts(Some(class)) {
            self.job.preempts = Some(false);
        }
        let value = self.catalog.priority(class);
        if value.is_none() {
            field.warn(format!(
                "there is no PriorityClass {class:?}, so the default priority holds; \
                 give its file too, or store it with `ganger apply`"
            ));
        }
        value
    }

    pub fn set_suspended(&mut self, field: &Field) {
        let is_for_kueue = self.id.labels.contains_key("kueue.x-k8s.io/queue-name");
        if !field.is_true() {
            return;
        }
        // On a cluster, Kueue is there to lift it.
        if is_for_kueue && !self.catalog.context.for_operator {
            field.warn("is ignored, as Kueue would lift it: the job runs");
        } else {
            self.job.suspended = true;
        }
    }

    /// Reads the fields that batch Jobs, JobSets and Kubeflow's `runPolicy` have in common.
    pub fn read_run_settings(&mut self, settings: &Field) {
        self.job.ttl = settings.get("ttlSecondsAfterFinished").seconds_from(0);
        self.set_suspended(&settings.get("suspend"));
        let manager = settings.get("managedBy");
        if manager.text().is_some_and(|name| name.ends_with("/multikueue")) {
            manager.warn("is ignored: the job runs here, not on another cluster");
        }
    }

    /// Applies `activeDeadlineSeconds`, whose clock upstream starts afresh on a resume.
    pub fn set_deadline(&mut self, deadline: Option<Span>) {
        self.job.timeout = deadline;
        self.job.suspend_resets_timeout = deadline.is_some();
    }

    /// A reference to one replica's port, which its task then declares.
    pub fn port(&mut self, task: &Name, index: u32, name: &str, number: u16) -> Reference {
        let name = self.port_name(task, number).unwrap_or_else(|| Name::resembling(name));
        self.ports.entry(task.clone()).or_default().insert(name.clone(), PortNumber(Some(number)));
        Reference::port(task, index, &name)
    }

    /// The name under which the task declares that port, if it does.
    pub fn port_name(&self, task: &Name, number: u16) -> Option<Name> {
        let mut ports = self.ports.get(task)?.iter();
        ports.find(|(_, port)| port.0 == Some(number)).map(|(name, _)| name.clone())
    }

    /// `HOST:PORT` of one replica.
    pub fn address(&mut self, task: &Name, index: u32, name: &str, number: u16) -> String {
        format!("{}:{}", Reference::host(task, index), self.port(task, index, name, number))
    }

    /// Makes a ConfigMap or Secret for the job, and returns its files off a cluster.
    pub fn generate(&mut self, kind: ConfigKind, name: &str, files: FileSet) -> &mut FileSet {
        let data: Value = files.iter().map(|(key, file)| (key, file.text.as_str())).collect();
        let key = if kind == ConfigKind::Secret { "stringData" } else { "data" };
        self.objects.push(json!({
            "apiVersion": "v1", "kind": kind.to_string(), "metadata": {"name": name}, key: data,
        }));
        Rc::make_mut(self.configs.entry((kind, name.into())).or_insert(Rc::new(files)))
    }

    /// The files of a ConfigMap or Secret that a pod refers to.
    pub fn config(&mut self, kind: ConfigKind, name: &str) -> Option<Rc<FileSet>> {
        let key = (kind, name.to_owned());
        if !self.configs.contains_key(&key) {
            let config = self.catalog.use_config(kind, name, self.id.namespace())?;
            self.spec.charge(memory_size(&config.object))?;
            self.objects.push(config.object.clone());
            self.configs.insert(key.clone(), config.files.clone());
        }
        self.configs.get(&key).cloned()
    }

    /// Adds a set to the job's `files`, unless it is there, and returns its name.
    pub fn file_set(&mut self, wanted: &str, files: FileSet) -> Name {
        let names = &mut self.file_set_names;
        let fresh_name = || {
            let mut name = Name::resembling(&plain(wanted));
            if names.contains(&name) {
                name = Name::resembling(&format!("{}_{name}", names.len()));
            }
            names.insert(name.clone());
            name
        };
        self.file_sets.entry(files).or_insert_with(fresh_name).clone()
    }

    /// Makes a PersistentVolumeClaim that lasts as long as the job.
    pub fn claim(&mut self, name: &str, spec: Value) {
        self.claims.insert(name.into());
        self.objects.push(json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"name": name}, "spec": spec,
        }));
    }

    /// A claim that exists only off a cluster, for a folder that the job's tasks share.
    pub fn shared_folder(&mut self) -> String {
        let name = format!("{}-shared", self.id.base_name);
        self.claims.insert(name.clone());
        name
    }

    pub fn owns_claim(&self, name: &str) -> bool {
        self.claims.contains(name)
    }

    /// The job, once its tasks are in place. It has not been validated.
    pub fn into_job(self) -> JobSpec {
        let Self { mut job, id, objects, catalog, is_resizable, file_sets, mut ports, .. } = self;
        job.files = file_sets.into_iter().map(|(files, name)| (name, files)).collect();
        for (name, task) in &mut job.tasks {
            task.ports = ports.remove(name).unwrap_or_default();
        }
        if job.priority.is_none() && catalog.never_preempts(None) {
            job.preempts = Some(false);
        }
        job.priority = job.priority.or(catalog.default_priority());
        let is_counted = |policy: &Policy| policy.action.restarts() && !policy.uncounted;
        if !job.all_policies().any(is_counted) {
            job.max_restarts = None;
        }
        job.kubernetes = Some(KubernetesJob {
            api_version: Some(id.api_version.clone()),
            kind: Some(id.kind.clone()),
            name: Some(id.base_name.clone()),
            namespace: id.namespace.clone(),
            objects,
            resizable: is_resizable,
            ..KubernetesJob::default()
        });
        job
    }
}

/// A Service that only gives its pods names.
pub fn headless_service(name: &str, selector: Value, publishes_unready: bool) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {
            "clusterIP": "None", "selector": selector,
            "publishNotReadyAddresses": publishes_unready,
        },
    })
}
