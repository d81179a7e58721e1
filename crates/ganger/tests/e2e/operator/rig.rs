//! An operator for one namespace, on a cluster that has the kinds.

use std::{env, fs, ops::Deref, path::Path, process::Command, sync::Once};

use serde_json::{Value, json};

use crate::{
    harness::{Running, Sandbox, wait_until},
    kubernetes::{
        rig::{Namespace, apply, kubectl},
        witness::Witness,
    },
    manifests::{manifest, pod, role, volcano},
};

/// This kind gets Ganger's own definition, and the rest upstream's.
const MINIMAL: &str = "xgboostjobs.kubeflow.org";
/// A script that waits for its stop, and costs nothing meanwhile.
pub const IDLE: &str = "sleep 3600 & wait";
const UNUSED: [&str; 2] = ["xgboost", "mpi"];

pub fn installed(g: &Sandbox, options: &str) -> Vec<Value> {
    let list: Value = g.ok(&format!("install --json --image none --operator {options}")).json();
    list["items"].as_array().unwrap().clone()
}

fn define_kinds(g: &Sandbox) {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/crds");
        let folder = env::var("GANGER_TEST_CRDS").unwrap_or(beside.into());
        for file in fs::read_dir(folder).expect("GANGER_TEST_CRDS: upstream's definitions") {
            let file = file.unwrap().path();
            let name = file.file_name().unwrap().to_str().unwrap();
            if name.ends_with(".yaml.gz") && !UNUSED.iter().any(|unused| name.contains(unused)) {
                let script = r#"gzip -dc "$0" | kubectl apply --server-side -f -"#;
                Running::start(Command::new("sh").args(["-c", script]).arg(&file))
                    .finish()
                    .exits(0);
            }
        }
        let own = installed(g, "--crds");
        apply(own.iter().find(|object| object["metadata"]["name"] == MINIMAL).unwrap());
        kubectl("wait --for condition=Established crd --all").exits(0);
    });
}

pub struct Operator {
    g: Sandbox,
    pub namespace: Namespace,
    options: String,
}

impl Operator {
    pub fn new() -> Self {
        let operator = Self::stopped();
        operator.start("");
        operator
    }

    pub fn stopped() -> Self {
        let (namespace, g) = (Namespace::shared(), Sandbox::without_server());
        define_kinds(&g);
        let own = format!("ganger-{}", namespace.name);
        let mut rights = installed(&g, &format!("--namespace {own} --jobs-in {}", namespace.name));
        rights.retain(|object| object["kind"].as_str().unwrap().contains("Role"));
        // The server's Lease is beside its jobs, since it has no namespace of its own.
        for binding in rights.iter_mut().filter(|object| object["kind"] == "RoleBinding") {
            binding["metadata"]["namespace"] = namespace.name.as_str().into();
        }
        g.write(
            "rights.json",
            json!({"apiVersion": "v1", "kind": "List", "items": rights}).to_string(),
        );
        kubectl(&format!("create -f {}", g.path("rights.json").display())).exits(0);

        // One right from each role. The server would log a refusal that came before they held.
        let account = format!("system:serviceaccount:{own}:ganger");
        for right in [
            "list nodes",
            "create pods",
            "patch jobs.batch",
            "list priorityclasses",
            "patch leases",
        ] {
            let question = format!("auth can-i {right} --as {account} -n {}", namespace.name);
            wait_until(right, || kubectl(&question).status.success());
        }

        let mut config: Value = kubectl("config view --minify --flatten -o json").exits(0).json();
        config["users"][0]["user"]["as"] = account.into();
        g.write("kubeconfig", config.to_string());
        let options = namespace.options(g.path("kubeconfig").to_str().unwrap());
        Self { g, namespace, options }
    }

    pub fn start(&self, more: &str) {
        self.g.start_server_with(&format!("{} --operator {more}", self.options));
    }

    pub fn kubeconfig(&self) -> impl AsRef<Path> {
        self.g.path("kubeconfig")
    }

    pub fn witness(&self) -> &Witness {
        &self.namespace.witness
    }

    #[track_caller]
    pub fn apply(&self, name: &str, mut object: Value) {
        object["metadata"]["name"] = name.into();
        self.namespace.apply(object);
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.namespace.kubectl(line).text().to_owned()
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.namespace.kubectl(&format!("get {object} -o json")).json()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&format!("patch {object} --type merge -p '{patch}'"));
    }

    /// Returns the status.
    #[track_caller]
    pub fn wait(&self, object: &str, until: &str) -> Value {
        let namespace = &self.namespace.name;
        let waited =
            kubectl(&format!("-n {namespace} wait {object} --for '{until}' --timeout 55s"));
        let status = self.get(object)["status"].take();
        assert!(
            waited.status.success(),
            "{object}: no {until}: {status}\n{}",
            self.server_output()
        );
        status
    }

    #[track_caller]
    pub fn wait_for_phase(&self, object: &str, phase: &str) -> Value {
        self.wait(object, &format!("jsonpath={{.status.state.phase}}={phase}"))
    }

    #[track_caller]
    pub fn wait_until_none(&self, kinds: &str) {
        wait_until(&format!("no {kinds}"), || {
            self.kubectl(&format!("get {kinds} -o name")).is_empty()
        });
    }

    pub fn pod_names(&self, selector: &str) -> Vec<String> {
        let names = self.kubectl(&format!("get pods -o name -l '{selector}'"));
        names.lines().map(|line| line.trim_start_matches("pod/").to_owned()).collect()
    }

    pub fn uid(&self, object: &str) -> Value {
        self.get(object)["metadata"]["uid"].take()
    }

    /// A Volcano Job of one task, called `t`.
    pub fn volcano(&self, replicas: u32, script: &str) -> Value {
        volcano(json!({"tasks": [role("t", replicas, &self.witness().script(script))]}))
    }

    /// The words are the kind, the start of its map of roles, and its container.
    pub fn training(
        &self,
        [kind, map, container]: [&str; 3],
        roles: &[(&str, u32, &str)],
    ) -> Value {
        let role = |(name, replicas, script): &(&str, u32, &str)| {
            let template = pod(container, "Never", &self.witness().script(script));
            (
                name.to_string(),
                json!({"replicas": replicas, "restartPolicy": "Never", "template": template}),
            )
        };
        let roles: Value = roles.iter().map(role).collect();
        manifest("kubeflow.org/v1", kind, json!({format!("{map}ReplicaSpecs"): roles}))
    }
}

impl Deref for Operator {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.g
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let log = self.server_output();
        self.kill_everything();
        kubectl(&format!("delete --wait=false -f {}", self.path("rights.json").display()));
        if std::thread::panicking() {
            eprintln!("{log}");
        } else {
            assert!(!log.contains("forbidden") && !log.contains("invalid"), "{log}");
        }
    }
}

/// An object of the whole cluster, which goes with the test.
pub struct Global(String);

impl Global {
    pub fn new(object: Value) -> Self {
        apply(&object);
        let text = |field: &Value| field.as_str().unwrap().to_owned();
        Self(format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])))
    }
}

impl Drop for Global {
    fn drop(&mut self) {
        kubectl(&format!("delete --ignore-not-found {}", self.0));
    }
}
