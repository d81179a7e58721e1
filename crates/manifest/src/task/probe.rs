//! Readiness and startup probes.

use ganger_spec::{Command, Port, Probe, Reference};

use super::{TaskReader, env::Variables, link::Linker};
use crate::read::Field;

const TIMINGS: [&str; 6] = [
    "initialDelaySeconds",
    "periodSeconds",
    "timeoutSeconds",
    "successThreshold",
    "failureThreshold",
    "terminationGracePeriodSeconds",
];

impl TaskReader<'_, '_> {
    pub(super) fn probe(&self, container: &Field, variables: &Variables) -> Option<Probe> {
        let readiness = container.get("readinessProbe");
        let startup = container.get("startupProbe");
        if readiness.is_present() && startup.is_present() {
            startup.warn_off_cluster("is ignored: `readinessProbe` alone decides");
        }
        let probe = readiness.present().or(startup.present())?;
        let is_set = |key: &&str| probe.get(key).count().is_some_and(|count| count > 0);
        let timings: Vec<_> = TIMINGS.into_iter().filter(is_set).collect();
        if !timings.is_empty() {
            let timings = timings.join("`, `");
            probe.warn_off_cluster(format!("is tried until it passes once, ignoring `{timings}`"));
        }

        let [exec, tcp, http, grpc] =
            ["exec", "tcpSocket", "httpGet", "grpc"].map(|key| probe.get(key));
        if [&exec, &tcp, &http, &grpc].iter().filter(|handler| handler.is_present()).count() != 1 {
            return probe.refuse("needs exactly one of `exec`, `httpGet`, `tcpSocket` and `grpc`");
        }
        if exec.is_present() {
            let command = exec.get("command").required()?;
            let words = self.words(&command, variables, &mut Linker::new(self.peers));
            return Some(Probe::Run(Command::Argv(words)));
        }
        let handler = tcp.clone().present().or(http.clone().present()).unwrap_or(grpc);
        let port = self.probed_port(&handler.get("port").required()?, container)?;
        if http.is_present() && http.get("scheme").one_of(&["HTTP", "HTTPS"]) != Some("HTTPS") {
            let port = match port {
                Port::Named(name) => Reference::Port(None, name).to_string(),
                Port::Number(number) => number.to_string(),
            };
            let host = http.get("host").text().map_or(Reference::Ip.to_string(), str::to_owned);
            let path = http.get("path").text().unwrap_or_default().replace(' ', "%20");
            let path = path.strip_prefix('/').unwrap_or(&path);
            return Some(Probe::Http(format!("http://{host}:{port}/{path}")));
        }
        if !tcp.is_present() {
            handler.skip();
            handler.warn_off_cluster("passes as soon as the port accepts a connection");
        }
        Some(Probe::Tcp(port))
    }

    /// The port that a probe goes to. It is given by name only if the program is told that port.
    /// Otherwise the program listens on the number itself, on the host too.
    fn probed_port(&self, field: &Field, container: &Field) -> Option<Port> {
        let number = match field.value()?.as_str() {
            None => field.port()?,
            Some(name) => {
                let ports = container.get("ports").items();
                let named = ports.iter().find(|port| port.get("name").text() == Some(name));
                let named =
                    named.or_else(|| field.refuse("the container has no port of this name"));
                named?.get("containerPort").port()?
            }
        };
        let name = self.builder.port_name(&self.pod.task_name, number);
        Some(name.map_or(Port::Number(number), Port::Named))
    }
}
