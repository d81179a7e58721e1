//! What Ganger publishes, as other people's tools judge it.

use std::{env, fs, path::Path, process::Command};

use crate::harness::{Sandbox, enter_own_network};

fn checkers() -> String {
    env::var("GANGER_TEST_SCHEMATHESIS").expect("GANGER_TEST_SCHEMATHESIS must name a Python")
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let g = Sandbox::with_server("--cpus 2 --gpus 1 --resource eda.licence=2");
    g.ok("run -- true");
    g.submit_with("--gpu 1 -- sh hold t");
    g.held("t");
    g.write("metrics", g.http("GET /metrics", "").1);
    assert!(g.lines("metrics").len() > 30);
    g.spawn_script("promtool check metrics <metrics").finish().exits(0);
}

const VALIDATE: &str = "
import json, sys, jsonschema_rs, yaml
validator = jsonschema_rs.validator_for(json.load(open('schema.json')))
for file in sys.argv[1:]:
    for document in yaml.safe_load_all(open(file).read()):
        for error in validator.iter_errors(document or {'apiVersion': 0}):
            print(file, error.instance_path, error.message[:200])
";

#[test]
#[ignore = "needs a Python with schemathesis"]
fn the_schema_takes_the_manuals_files_and_refuses_wrong_ones() {
    let g = Sandbox::without_server();
    g.write("schema.json", g.ok("generate schema").stdout);
    // YAML 1.1, which that reader follows, has flags and times where Ganger has text.
    let as_editors_read = "import yaml; r = yaml.SafeLoader.yaml_implicit_resolvers
for first in 'oOyYnN': r[first] = [it for it in r[first] if 'bool' not in it[0]]
for first in '0123456789': r[first] = [it for it in r[first] if 'timestamp' not in it[0]]";
    g.write("validate.py", [as_editors_read, VALIDATE].concat());
    let faults = |files: &str| {
        g.spawn_script(&format!("{} validate.py {files}", checkers()))
            .finish()
            .exits(0)
            .text()
            .to_owned()
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().flatten().map(|entry| entry.path());
    let pages: String =
        pages.chain([root.join("README.md")]).flat_map(fs::read_to_string).collect();
    let mut valid = format!("{}/examples/*.yaml", root.display());
    for (at, block) in pages.split("```yaml\n").skip(1).enumerate() {
        g.write(&format!("{at}.yaml"), block.split("```").next().unwrap());
        if g.run(&format!("check {at}.yaml")).status.success() {
            valid += &format!(" {at}.yaml");
        }
    }
    assert!(valid.split(' ').count() > 8, "{valid}");
    assert_eq!(faults(&valid), "");
    for wrong in [
        "{tasks: {t: {rnu: x}}}",
        "{name: a}",
        "{tasks: {t: {run: x, retries: [1]}}}",
        "{tasks: {t: {run: x, after: {a: sometime}}}}",
        "{kind: service, run: x, retries: 1}",
        "{kind: queue, name: q, tasks: {}}",
    ] {
        g.write("wrong.yaml", wrong);
        assert_ne!(faults("wrong.yaml"), "", "{wrong}");
    }
}

const HOOKS: &str = r#"
import schemathesis
schemathesis.serializer.alias("application/gzip", "application/octet-stream")

@schemathesis.hook
def before_call(ctx, case, kwargs):
    # With these, the answer waits until something happens.
    for name in ["follow", "wait", "stopped", "operation", "newer_than"]:
        (case.query or {}).pop(name, None)
    # The document's example names a job, and these routes want a service or a schedule.
    if "/standing/" in case.path and (case.path_parameters or {}).get("job") == "train":
        case.path_parameters["job"] = "daily" if case.path.endswith("trigger") else "web"
"#;

/// The cluster has no node, so no task runs. The network has only loopback, so no webhook leaves
/// it. Only an admin may give a service a hook, so services are applied by a submitter.
#[test]
#[ignore = "needs root, and a Python with schemathesis"]
fn schemathesis_finds_no_server_error_and_no_mismatch() {
    enter_own_network();
    let g = Sandbox::without_server();
    g.start_server_with(&format!("{} --listen 127.0.0.1:0", g.empty_cluster()));
    g.write("openapi.json", g.http("GET /openapi.json", "").1);
    g.write("hooks.py", HOOKS);
    let endless = "/(wait|watch|attach|exec|stop)$";
    for (role, paths) in [
        ("submitter", "--include-path=/v1/apply".to_owned()),
        ("admin", format!("--exclude-path-regex={endless}|/v1/apply")),
    ] {
        let user = g.user(role, &format!("--role {role}"));
        let parents = "{kind: service, name: web, run: x}\n---\n{name: daily, schedule: '0 0 1 1 *', tasks: {t: x}}";
        user.machine.write("all.yaml", parents);
        user.ok("apply all.yaml");
        user.submit("--name train --replicas 2 -- x");
        let mut fuzzer = Command::new(Path::new(&checkers()).with_file_name("schemathesis"));
        fuzzer.args(["run", "openapi.json", "--url", &user.url, &paths, "--no-color", "--seed=1"]);
        fuzzer.args(["--header", &format!("Authorization: Bearer {}", user.secret)]);
        fuzzer.args(["--max-examples=20", "--request-timeout=20", "--suppress-health-check=all"]);
        fuzzer.args(["--phases=examples,coverage,fuzzing", "--warnings=off"]);
        fuzzer.arg("--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance");
        let ran = fuzzer
            .current_dir(g.path(""))
            .envs([("NO_PROXY", "*"), ("SCHEMATHESIS_HOOKS", "hooks")])
            .output()
            .unwrap();
        assert!(
            ran.status.success(),
            "{}{}",
            String::from_utf8_lossy(&ran.stdout),
            String::from_utf8_lossy(&ran.stderr)
        );
    }
}
