//! Making the job of one instance from its service.

use crate::{Bytes, JobSpec, Milli, Name, OnLost, Port, PortNumber, Probe, Reference, ServiceSpec};

/// Tells an instance the port that it was allocated.
const PORT_VARIABLE: &str = "PORT";
/// An instance may run for months, so its log is bounded unless the service says otherwise.
const DEFAULT_LOG_LIMIT: Bytes = Bytes(64 << 20);
const DEFAULT_CPU: Milli = Milli(100);

impl ServiceSpec {
    /// The job of one instance. The service must have a task.
    pub fn instance(&self) -> JobSpec {
        let mut job = self.job.clone();
        job.log_limit.get_or_insert(DEFAULT_LOG_LIMIT);
        let task = &mut job.tasks[0];
        task.replicas = None;
        task.on_lost = OnLost::Fail;
        task.resources.cpu.get_or_insert(DEFAULT_CPU);
        if task.ports.is_empty() {
            task.ports.insert(Name::resembling("port"), PortNumber(None));
        }
        let port = task.ports.keys()[0].clone();
        if let Some(ready) = &mut task.ready {
            aim_at(ready, &port);
        }
        if let Some(live) = &mut task.live {
            aim_at(&mut live.probe, &port);
        }
        if !self.sets_port() {
            task.env.insert(PORT_VARIABLE.into(), Reference::Port(None, port).to_string());
        }
        job
    }

    /// Whether two instances on one machine would want the same port.
    pub fn has_fixed_port(&self) -> bool {
        let job = self.instance();
        let probes_fixed_port = match &job.tasks[0].ready {
            Some(Probe::Tcp(port)) => matches!(port, Port::Number(_)),
            Some(Probe::Http(url)) => !url.contains("$(@port"),
            Some(Probe::Run(_)) | None => false,
        };
        !job.needs_containers() && (self.sets_port() || probes_fixed_port)
    }

    /// Whether the service sets `PORT` itself.
    pub(crate) fn sets_port(&self) -> bool {
        self.job.env.contains_key(PORT_VARIABLE) || self.task().env.contains_key(PORT_VARIABLE)
    }
}

/// Points a probe that names `PORT`, or only a path, at the instance's own port.
fn aim_at(probe: &mut Probe, port: &Name) {
    let number = Reference::Port(None, port.clone());
    match probe {
        Probe::Tcp(Port::Named(name)) if name.as_str() == PORT_VARIABLE => *name = port.clone(),
        Probe::Http(path) if path.starts_with('/') => {
            *path = format!("http://127.0.0.1:{number}{path}");
        }
        Probe::Http(url) => {
            for form in [":$PORT", ":${PORT}", ":$(PORT)"] {
                *url = url.replace(form, &format!(":{number}"));
            }
        }
        Probe::Tcp(_) | Probe::Run(_) => {}
    }
}
