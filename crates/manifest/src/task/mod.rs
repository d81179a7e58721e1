//! From a wired pod to a task: the one way in which every kind's containers are read.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use ganger_spec::{Command, Container, Env, Name, Process, Pull, Span, TaskSpec, limits};

use super::{Peers, Pod, link::Linker, resources::Needs};
use crate::{
    catalog::ConfigKind, draft::Draft, identity::required_dns_label, read::Field, text::plain,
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

pub(super) struct Reader<'r, 'a> {
    pub pod: &'r Pod<'r>,
    /// The wired `spec`, in the place of the template's.
    pub spec: Field<'r>,
    pub peers: &'r Peers<'r>,
    pub draft: &'r mut Draft<'a>,
}

pub fn to_task<'r>(pod: &'r Pod<'r>, peers: &'r Peers<'r>, draft: &'r mut Draft) -> TaskSpec {
    let spec = pod.template.get("spec").holding(&pod.spec);
    Reader { pod, spec, peers, draft }.task()
}

impl<'r> Reader<'r, '_> {
    fn task(&mut self) -> TaskSpec {
        let mut task = self.pod.task.clone();
        task.replicas = Some(self.pod.replicas).filter(|count| *count != 1);
        task.kubernetes = Some(self.pod.for_cluster());
        self.pod_settings(&mut task);

        let (init, mut ordinary) =
            (self.containers("initContainers"), self.containers("containers"));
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

        let init = init.iter().zip(&task.init).map(|(it, step)| (Needs::of(it), step.sidecar));
        let needs = Needs::of_pod(init, ordinary.iter().map(Needs::of), Needs::of(&self.spec));
        (task.resources, task.memory_limit) = (needs.reserved(), Some(needs.memory_limit()));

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
        let (field, most) = (self.spec.get(key), limits::LIST);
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
        task.placement.selector = selector.map(|(key, it)| (key.into(), plain(it))).collect();
        self.draft.set_priority(&spec.get("priorityClassName"));

        // One that is in the file has to be created beside the pod.
        for secret in spec.get("imagePullSecrets").items() {
            secret.get("name").text().and_then(|name| self.draft.config(ConfigKind::Secret, name));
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
        let (list, mut aliases) = (self.spec.get("hostAliases"), BTreeMap::new());
        if self.draft.catalog.context.on_host && list.says_something() {
            list.warn_off_cluster("is ignored on the host");
        }
        for entry in list.items() {
            let (ip, names) = (entry.get("ip"), entry.get("hostnames").texts());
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
            port.get("containerPort").required().and_then(|number| number.port());
            port.get("name").string();
            port.get("protocol").one_of(&["TCP", "UDP", "SCTP"]);
        }
        let policy = container.get("restartPolicy");
        let chosen = policy.one_of(&["Always", "OnFailure", "Never"]);
        let sidecar = is_init && chosen == Some("Always");
        if chosen.is_some() && !sidecar {
            policy.warn_off_cluster("is ignored: a pod's containers restart together");
        }

        let (variables, linker) = (self.variables(container), &mut Linker::new(self.peers));
        let mut run = self.words(&container.get("command"), &variables, linker);
        let mut args = self.words(&container.get("args"), &variables, linker);
        let image = container.get("image").required_text().map(plain);
        if !run.is_empty() {
            run.append(&mut args);
        } else if self.draft.catalog.context.on_host && self.pod.task.hosts_for.is_none() {
            container.block_off_cluster(format!(
                "its command is inside the image {}, so it cannot run on the host; give it a \
                 `command`",
                image.as_deref().unwrap_or_default()
            ));
        }
        let mut env: Env =
            variables.iter().map(|(name, it)| (name.clone(), it.to_value())).collect();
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
            memory_limit: Needs::of(container).memory_limit().0,
            ready: (sidecar || !is_init).then(|| self.probe(container, &variables)).flatten(),
            sidecar,
            env,
        }
    }

    fn settings(&self, container: &Field) -> Container {
        let (own, shared) = (container.get("securityContext"), self.spec.get("securityContext"));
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
    let (name, digest) = image.split_once('@').map_or((image, None), |(it, of)| (it, Some(of)));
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
