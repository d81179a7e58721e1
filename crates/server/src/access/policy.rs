//! Who may do what.

use ganger_api::{
    AccessRole::{self, Admin, Submitter, Viewer},
    Definition, Error, Failure, GpuProcess, Job, JobBrief, Replica, Rights, word,
};
use ganger_core::{Core, JobRecord};
use ganger_engine::Needs;
use ganger_spec::{JobSpec, Name, QueueSpec};

use super::Caller;

/// What a route asks of its caller, before any of the request's body is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requirement {
    /// The caller must have this role, or a higher one.
    Role(AccessRole),
    /// A submitter must own the job in the path.
    ToReadJob,
    /// A submitter must own the job, which must be in one of the submitter's queues.
    ToActOnJob,
}

impl Requirement {
    /// A route that is not listed is for admins, so none is ever open by mistake.
    pub fn of(method: &str, route: &str) -> Self {
        match (method, route) {
            (
                "GET",
                "/openapi.json"
                | "/metrics"
                | "/v1/server"
                | "/v1/identity"
                | "/v1/load"
                | "/v1/top"
                | "/v1/briefs"
                | "/v1/jobs"
                | "/v1/jobs/{job}"
                | "/v1/jobs/{job}/why"
                | "/v1/jobs/{job}/replicas"
                | "/v1/jobs/{job}/attempts"
                | "/v1/jobs/{job}/wait"
                | "/v1/jobs/{job}/watch"
                | "/v1/events"
                | "/v1/queues"
                | "/v1/usage"
                | "/v1/definitions"
                | "/v1/nodes"
                | "/v1/nodes/{node}/wait"
                | "/v1/restrictions"
                | "/v1/standing"
                | "/v1/standing/{job}"
                | "/v1/standing/{job}/events",
            ) => Self::Role(Viewer),
            // These routes check the queue or the owner themselves, once they have the body.
            (
                "POST",
                "/v1/jobs"
                | "/v1/apply"
                | "/v1/standing/{job}/suspend"
                | "/v1/standing/{job}/resume"
                | "/v1/standing/{job}/bounce"
                | "/v1/standing/{job}/scale"
                | "/v1/standing/{job}/rollback"
                | "/v1/standing/{job}/promote"
                | "/v1/standing/{job}/cancel"
                | "/v1/standing/{job}/retry"
                | "/v1/standing/{job}/trigger",
            )
            | ("DELETE", "/v1/standing/{job}") => Self::Role(Submitter),
            // A caller reaches only its own snapshots.
            ("GET" | "PUT", "/v1/snapshots/{digest}") => Self::Role(Submitter),
            (
                "GET",
                "/v1/jobs/{job}/logs"
                | "/v1/jobs/{job}/spec"
                | "/v1/jobs/{job}/file"
                | "/v1/jobs/{job}/outputs",
            ) => Self::ToReadJob,
            (
                "POST",
                "/v1/jobs/{job}/cancel"
                | "/v1/jobs/{job}/suspend"
                | "/v1/jobs/{job}/resume"
                | "/v1/jobs/{job}/requeue"
                | "/v1/jobs/{job}/update"
                | "/v1/jobs/{job}/exec"
                | "/v1/jobs/{job}/attach"
                | "/v1/jobs/{job}/retry",
            )
            | ("DELETE", "/v1/jobs/{job}") => Self::ToActOnJob,
            _ => Self::Role(Admin),
        }
    }
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        self.rights.role == Admin
    }

    /// `job` finds the job in the path, and is awaited only if the answer depends on it.
    pub async fn check(
        &self,
        requirement: Requirement,
        job: impl Future<Output = Result<JobRecord, Error>>,
    ) -> Result<(), Error> {
        let least = if let Requirement::Role(least) = requirement { least } else { Submitter };
        if self.rights.role < least {
            let role = word(self.rights.role);
            let least = word(least);
            return Err(self.refusal(format_args!("do that: its role is {role}, not {least}")));
        }
        if self.is_admin() || matches!(requirement, Requirement::Role(_)) {
            return Ok(());
        }
        let JobRecord { id, owner, queue, .. } = job.await?;
        if owner != self.name {
            return Err(self.refusal(format_args!("do that with job {id}, which is {owner}'s")));
        }
        if requirement == Requirement::ToActOnJob { self.check_queue(&queue) } else { Ok(()) }
    }

    /// Checks that the caller may act on a parent: a service or a stored job.
    pub fn check_owns(&self, parent: &Job) -> Result<(), Error> {
        let Job { name, owner, queue, .. } = parent;
        if !self.is_admin() && *owner != self.name {
            return Err(self.refusal(format_args!("do that with {name}, which is {owner}'s")));
        }
        self.check_queue(queue)
    }

    pub fn check_is_admin(&self, action: &str) -> Result<(), Error> {
        if self.is_admin() { Ok(()) } else { Err(self.refusal(action)) }
    }

    /// Checks that the caller may choose what runs with an owner's account. Of other accounts,
    /// only root may; being an admin is not enough.
    pub fn check_may_run_as(&self, owner: &Name) -> Result<(), Error> {
        if self.account.as_ref().is_none_or(|account| account.uid() == 0) || self.name == *owner {
            return Ok(());
        }
        Err(self.refusal(format_args!("run a command of its own as {owner}")))
    }

    /// A job runs with its owner's account and variables, so not even an admin may change what it runs.
    pub fn check_may_edit(&self, JobRecord { id, owner, .. }: &JobRecord) -> Result<(), Error> {
        if self.name == *owner {
            return Ok(());
        }
        Err(self.refusal(format_args!("change what job {id} runs; only its owner, {owner}, may")))
    }

    /// A terminal may hold its owner's passwords and logins, so no role lets anybody else in.
    pub fn check_may_attach(&self, JobRecord { id, owner, .. }: &JobRecord) -> Result<(), Error> {
        if self.name == *owner {
            return Ok(());
        }
        Err(self
            .refusal(format_args!("attach to job {id}, which is {owner}'s; only its owner may")))
    }

    /// Only root can start a shared server again, so nobody else may stop it.
    pub fn check_may_stop_server(&self) -> Result<(), Error> {
        match &self.account {
            Some(account) if account.uid() != 0 => {
                Err(self.refusal("stop the shared server; only root may"))
            }
            _ => Ok(()),
        }
    }

    /// `queue` is `None` if there is no such queue, which the controller refuses.
    pub fn check_priority(&self, queue: Option<&QueueSpec>, priority: i32) -> Result<(), Error> {
        let Some(queue) = queue else { return Ok(()) };
        if self.is_admin() {
            return Ok(());
        }
        // On a shared server, users cannot get ahead of one another unless a queue lets them.
        let default_limit = if self.account.is_some() { Some(0) } else { None };
        match queue.max_priority.or(default_limit) {
            Some(most) if priority > most => Err(self.refusal(format_args!(
                "give a priority above {most} in queue {}; an admin may",
                queue.name
            ))),
            _ => Ok(()),
        }
    }

    pub fn check_priority_of(&self, core: &Core, job: &JobSpec) -> Result<(), Error> {
        self.check_priority(core.queue_spec(&job.queue()), job.priority.unwrap_or(0))
    }

    pub fn check_queue(&self, queue: &Name) -> Result<(), Error> {
        let given = self.rights.queues.iter().map(Name::as_str);
        let default = QueueSpec::default_name();
        self.check_among("queue", queue.as_str(), given_or_default(given, default.as_str()))
    }

    /// `default_namespace` is that of jobs that name none.
    pub fn check_needs(&self, needs: &Needs, default_namespace: Option<&str>) -> Result<(), Error> {
        let Rights { namespaces, service_accounts, allow_privileged, allow_host_paths, .. } =
            &self.rights;
        if let Some(namespace) = &needs.namespace {
            let given = namespaces.iter().map(String::as_str);
            let allowed = given_or_default(given, default_namespace.unwrap_or_default());
            self.check_among("Kubernetes namespace", namespace, allowed)?;
        }
        for account in &needs.service_accounts {
            let given = service_accounts.iter().map(String::as_str);
            self.check_among("service account", account, given.chain(["default"]).collect())?;
        }
        if self.is_admin() {
            return Ok(());
        }
        if !needs.privileges.is_empty() && !allow_privileged {
            let asked = Vec::from_iter(needs.privileges.iter().map(String::as_str)).join(", ");
            return Err(self.refusal(format_args!("run privileged pods; the job asks for {asked}")));
        }
        if needs.host_paths && !allow_host_paths {
            return Err(self.refusal("mount host paths"));
        }
        Ok(())
    }

    /// Whether the caller may see what a job's tasks are given, and what they write.
    pub fn sees_inside(&self, owner: &Name) -> bool {
        self.is_admin() || (self.rights.role == Submitter && self.name == *owner)
    }

    pub fn redact_replica(&self, owner: &Name, replica: &mut Replica) {
        if !self.sees_inside(owner) {
            replica.item = None;
        }
    }

    pub fn redact_brief(&self, brief: &mut JobBrief) {
        if !self.sees_inside(&brief.owner) {
            brief.folder = None;
        }
    }

    pub fn redact_failure(&self, owner: &Name, failure: &mut Failure) {
        self.redact_replica(owner, &mut failure.replica);
        if !self.sees_inside(owner) {
            failure.last_lines.clear();
        }
    }

    pub fn redact_gpu_process(&self, process: &mut GpuProcess) {
        let own_account = self.account.as_ref().map(|account| &account.name);
        let is_own = own_account.is_some() && own_account == process.user.as_ref();
        if !self.is_admin() && !is_own {
            process.program = None;
        }
    }

    pub fn redact_definition(&self, definition: &mut Definition) {
        if self.rights.role < Submitter {
            definition.manifest = serde_json::Map::new().into();
        }
    }

    fn check_among(&self, kind: &str, wanted: &str, allowed: Vec<&str>) -> Result<(), Error> {
        if self.is_admin() || self.is_local || allowed.contains(&wanted) {
            return Ok(());
        }
        Err(self.refusal(format_args!("use the {kind} `{wanted}`, only: {}", allowed.join(", "))))
    }

    fn refusal(&self, action: impl std::fmt::Display) -> Error {
        let kind = if self.account.is_some() { "account" } else { "token" };
        Error::forbidden(format!("the {kind} `{}` may not {action}", self.name))
    }
}

fn given_or_default<'a>(given: impl Iterator<Item = &'a str>, default: &'a str) -> Vec<&'a str> {
    let given: Vec<_> = given.collect();
    if given.is_empty() { vec![default] } else { given }
}
