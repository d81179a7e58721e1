//! Reading a pod into a task, in the same way for every kind.

mod env;
mod files;
mod link;
mod probe;
mod resources;
mod storage;
mod volumes;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use ganger_spec::{Command, Container, Env, Name, Process, Pull, Span, TaskSpec, limits};

use self::{link::Linker, resources::Requirements};
use crate::{
    builder::JobBuilder,
    catalog::ConfigKind,
    identity::required_dns_label,
    pod::{Peers, Pod},
    read::Field,
    text::plain,
};

const POD_NEEDS_CLUSTER: [&str; 23] = [
    "affinity",
    "dnsConfig",
    "ephemeralContainers",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostnameOverride",
    "imagePullSecrets",
    "nodeName",
    "overhead",
    "preemptionPolicy",
    "priority",
    "readinessGates",
    "resourceClaims",
    "runtimeClassName",
    "schedulingGates",
    "serviceAccount",
    "serviceAccountName",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "tolerations",
    "topologySpreadConstraints",
    "automountServiceAccountToken",
];

const CONTAINER_NEEDS_CLUSTER: [&str; 8] = [
    "lifecycle",
    "livenessProbe",
    "resizePolicy",
    "restartPolicyRules",
    "stdin",
    "stdinOnce",
    "tty",
    "volumeDevices",
];

/// Reads one pod into the task that does the same without a cluster, as a kubelet would run it.
/// Whatever cannot be done there gets a diagnostic, and still reaches a cluster in the task's
/// `kubernetes` field.
struct TaskReader<'r, 'a> {
    pod: &'r Pod<'r>,
    /// The pod's `spec` with its kind's changes, read in the place of the template's.
    spec: Field<'r>,
    peers: &'r Peers<'r>,
    builder: &'r mut JobBuilder<'a>,
}

pub fn to_task<'r>(
    pod: &'r Pod<'r>,
    peers: &'r Peers<'r>,
    builder: &'r mut JobBuilder,
) -> TaskSpec {
    let spec = pod.template.get("spec").holding(pod.spec());
    TaskReader { pod, spec, peers, builder }.task()
}

impl<'r> TaskReader<'r, '_> {
    fn task(&mut self) -> TaskSpec {
        let mut task = self.pod.task.clone();
        task.replicas = (self.pod.replicas != 1).then_some(self.pod.replicas);
        task.kubernetes = Some(self.pod.for_cluster());
        self.pod_settings(&mut task);

        let init = self.containers("initContainers");
        let mut ordinary = self.containers("containers");
        self.spec.get("containers").require(!ordinary.is_empty(), "needs at least one container");
        if let Some(leading) = ordinary.get_mut(..=self.pod.main) {
            leading.rotate_right(1);
        }
        let mut names = BTreeSet::new();
        for name in init.iter().chain(&ordinary).map(|container| container.get("name")) {
            let is_new = required_dns_label(&name).is_none_or(|name| names.insert(name));
            name.require(is_new, "another container has this name");
        }
        self.check_volumes(init.iter().chain(&ordinary));
        task.init = init.iter().map(|container| self.process(container, true)).collect();
        task.processes = ordinary.iter().map(|container| self.process(container, false)).collect();

        let init = init
            .iter()
            .zip(&task.init)
            .map(|(container, process)| (Requirements::of(container), process.sidecar));
        let needs = Requirements::of_pod(
            init,
            ordinary.iter().map(Requirements::of),
            Requirements::of(&self.spec),
        );
        task.resources = needs.reserved();
        task.memory_limit = Some(needs.memory_limit());

        if let ([], [only]) = (&task.init[..], &task.processes[..]) {
            let Process { image, run, args, workdir, env, mounts, container, ready, .. } =
                only.clone();
            let processes = Vec::new();
            task = TaskSpec {
                image,
                run,
                args,
                workdir,
                env,
                mounts,
                container,
                ready,
                processes,
                ..task
            };
        }
        task
    }

    fn containers(&self, key: &str) -> Vec<Field<'r>> {
        let field = self.spec.get(key);
        let most = limits::LIST;
        let mut containers = field.items();
        field.require(containers.len() <= most, &format!("has more than {most} containers"));
        containers.truncate(most);
        containers
    }

    fn pod_settings(&mut self, task: &mut TaskSpec) {
        let spec = &self.spec;
        let grace = spec.get("terminationGracePeriodSeconds").seconds_from(0);
        task.grace = Some(grace.unwrap_or(Span::secs(30)));
        task.timeout = spec.get("activeDeadlineSeconds").seconds_from(1);
        let selector = spec.get("nodeSelector").pairs().into_iter();
        task.placement.selector = selector.map(|(key, value)| (key.into(), plain(value))).collect();
        if !self.pod.has_own_priority {
            self.builder.set_priority(&spec.get("priorityClassName"));
        }

        // A pull Secret that is in the file has to be created beside the pod.
        for secret in spec.get("imagePullSecrets").items() {
            if let Some(name) = secret.get("name").text() {
                self.builder.config(ConfigKind::Secret, name);
            }
        }

        let hostname = spec.get("hostname");
        let first = task.hostnames.first().and_then(|name| name.split('.').next());
        if hostname.text().is_some_and(|name| !name.contains('.') && Some(name) != first) {
            hostname.warn_off_cluster(
                "sets `$HOSTNAME` without a cluster, and not what `hostname` prints",
            );
        }
        task.host_aliases = self.host_aliases();
        for key in ["dnsPolicy", "restartPolicy", "schedulerName"] {
            spec.get(key).string();
        }
        spec.accept(&["enableServiceLinks", "os"]);
        warn_of_cluster_fields(spec, &POD_NEEDS_CLUSTER);
    }

    fn host_aliases(&self) -> BTreeMap<String, Ipv4Addr> {
        let list = self.spec.get("hostAliases");
        let mut aliases = BTreeMap::new();
        if self.builder.catalog.context.on_host && list.says_something() {
            list.warn_off_cluster("is ignored on the host");
        }
        for entry in list.items() {
            let ip = entry.get("ip");
            let names = entry.get("hostnames").texts();
            let Some(address) = ip.text().and_then(|text| text.parse().ok()) else {
                ip.warn_off_cluster("is ignored without a cluster, unless it is an IPv4 address");
                continue;
            };
            for (name, _) in names {
                aliases.entry(plain(name)).or_insert(address);
            }
        }
        aliases
    }

    fn process(&mut self, container: &Field<'r>, is_init: bool) -> Process {
        warn_of_cluster_fields(container, &CONTAINER_NEEDS_CLUSTER);
        container.accept(&["terminationMessagePath", "terminationMessagePolicy"]);
        for port in container.get("ports").items() {
            if let Some(number) = port.get("containerPort").required() {
                number.port();
            }
            port.get("name").string();
            port.get("protocol").one_of(&["TCP", "UDP", "SCTP"]);
        }
        let policy = container.get("restartPolicy");
        let chosen = policy.one_of(&["Always", "OnFailure", "Never"]);
        let sidecar = is_init && chosen == Some("Always");
        if chosen.is_some() && !sidecar {
            policy.warn_off_cluster("is ignored: a pod's containers restart together");
        }

        let variables = self.variables(container);
        let linker = &mut Linker::new(self.peers);
        let mut run = self.words(&container.get("command"), &variables, linker);
        let mut args = self.words(&container.get("args"), &variables, linker);
        let image = container.get("image").required_text().map(plain);
        if !run.is_empty() {
            run.append(&mut args);
        } else if self.builder.catalog.context.on_host && self.pod.task.hosts_for.is_none() {
            container.block_off_cluster(format!(
                "its command is inside the image {}, so it cannot run on the host; give it a \
                 `command`",
                image.as_deref().unwrap_or_default()
            ));
        }
        let mut env: Env =
            variables.iter().map(|(name, value)| (name.clone(), value.to_value())).collect();
        // A container's runtime sets it, and on the host nothing else would.
        env.entry("HOSTNAME".into()).or_insert_with(|| self.pod.hostname().into());
        Process {
            name: container.get("name").text().map(Name::resembling),
            image,
            run: Command::Argv(run),
            args,
            workdir: container.get("workingDir").text().map(plain),
            mounts: self.mounts(container, &variables),
            container: self.settings(container),
            memory_limit: Requirements::of(container).memory_limit().0,
            ready: if sidecar || !is_init { self.probe(container, &variables) } else { None },
            sidecar,
            env,
        }
    }

    fn settings(&self, container: &Field) -> Container {
        let own = container.get("securityContext");
        let shared = self.spec.get("securityContext");
        let id = |key| own.get(key).count().or(shared.get(key).count());
        let user = match (id("runAsUser"), id("runAsGroup")) {
            (Some(user), Some(group)) => Some(format!("{user}:{group}")),
            (Some(user), None) => Some(user.to_string()),
            (None, None) => None,
            (None, Some(_)) => {
                let group = own.get("runAsGroup").present().unwrap_or(shared.get("runAsGroup"));
                group.warn_off_cluster("is ignored without `runAsUser`");
                None
            }
        };
        let added = own.get("capabilities").get("add").texts();
        Container {
            user,
            pull: pull_policy(container),
            privileged: own.get("privileged").is_true(),
            capabilities: added.into_iter().map(|(name, _)| plain(name)).collect(),
        }
    }
}

fn pull_policy(container: &Field) -> Pull {
    match container.get("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]) {
        Some("Always") => Pull::Always,
        Some("Never") => Pull::Never,
        None if container.get("image").text().is_some_and(follows_latest) => Pull::Always,
        _ => Pull::Missing,
    }
}

/// Whether the name means whatever a registry has as `latest`.
fn follows_latest(image: &str) -> bool {
    let (name, digest) = match image.split_once('@') {
        Some((name, digest)) => (name, Some(digest)),
        None => (image, None),
    };
    // A colon before the last slash belongs to a registry's port.
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    // Podman puts that before the name of what is built here, and no registry has it.
    !image.starts_with("localhost/") && tag.map_or(digest.is_none(), |tag| tag == "latest")
}

fn warn_of_cluster_fields(map: &Field, keys: &[&str]) {
    for field in keys.iter().map(|key| map.get(key)).filter(Field::says_something) {
        field.warn_off_cluster("is ignored without a cluster");
    }
}
