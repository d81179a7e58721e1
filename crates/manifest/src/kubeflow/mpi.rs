//! MPIJob, whose two versions differ in how the launcher reaches the workers.

use ganger_spec::{Action, Condition, File, FileSet, Policy, Reference, Trigger};
use serde_json::{Value, json};

use super::{Outcome, Restart, Role, Roles, roles::label};
use crate::{
    batch::DEFAULT_BACKOFF_LIMIT,
    catalog::{ConfigKind, file},
    draft::{Draft, headless_service},
    pod::{Containers::Main, Pod, RESTART_DELAY},
    quantity::GPU,
};

const HOSTFILE: &str = "/etc/mpi/hostfile";
const KUBEXEC: &str = "/etc/mpi/kubexec.sh";
const KUBEXEC_ON_CLUSTER: &str = "#!/bin/sh\npod=$1\nshift\nexec /opt/kube/kubectl exec \"$pod\"CONTAINER -- /bin/sh -c \"$*\"\n";

/// Where ranks run.
struct Hosts {
    names: Vec<Reference>,
    slots: u32,
}

impl Hosts {
    /// Also hides the GPUs from a launcher that runs no rank.
    fn of(draft: &Draft, roles: &mut Roles, lists_launcher: bool) -> Self {
        let mut names = Vec::new();
        for role in roles.iter_mut() {
            if role.name == "worker" {
                role.pod.task.hosts_for = Some(ganger_spec::Name::resembling("launcher"));
                role.pod.task.policies.push(Policy::new(Trigger::Evicted, Action::FailJob));
            } else if !lists_launcher {
                role.pod.add_env(Main, "NVIDIA_VISIBLE_DEVICES", "");
                role.pod.add_env(Main, "NVIDIA_DRIVER_CAPABILITIES", "");
                continue;
            }
            names.extend((0..role.pod.replicas).map(|index| role.host(index)));
        }
        Self { names, slots: draft.spec.get("slotsPerWorker").count_from(1).unwrap_or(1) }
    }

    /// The hostfile, with `separator` before each count of slots, and the script that prints the
    /// hosts. On the host the launcher runs every rank itself.
    fn files(&self, separator: &str, script_has_slots: bool) -> FileSet {
        let (slots, total) = (self.slots, self.names.len().max(1) as u64 * u64::from(self.slots));
        let lines = self.names.iter().map(|name| format!("{name}{separator}{slots}\n"));
        let hostfile = File {
            on_host: Some(format!("127.0.0.1{separator}{total}\n")),
            ..file(lines.collect::<String>())
        };
        let suffix = if script_has_slots { format!(":{slots}") } else { String::new() };
        let lines: String =
            self.names.iter().map(|name| format!("echo {name}{suffix}\n")).collect();
        let script = File {
            on_host: Some(format!("#!/bin/sh\necho 127.0.0.1:{total}\n")),
            ..file(format!("#!/bin/sh\n{lines}"))
        };
        [("hostfile".into(), hostfile), ("discover_hosts.sh".into(), script)].into()
    }
}

fn config_volume(name: &str, keys: &[&str]) -> Value {
    let mode = |key: &str| if key.ends_with(".sh") { 0o555 } else { 0o444 };
    let items: Vec<_> =
        keys.iter().map(|key| json!({"key": key, "path": key, "mode": mode(key)})).collect();
    json!({"name": "mpi-job-config", "configMap": {"name": name, "items": items}})
}

fn at(path: &str) -> Value {
    json!({"mountPath": path})
}

fn words<'p>(pod: &'p Pod, key: &str) -> &'p [Value] {
    pod.main_container()[key].as_array().map_or(&[], Vec::as_slice)
}

/// Whether the main container's `key` is a list with nothing in it, or is left out.
fn lacks(pod: &Pod, key: &str) -> bool {
    let value = &pod.main_container()[key];
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

pub fn wire_v1(draft: &mut Draft, roles: &mut Roles) -> Option<Outcome> {
    super::clean_pod_policy(&draft.spec);
    let launcher = &roles.require("Launcher")?.pod;
    let has_gpu = !launcher.main_container()["resources"]["limits"][GPU].is_null();
    let hosts = Hosts::of(draft, roles, has_gpu);

    let field = draft.spec.get("mainContainer");
    let chosen = crate::identity::dns_label(&field);
    let option = chosen.map(|name| format!(" --container {name}")).unwrap_or_default();
    let mut files = hosts.files(" slots=", true);
    files.insert("kubexec.sh".into(), file(KUBEXEC_ON_CLUSTER.replace("CONTAINER", &option)));
    let config = format!("{}-config", draft.id.stem);
    let off_cluster = draft.generate(ConfigKind::ConfigMap, &config, files);
    off_cluster.insert("kubexec.sh".into(), file(include_str!("kubexec.sh")));
    off_cluster.insert("serve.sh".into(), file(include_str!("serve.sh")));
    let account = grant_exec(draft, roles);
    let pipes =
        json!({"name": "mpi-exec", "persistentVolumeClaim": {"claimName": draft.shared_folder()}});

    for Role { name, pod, .. } in roles.iter_mut() {
        pod.task.hostnames.push(pod.name().into());
        if name == "launcher" {
            pod.add_env(Main, "OMPI_MCA_plm_rsh_agent", KUBEXEC);
            pod.add_env(Main, "OMPI_MCA_orte_default_hostfile", HOSTFILE);
            pod.add_default_env(Main, "I_MPI_HYDRA_BOOTSTRAP", "rsh");
            pod.add_default_env(Main, "I_MPI_HYDRA_BOOTSTRAP_EXEC", KUBEXEC);
            let volume = config_volume(&config, &["kubexec.sh", "hostfile", "discover_hosts.sh"]);
            pod.mount(Main, volume, at("/etc/mpi"));
            pod.on_cluster(|pod| deliver_kubectl(pod, &account));
        } else {
            pod.on_cluster(|pod| {
                pod.mount(Main, config_volume(&config, &["kubexec.sh"]), at("/etc/mpi"));
                if lacks(pod, "command") {
                    pod.edit(Main, |it| {
                        (it["command"], it["args"]) = (json!(["sleep"]), json!(["365d"]))
                    });
                }
            });
            field.require(
                chosen.is_none_or(|name| pod.choose_main(name)),
                "the workers have no such container",
            );
            pod.mount(Main, config_volume(&config, &["kubexec.sh", "serve.sh"]), at("/etc/mpi"));
            serve(pod);
        }
        pod.mount(Main, pipes.clone(), at("/run/mpi-exec"));
    }
    Some(Outcome::all_of("launcher"))
}

/// Has a worker take commands from the launcher, beside its own command if it has one.
fn serve(pod: &mut Pod) {
    let script = ["/bin/sh", "/etc/mpi/serve.sh", pod.name()].map(Value::from);
    let (own, has_own) = (words(pod, "command").to_vec(), !lacks(pod, "command"));
    // What is not a list of text stays in its place, where it is reported.
    if has_own && (own.is_empty() || !own.iter().all(Value::is_string)) {
        return;
    }
    pod.edit(Main, |container| {
        container["command"] = [&script[..], &own].concat().into();
        if !has_own {
            container["args"] = Value::Null;
        }
    });
}

/// Lets the launcher run commands in the workers' pods. Returns the account that it runs as.
fn grant_exec(draft: &mut Draft, roles: &Roles) -> String {
    let name = format!("{}-launcher", draft.id.stem);
    let own = roles.get("launcher").and_then(|role| role.pod.setting("serviceAccountName"));
    if own.is_none() {
        draft.objects.push(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        );
    }
    let account = own.unwrap_or(&name);
    let count = roles.get("worker").map_or(0, |role| role.pod.replicas);
    let workers: Vec<_> = (0..count).map(|it| format!("{}-worker-{it}", draft.id.stem)).collect();
    let mut rules =
        vec![json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]})];
    // An empty list of names would allow every pod.
    rules.extend((count > 0).then(|| {
        json!({
            "apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"],
            "resourceNames": workers,
        })
    }));
    let group = "rbac.authorization.k8s.io";
    let version = format!("{group}/v1");
    draft.objects.push(json!({
        "apiVersion": version, "kind": "Role", "metadata": {"name": name}, "rules": rules,
    }));
    draft.objects.push(json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": {"name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account}],
        "roleRef": {"apiGroup": group, "kind": "Role", "name": name},
    }));
    account.to_owned()
}

fn deliver_kubectl(pod: &mut Pod, account: &str) {
    pod.set("serviceAccountName", account);
    pod.mount(Main, json!({"name": "mpi-job-kubectl", "emptyDir": {}}), at("/opt/kube"));
    pod.add_init_container(json!({
        "name": "kubectl-delivery",
        "image": "kubeflow/kubectl-delivery:latest",
        "imagePullPolicy": "IfNotPresent",
        "env": [
            {"name": "TARGET_DIR", "value": "/opt/kube"},
            {"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        ],
        "volumeMounts": [
            {"name": "mpi-job-kubectl", "mountPath": "/opt/kube"},
            {"name": "mpi-job-config", "mountPath": "/etc/mpi"},
        ],
    }));
}

pub fn wire_v2(draft: &mut Draft, roles: &mut Roles) -> Option<Outcome> {
    let (spec, job) = (draft.spec.clone(), draft.id.stem.clone());
    roles.require("Launcher")?;
    let is_worker_too = spec.get("runLauncherAsWorker").is_true();
    let policies = ["AtStartup", "WaitForWorkersReady"];
    let waits = spec.get("launcherCreationPolicy").one_of(&policies) == Some(policies[1]);
    let awaited = roles.get("worker").filter(|_| waits).map(|role| role.pod.task_name.clone());
    let retries = draft.job.max_restarts.take().unwrap_or(DEFAULT_BACKOFF_LIMIT);
    roles.iter_mut().for_each(|role| lifecycle_v2(role, retries));

    let hosts = Hosts::of(draft, roles, is_worker_too);
    let implementation =
        spec.get("mpiImplementation").one_of(&["OpenMPI", "Intel", "MPICH"]).unwrap_or("OpenMPI");
    let config = format!("{job}-config");
    let separator = if implementation == "OpenMPI" { " slots=" } else { ":" };
    draft.generate(ConfigKind::ConfigMap, &config, hosts.files(separator, false));
    let (ssh_volume, ssh_mount) = ssh_keys(draft);
    let selector = json!({label("job-name"): job, label("operator-name"): "mpi-operator"});
    draft.objects.push(headless_service(&job, selector, is_worker_too));

    for Role { name, pod, .. } in roles.iter_mut() {
        let host = pod.name().to_owned();
        pod.set("hostname", &host);
        pod.set("subdomain", &job);
        pod.publish(&format!("{host}.{job}"), draft.id.namespace(), true);
        pod.label(&label("job-role"), &name);
        pod.add_env(Main, "K_MPI_JOB_ROLE", &name);
        pod.mount(Main, ssh_volume.clone(), ssh_mount.clone());
        if name == "worker" {
            pod.label(&label("replica-index"), Reference::Index { plus: is_worker_too.into() });
            if lacks(pod, "command") && lacks(pod, "args") {
                pod.edit(Main, |container| container["command"] = json!(["/usr/sbin/sshd", "-De"]));
            }
            continue;
        }
        for (variable, value) in launcher_variables(implementation, &hosts.slots.to_string()) {
            pod.add_env(Main, variable, value);
        }
        pod.mount(Main, config_volume(&config, &["hostfile", "discover_hosts.sh"]), at("/etc/mpi"));
        pod.task.after.extend(awaited.clone().map(|workers| (workers, Condition::Ready)));
    }
    Some(Outcome::all_of("launcher"))
}

/// The launcher is a batch Job, and it alone decides: a worker's failure is only counted.
fn lifecycle_v2(role: &mut Role, retries: u32) {
    let task = &mut role.pod.task;
    if role.name == "launcher" {
        (task.retries, task.backoff) = (retries, Some(RESTART_DELAY));
        task.policies = vec![Policy::new(Trigger::ReplicaFailed, Action::FailJob)];
    } else if role.restart == Restart::Never {
        task.policies.clear();
    } else {
        task.policies.iter_mut().for_each(|policy| policy.uncounted = true);
    }
}

fn launcher_variables<'v>(implementation: &str, slots: &'v str) -> Vec<(&'static str, &'v str)> {
    const SSH_OPTIONS: &str = "-o ConnectionAttempts=10";
    match implementation {
        "Intel" => vec![
            ("I_MPI_HYDRA_HOST_FILE", HOSTFILE),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", SSH_OPTIONS),
            ("I_MPI_PERHOST", slots),
        ],
        "MPICH" => vec![("HYDRA_HOST_FILE", HOSTFILE), ("HYDRA_LAUNCH_EXTRA_ARGS", SSH_OPTIONS)],
        _ => vec![
            ("OMPI_MCA_orte_keep_fqdn_hostnames", "true"),
            ("OMPI_MCA_orte_default_hostfile", HOSTFILE),
            ("OMPI_MCA_plm_rsh_args", SSH_OPTIONS),
            ("OMPI_MCA_orte_set_default_slots", slots),
        ],
    }
}

/// The volume with the job's key pair, and its mount.
fn ssh_keys(draft: &mut Draft) -> (Value, Value) {
    let name = format!("{}-ssh", draft.id.stem);
    let halves = [("ssh-privatekey", true), ("ssh-publickey", false)];
    let files =
        halves.map(|(key, private)| (key.into(), file(Reference::SshKey { private }.to_string())));
    draft.generate(ConfigKind::Secret, &name, files.into());
    let path = draft.spec.get("sshAuthMountPath").text().unwrap_or("/root/.ssh");
    let secret = json!({
        "secretName": name,
        "defaultMode": if path == "/root/.ssh" { 0o600 } else { 0o644 },
        "items": [
            {"key": "ssh-privatekey", "path": "id_rsa"},
            {"key": "ssh-publickey", "path": "id_rsa.pub"},
            {"key": "ssh-publickey", "path": "authorized_keys"},
        ],
    });
    (json!({"name": "ssh-auth", "secret": secret}), at(&Reference::escape(path)))
}
