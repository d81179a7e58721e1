//! Manifests as people keep them: in several files, from Helm, and written for one cluster.

use std::fs;

use serde_json::{Value, json};

use super::batch_job;
use crate::harness::{Sandbox, assert_mentions};

const JOB: &str = include_str!("cases/job.yaml");
const SECRET: &str = include_str!("cases/secret.yaml");

fn with_files(g: Sandbox, files: &[(&str, &str)]) -> Sandbox {
    for (name, text) in files {
        fs::create_dir_all(g.path(name).parent().unwrap()).unwrap();
        g.write(name, text);
    }
    g
}

#[test]
fn a_secret_in_a_file_of_its_own_is_found() {
    let g = with_files(Sandbox::new(), &[("k8s/job.yaml", JOB), ("k8s/secret.yaml", SECRET)]);
    for files in ["k8s/secret.yaml k8s/job.yaml", "k8s", "k8s/job.yaml k8s ./k8s/job.yaml"] {
        assert_eq!(g.ok(&format!("run --on-host {files}")).text(), "main | hello\n", "{files}");
    }
    let piped = g.spawn_script(r#""$0" submit --on-host - k8s/job.yaml - < k8s/secret.yaml"#);
    assert_eq!(piped.finish().exits(0).text(), "4\n");

    let both = g.ok("check k8s/secret.yaml k8s/job.yaml").mentions(&["job.yaml: ok (1 job"]);
    assert!(!both.output.contains("Secret"), "{}", both.output);
    g.ok("check k8s/job.yaml").mentions(&["job.yaml:9:", "no Secret", "this machine would refuse"]);
    let alone: Value = g.ok("check --json k8s/job.yaml").json();
    assert_eq!((&alone["valid"], &alone["refusals"][0]["line"]), (&json!(true), &json!(9)));
    g.run("run --on-host k8s/job.yaml").exits(2).mentions(&["give its file too"]);
    g.run("apply k8s/secret.yaml").exits(2).mentions(&["the jobs that are given with it"]);
}

#[test]
fn convert_leaves_a_reference_to_the_cluster_and_this_machine_then_refuses_the_job() {
    let g = with_files(Sandbox::new(), &[("job.yaml", JOB), ("secret.yaml", SECRET)]);
    let job: Value = g.ok("convert --json job.yaml").json();
    let container = &job["tasks"]["main"]["kubernetes"]["pod"]["spec"]["containers"][0];
    assert_eq!(container["envFrom"], json!([{"secretRef": {"name": "settings"}}]));
    g.write("native.yaml", g.ok("convert job.yaml").stdout);
    g.run("run --on-host native.yaml").exits(2).mentions(&["only a cluster", "no Secret"]);
    g.run("convert --local job.yaml").exits(2).mentions(&["no Secret"]);

    g.write("native.yaml", g.ok("convert --local job.yaml secret.yaml").stdout);
    assert_eq!(g.ok("run --on-host native.yaml").text(), "main | hello\n");
}

#[test]
fn the_job_in_helms_output_runs_and_the_rest_is_named() {
    let cron = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: '@daily',
        jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: a}]}}}}}}";
    let hook = "name: j, annotations: {helm.sh/hook: pre-delete}";
    let hook = batch_job("", "", "", "echo dropped").replace("name: j", hook);
    let files = [
        ("out/app/templates/drop.yaml", hook.as_str()),
        ("out/app/templates/all.yaml", include_str!("cases/with-deployment.yaml")),
        ("out/app/templates/cron.yml", cron),
        ("out/app/templates/off.yaml", "---\n# Source: app/templates/off.yaml\n"),
        ("out/app/templates/NOTES.txt", "Thank you: {"),
        (
            "out/app/charts/mq/queue.yaml",
            "{apiVersion: rabbitmq.com/v1beta1, kind: Queue, a: 1, a: 2}",
        ),
        ("out/app/Chart.yaml", "apiVersion: v2\nname: app\n"),
        ("out/app/values.yaml", "replicas: 2\n"),
        ("out/app/config.yaml", "task: classification\n"),
        ("out/app/results.json", "{\"loss\": 1}\n{\"loss\": 2}\n"),
        ("out/.hidden/old.yaml", "tasks: {t: 'false'}"),
    ];
    let g = with_files(Sandbox::new(), &files);
    for path in ["out/app/templates/all.yaml", "out"] {
        g.ok(&format!("check {path}"));
        let run = g.ok(&format!("run --on-host {path}"));
        assert_eq!(run.text(), "main | migrated\n");
        run.mentions(&[
            "all.yaml:7:1: kind: this Deployment is not created",
            "this Service is not",
        ]);
    }
    g.ok("submit --on-host out")
        .mentions(&["values.yaml:1:1: this is no job", "a CronJob is passed over"]);
    g.ok("run --on-host out/app/templates/drop.yaml").mentions(&["dropped"]);
    g.run("check out/app/charts").exits(2).mentions(&["queue.yaml:1:", "is not supported"]);
    g.run("run out/app/values.yaml").exits(2).mentions(&["values.yaml:1:1: replicas"]);
}

#[test]
fn a_problem_names_its_own_file_and_line_and_keeps_every_file_out() {
    let files = [
        ("all/a.yaml", "tasks: {t: 'true'}\n"),
        ("all/b.yaml", include_str!("cases/image-placeholder.yaml")),
        ("all/c.yaml", "tasks:\n  t: {run: x, retrys: 1}\n"),
        ("chart/job.yaml", "metadata:\n  name: {{ .Release.Name }}\n"),
        ("notes/README.md", ""),
    ];
    let g = with_files(Sandbox::new(), &files);
    let image = "all/b.yaml:10:9: spec.template.spec.containers.0.image: \"${IMAGE}\" is not";
    for command in ["check", "submit", "run", "convert"] {
        g.run(&format!("{command} all")).exits(2).mentions(&[image, "all/c.yaml:2:"]);
    }
    let checked = g.run("check all/a.yaml missing.yaml all/c.yaml").exits(2);
    assert_eq!(checked.text(), "all/a.yaml: ok (1 job, 1 task, 1 replica)\n");
    checked.mentions(&["missing.yaml: cannot be read"]);
    g.run("run chart").exits(2).mentions(&["job.yaml:2:", "helm template"]);
    g.run("run notes").exits(2).mentions(&["notes: there is no .yaml"]);
    assert_eq!(g.jobs(), []);
}

#[test]
fn job_files_in_a_folder_wait_for_each_other_whatever_their_names() {
    let files = [
        ("ci/deploy.yaml", "{after: test, tasks: {t: echo deploy >> order}}"),
        ("ci/test.yaml", "{after: zip, tasks: {t: echo test >> order}}"),
        ("ci/zip.yaml", "tasks: {t: echo zip >> order}"),
    ];
    let g = with_files(Sandbox::new(), &files);
    g.ok("run ci");
    assert_eq!(g.lines("order"), ["zip", "test", "deploy"]);
}

#[test]
fn a_gpu_under_any_name_is_one_of_this_machines() {
    let job = include_str!("cases/named-gpu.yaml");
    let g =
        with_files(Sandbox::without_server(), &[("a.yaml", job), ("home/config.yaml", "gpus: 0")]);
    g.ok("check a.yaml").mentions(&["needs 1 gpu, and there is 0", "this machine would refuse"]);
    g.write("home/config.yaml", "gpus: 2");
    g.ok("check a.yaml").mentions(&["a.yaml: ok", "whole GPUs of any model"]);
    assert!(!g.run("server status").status.success());

    g.start_server_with("");
    // A cluster's nodes offer it under its own name.
    let native = g.ok("convert a.yaml");
    assert_mentions(native.text(), &["nvidia.com-a100"]);
    g.write("native.yaml", native.stdout);
    g.write("mig.yaml", job.replace("a100", "mig-1g.5gb"));
    for arguments in ["--shrink a.yaml", "native.yaml", "mig.yaml"] {
        assert_eq!(g.ok(&format!("run --on-host {arguments}")).text(), "main | devices=[0]\n");
    }
    g.write("a.yaml", job.replace("a100: 1", "a100: 3"));
    g.ok("check a.yaml").mentions(&["needs 3 gpu, and there is 2"]);
}

#[test]
fn a_variable_on_the_command_line_wins_wherever_a_manifest_uses_it() {
    let g = Sandbox::new();
    let env = "envFrom: [{secretRef: {name: settings}}], env: [{name: A, value: file},
        {name: B, value: '$(A)/b'}, {name: KEY, valueFrom: {secretKeyRef: {name: none, key: k}}}]";
    g.write("job.yaml", batch_job("", "", env, r#"echo "$A" '$(A)' "$B" $KEY $GREETING"#) + SECRET);
    let run = g.ok("run --on-host --env 'A=$(B)' --env KEY=k --env GREETING=hi job.yaml");
    assert_eq!(run.text(), "main | $(B) $(B) $(B)/b k hi\n");
}
