//! Making the job that runs another job's `notify`.

use crate::{Bytes, JobSpec, KubernetesJob, Milli, Name, Resources, Span, TaskSpec, limits};

const NAME_SUFFIX: &str = "-notify";
const TASK_NAME: &str = "notify";

impl JobSpec {
    pub const DEFAULT_NOTIFY_TIMEOUT: Span = Span::secs(300);

    /// The job that runs `notify` once this one has ended. It has this job's folder, shell and
    /// variables, and nothing that could hold it back.
    pub fn notification(&self) -> Option<Self> {
        let task = TaskSpec {
            run: self.notify.clone()?,
            // The news must not wait for room on a machine that is full.
            resources: Resources {
                cpu: Some(Milli(0)),
                memory: Some(Bytes(0)),
                ..Resources::default()
            },
            ..TaskSpec::default()
        };
        let name = self.name.as_str();
        let stem = &name[..name.floor_char_boundary(limits::NAME_BYTES - NAME_SUFFIX.len())];
        let name = Name::resembling(&format!("{stem}{NAME_SUFFIX}"));
        let namespace = self.kubernetes.as_ref().and_then(|part| part.namespace.clone());
        Some(Self {
            timeout: Some(self.notify_timeout.unwrap_or(Self::DEFAULT_NOTIFY_TIMEOUT)),
            preempts: Some(false),
            workdir: self.workdir.clone(),
            shell: self.shell.clone(),
            capture_env: self.capture_env,
            env: self.env.clone(),
            kubernetes: namespace
                .map(|name| KubernetesJob { namespace: Some(name), ..KubernetesJob::default() }),
            ..Self::new(name, [(Name::resembling(TASK_NAME), task)].into())
        })
    }
}
