use std::sync::Arc;

use ganger_engine::{AllocationId, AttemptId, Incarnation, Needs, Plan, Start, Submission};
use ganger_spec::{Bytes, JobId, JobSpec, Milli, TaskIx};

use super::*;
use crate::{Cluster, Options};

fn admitted(task: Value) -> Result<(JobSpec, Needs), String> {
    let config = kube::Config::new("https://cluster.invalid".parse().unwrap());
    let cluster = Cluster::with(config, Options::default()).unwrap();
    let mut job = serde_json::from_value(json!({"name": "My_Job", "tasks": {"t": task}})).unwrap();
    let needs = cluster.admit_job(&mut job).map_err(|problems| problems[0].to_string())?;
    let mut again = job.clone();
    assert_eq!((cluster.admit_job(&mut again), &again), (Ok(needs.clone()), &job));
    Ok((job, needs))
}

fn pod_of(task: Value) -> Value {
    built(3, Submission::bare(admitted(task).unwrap().0)).pod
}

fn built(job: u64, submission: Submission) -> Blueprint {
    try_build(job, submission).unwrap()
}

fn try_build(job: u64, submission: Submission) -> Result<Blueprint, TooLarge> {
    let start = Start {
        slot: 0,
        attempt: AttemptId(job + 4),
        allocation: AllocationId(7),
        node: Name::resembling("n1"),
        incarnation: Incarnation::default(),
        job: JobId(job),
        plan: Arc::new(Plan::new(submission)),
        task: TaskIx(0),
        index: 1,
        replicas: 2,
        number: 1,
        restarts: 0,
        devices: Vec::new(),
        cpu: Milli(500),
        memory: Bytes(0),
        is_limited_to_memory: false,
        node_cpu: Milli(8000),
        has_started: false,
        spent: Default::default(),
        verdict: None,
        timeout: Some(ganger_spec::Span::millis(90_500)),
        placing: None,
    };
    let resource_name = &|name: &Name| format!("example.com/{name}");
    let layout = &Layout::of(start.plan.spec());
    Builder { installation: "abcdef12", domain: "d", layout, resource_name }.build(&start, true)
}

fn from_manifest(mut spec: Value) -> Value {
    spec["containers"] = spec.get("containers").cloned().unwrap_or(json!([{"name": "c"}]));
    json!({"image": "i", "kubernetes": {"pod": {"metadata": {"name": "p-$(@index)"}, "spec": spec}}})
}

#[test]
fn a_native_tasks_text_and_resources_come_through_as_they_are() {
    let resources = json!({"gpu": 2, "disk": 1});
    let pod = pod_of(
        json!({"image": "i", "run": ["a", "$(A) $$ $(B) $(@ip)"], "env": {"A": "$x"}, "resources": resources}),
    );
    let container = &pod["spec"]["containers"][0];
    assert_eq!(pod["metadata"]["name"], "my-job-t-1-abcd-7");
    assert_eq!(container["command"], json!(["a", "$$x $$$$ $$(B) $(GANGER_IP)"]));
    assert_eq!(container["resources"]["requests"]["cpu"], "0.5");
    assert_eq!(
        container["resources"]["limits"],
        json!({"nvidia.com/gpu": "2", "example.com/disk": "1"})
    );
    assert_eq!(
        pod["spec"]["tolerations"],
        json!([{"key": "nvidia.com/gpu", "operator": "Exists"}])
    );
}

#[test]
fn the_pin_narrows_each_of_a_pods_own_terms_and_the_core_learns_of_them() {
    let term =
        |zone| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
    let affinity =
        json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term("a"), term("b")]}}});
    let tolerations = json!([{"key": "k", "value": "v"}]);
    let task = from_manifest(
        json!({"affinity": affinity, "tolerations": tolerations, "schedulerName": "volcano"}),
    );
    let placement = admitted(task.clone()).unwrap().0.tasks[0].placement.clone();
    let allows = |zone: &str, taint: &str| {
        placement.allows(
            &Name::resembling("n"),
            &[("zone".into(), zone.into())].into(),
            &[taint.into()],
        )
    };
    assert_eq!([allows("b", "k=v"), allows("c", "k=v"), allows("b", "k=w")], [true, false, false]);

    let mut pod = pod_of(task);
    assert_eq!(pod["spec"]["affinity"], affinity);
    placement::pin(&mut pod["spec"], &Name::resembling("n1"));
    let mut pinned = affinity;
    for term in list(&mut pinned["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]) {
        term["matchFields"] = json!([{"key": "metadata.name", "operator": "In", "values": ["n1"]}]);
    }
    assert_eq!((&pod["spec"]["affinity"], &pod["spec"]["tolerations"]), (&pinned, &tolerations));
    assert_eq!(
        (&pod["metadata"]["name"], &pod["spec"]["schedulerName"]),
        (&json!("p-1"), &Value::Null)
    );
}

#[test]
fn only_a_pod_whose_rules_the_core_knows_may_be_pinned() {
    let is_modelled = |task| placement::is_fully_modelled(&pod_of(task)["spec"]);
    let container = |container| json!({"containers": [container]});
    let rule = json!([{"topologyKey": "zone", "labelSelector": {"matchLabels": {"a": "b"}}}]);
    for spec in [
        json!({"affinity": {"podAffinity": {REQUIRED: rule}}}),
        json!({"affinity": {"podAntiAffinity": {REQUIRED: rule}}}),
        json!({"affinity": {"nodeAffinity": {placement::PREFERRED: [{}]}}}),
        json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}]}}}}),
        json!({"topologySpreadConstraints": rule}),
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {}}]}),
        json!({"resourceClaims": [{}]}),
        json!({"runtimeClassName": "sandbox"}),
        json!({"schedulingGates": [{"name": "theirs"}]}),
        json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 80}]}]}),
        container(json!({"ports": [{"hostPort": 80}]})),
        container(json!({"resources": {"limits": {"hugepages-2Mi": "2Mi"}}})),
    ] {
        assert!(!is_modelled(from_manifest(spec.clone())), "{spec}");
    }
    let plain = json!({"nodeSelector": {"a": "b"}, "volumes": [{"name": "v", "emptyDir": {}}]});
    assert!(is_modelled(from_manifest(plain)));
    let placement = json!({"one_per_node": true, "spread_by": "zone", "avoid": ["n2"]});
    assert!(is_modelled(json!({"image": "i", "gang": {}, "placement": placement})));
}

#[test]
fn a_closed_node_stays_in_the_count_of_a_hard_spread() {
    let spread = json!([{"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]);
    let with_closed_node = |mut spec: Value| {
        placement::keep_off_closed(&mut spec, &[Name::resembling("n2")]);
        spec
    };
    let elsewhere =
        json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n2"]}]});

    let anywhere = with_closed_node(json!({"topologySpreadConstraints": spread}));
    assert_eq!(anywhere["topologySpreadConstraints"][0]["nodeAffinityPolicy"], "Ignore");
    assert_eq!(anywhere["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0], elsewhere);

    let selective =
        with_closed_node(json!({"topologySpreadConstraints": spread, "nodeSelector": {"a": "b"}}));
    assert_eq!(selective["topologySpreadConstraints"], spread);
    let preferred = json!({placement::PREFERRED: [{"weight": 100, "preference": elsewhere}]});
    assert_eq!(selective["affinity"]["nodeAffinity"], preferred);
}

#[test]
fn a_native_tasks_placement_is_spelled_out_in_its_pod() {
    let test = |label, is, values| json!({"label": label, "is": is, "values": values});
    let any_of = json!([
        [test("zone", "in", json!(["a"])), test("metadata.name", "in", json!(["n1", "n2", "n3"]))],
        [test("rank", "above", json!(["5"]))],
    ]);
    let given = json!({"selector": {"disk": "ssd"}, "any_of": any_of, "avoid": ["n2"]});
    let pod = pod_of(json!({"image": "i", "placement": given}));
    let given: ganger_spec::Placement = serde_json::from_value(given).unwrap();
    let mut spelled = ganger_spec::Placement::default();
    placement::read(&pod["spec"], &mut spelled);

    let mut outcomes = [0, 0];
    for case in 0..32 {
        let node = format!("n{}", 1 + case % 4);
        let pick = |bit: u32, values: [&'static str; 2]| values[case >> bit & 1];
        let labels = [
            ("metadata.name", node.as_str()),
            ("zone", pick(2, ["a", "b"])),
            ("rank", pick(3, ["5", "6"])),
            ("disk", pick(4, ["ssd", "hdd"])),
        ];
        let labels = labels.map(|(label, value)| (label.to_owned(), value.to_owned())).into();
        let is_allowed = given.allows(&Name::resembling(&node), &labels, &[]);
        assert_eq!(
            spelled.allows(&Name::resembling(&node), &labels, &[]),
            is_allowed,
            "{labels:?}"
        );
        outcomes[usize::from(is_allowed)] += 1;
    }
    assert_eq!(outcomes, [24, 8]);
}

#[test]
fn whatever_reaches_beyond_an_ordinary_pod_is_noticed() {
    let needs = |spec| admitted(from_manifest(spec)).unwrap().1;
    let context = |context| json!({"containers": [{"securityContext": context}]});
    for spec in [
        json!({"hostPID": true}),
        json!({"priorityClassName": "system-node-critical"}),
        json!({"volumes": [{"name": "v", "nfs": {}}]}),
        json!({"initContainers": [{"ports": [{"hostPort": 80}]}]}),
        context(json!({"privileged": true})),
        context(json!({"capabilities": {"add": ["SYS_ADMIN"]}})),
        context(json!({"seccompProfile": {"type": "$(@host)"}})),
    ] {
        assert_eq!(needs(spec.clone()).privileges.len(), 1, "{spec}");
    }
    let plain = Needs { namespace: Some("default".into()), ..Needs::default() };
    assert_eq!(needs(context(json!({"privileged": false, "runAsUser": 5}))), plain);
    assert!(needs(json!({"volumes": [{"name": "v", "hostPath": {}}]})).host_paths);
    assert!(needs(json!({"serviceAccount": "admin"})).service_accounts.contains("admin"));
}

#[test]
fn a_pod_of_any_shape_is_refused_or_built() {
    let paths =
        ["/spec", "/metadata", "/spec/containers", "/spec/containers/0", "/spec/containers/0/env"];
    let whole = from_manifest(
        json!({"containers": [{"env": []}], "affinity": {"nodeAffinity": {}}, "tolerations": []}),
    );
    let mut outcomes = [0, 0];
    for path in paths.into_iter().chain([
        "/spec/affinity",
        "/spec/affinity/nodeAffinity",
        "/spec/tolerations",
    ]) {
        for odd in [json!(null), json!(1), json!("x"), json!([1]), json!({})] {
            let mut task = whole.clone();
            *task["kubernetes"]["pod"].pointer_mut(path).unwrap() = odd;
            let is_built =
                admitted(task.clone()).is_ok() && pod_of(task)["spec"]["restartPolicy"] == "Never";
            outcomes[usize::from(is_built)] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 0));
}

fn instance(job: u64, ports: Value) -> Blueprint {
    let live =
        json!({"probe": {"tcp": "api"}, "every": "1500ms", "timeout": "10ms", "failures": 4});
    let task = json!({"image": "i", "run": ["a", "$(@index)"], "ports": ports, "live": live});
    let mut submission = Submission::bare(admitted(task).unwrap().0);
    submission.spec.kubernetes.as_mut().unwrap().name = Some("fixed".into());
    submission.origin =
        Some(Origin::Instance { service: JobId(1), index: 5, replicas: 6, revision: 2 });
    built(job, submission)
}

#[test]
fn instances_of_one_index_share_a_service_and_no_name() {
    let [old, new] = [3, 4].map(|job| instance(job, json!({"api": "any", "stats": "9000"})));
    assert_eq!(old.pod["metadata"]["name"], "my-job-t-5-abcd-7");
    assert!(old.anchor != new.anchor && old.pod["metadata"]["name"] != new.pod["metadata"]["name"]);
    assert!(
        old.shared_service == new.shared_service && old.job_objects.is_empty() && old.has_objects()
    );
    assert_eq!(old.replica.service_port, Some(20_000));

    let service = old.shared_service.unwrap();
    assert_eq!(service["metadata"]["name"], "my-job");
    let port = |name, port, target| json!({"name": name, "port": port, "targetPort": target});
    let ports = [
        port("api", 20_000, "port-0"),
        port("stats", 9000, "port-1"),
        port("tcp-80", 80, "port-0"),
    ];
    assert_eq!(service["spec"]["ports"], json!(ports));
    for label in [metadata::INSTALLATION, metadata::SERVICE] {
        let selected = service["spec"]["selector"][label].as_str().unwrap();
        assert_eq!(new.pod["metadata"]["labels"][label], selected);
    }
    let web = instance(5, json!({"api": "any", "web": "80"})).shared_service.unwrap();
    assert_eq!(web["spec"]["ports"], json!([ports[0], port("web", 80, "port-1")]));
}

#[test]
fn an_instances_pod_is_probed_and_drains_before_its_grace() {
    let spec = &instance(3, json!({"api": "8080"})).pod["spec"];
    let container = &spec["containers"][0];
    assert_eq!(container["command"], json!(["a", "5"]));
    assert_eq!(container["ports"], json!([{"name": "port-0", "containerPort": 8080}]));
    assert_eq!(container["lifecycle"]["preStop"]["sleep"]["seconds"], 2);
    assert_eq!(spec["terminationGracePeriodSeconds"], 12);
    let probe = json!({
        "tcpSocket": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 1, "failureThreshold": 4,
    });
    assert_eq!(container["livenessProbe"], probe);
}

#[test]
fn runs_that_are_named_by_their_job_have_anchors_of_their_own() {
    let mut job = admitted(from_manifest(json!({}))).unwrap().0;
    job.kubernetes.as_mut().unwrap().name = Some("nightly-$(@job)".into());
    let anchors = [3, 4].map(|id| built(id, Submission::bare(job.clone())).anchor);
    assert_eq!(anchors, ["ganger-nightly-3", "ganger-nightly-4"]);
}

#[test]
fn tasks_that_would_share_a_host_name_are_refused() {
    let config = kube::Config::new("https://cluster.invalid".parse().unwrap());
    let cluster = Cluster::with(config, Options::default()).unwrap();
    let admit = |second: Value| {
        let job = json!({"name": "j", "tasks": {"ps-a": {"image": "i"}, "ps_a": second}});
        cluster
            .admit_job(&mut serde_json::from_value(job).unwrap())
            .map_err(|problems| problems[0].to_string())
    };
    let fault = admit(json!({"image": "i", "sidecar": true})).unwrap_err();
    assert!(fault.contains("host name ps-a-0 with the task ps-a"), "{fault}");
    assert!(admit(json!({"image": "i", "sidecar": true, "hostnames": ["other"]})).is_ok());
    assert!(admit(json!({"image": "i"})).is_ok(), "plain tasks have no host names");
}

#[test]
fn a_tensorflow_rank_is_told_of_its_cluster() {
    let mut job =
        admitted(json!({"image": "i", "framework": "tensorflow", "replicas": 2})).unwrap().0;
    job.expand_frameworks();
    let pod = built(3, Submission::bare(job)).pod;
    let env = items(&pod["spec"]["containers"][0]["env"]);
    let config = &env.iter().find(|entry| entry["name"] == "TF_CONFIG").unwrap()["value"];
    let expected = json!({
        "cluster": {"worker": ["t-0:20000", "t-1:20000"]}, "task": {"type": "worker", "index": 1},
    });
    assert_eq!(serde_json::from_str::<Value>(config.as_str().unwrap()).unwrap(), expected);
}

#[test]
fn a_pod_does_not_expand_without_bound() {
    let env = json!({"A": "x".repeat(100_000)});
    let many_words = json!({"image": "i", "env": env, "run": vec!["$(A)"; 1000]});
    let many_hosts = json!({
        "image": "i", "hostnames": ["h".repeat(250)],
        "kubernetes": {"pod": {"spec": {"containers": [{"args": ["$(@host)".repeat(100_000)]}]}}},
    });
    for task in [many_words, many_hosts] {
        let error = try_build(3, Submission::bare(admitted(task).unwrap().0)).unwrap_err();
        assert!(matches!(error, TooLarge::Total { .. }), "{error}");
    }
}

#[test]
fn a_toleration_is_only_for_its_effect_and_the_pod_gains_no_wider_one() {
    for toleration in [
        json!({"key": "k", "value": "v", "effect": "NoExecute"}),
        json!({"key": "", "operator": "Exists", "effect": "NoExecute"}),
    ] {
        let task = from_manifest(json!({"tolerations": [toleration]}));
        let placement = admitted(task.clone()).unwrap().0.tasks[0].placement.clone();
        let allows =
            |taint: &str| placement.allows(&Name::resembling("n"), &[].into(), &[taint.into()]);
        assert_eq!([allows("k=v:NoExecute"), allows("k=v:NoSchedule")], [true, false]);
        assert_eq!(pod_of(task)["spec"]["tolerations"], json!([toleration]));
    }
}

#[test]
fn a_templates_deadline_follows_the_tasks_timeout() {
    let deadline = |spec| pod_of(from_manifest(spec))["spec"]["activeDeadlineSeconds"].take();
    assert_eq!(deadline(json!({"activeDeadlineSeconds": 5})), 91);
    assert_eq!(deadline(json!({})), Value::Null);
}
