//! No message shows a Secret's value, and ordinary files still have their lines quoted.

use ganger_jobfile::{Document, Purpose, Rejection, Source, examine, parse_for, print};

use crate::rejection;

const HEAD: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}";
const JOB: &str = "tasks: {t: x}";
const JOB_MANIFEST: &str = "\
apiVersion: batch/v1
kind: Job
metadata: {name: j}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: i, command: [x], envFrom: [{secretRef: {name: s}}]}]";

/// Every problem and warning about the file, with the lines that they quote.
fn messages(text: impl AsRef<[u8]>) -> String {
    let source = match Source::decode(text.as_ref(), "f") {
        Ok(source) => source,
        Err(rejection) => return rejection.to_string(),
    };
    let report = examine(&[source], &Purpose::Check.into()).remove(0);
    Rejection { problems: [report.problems, report.warnings, report.refusals].concat() }.to_string()
}

#[track_caller]
fn assert_hidden(text: &str) {
    let shown = messages(text);
    assert!(!["hunter", "2222", "@"].iter().any(|part| shown.contains(part)), "{text}\n{shown}");
}

#[test]
fn a_damaged_secret_shows_no_value_wherever_it_stands() {
    let mistakes = [
        "data: {pw: hunter2!}",
        "data: 2222",
        "data: {pw: YQ==,hunter2}",
        "stringData: {pw: 2222}",
        "stringData: {pw: hunter2, pw: hunter2}",
        "stringData: {pw:hunter2, pw:hunter2}",
        "stringData: {pw: a,hunter2,hunter2}",
        "stringData: {pw: !hunter2 }",
        "stringData: {pw: *hunter2 }",
        "stringData: {pw: @hunter2}",
        r#"stringData: {pw: "hunter2\q"}"#,
        "stringData: {pw: \"hunter2}",
        "stringData: {pw: hunter2\0}",
        "stringdata: {pw: hunter2}",
    ];
    let heads = [
        HEAD.to_owned(),
        HEAD.replace("Secret", "Secrt"),
        HEAD.replace("Secret", "secret"),
        HEAD.replace("kind", "knd"),
        HEAD.replace("apiVersion", "apiversion"),
        "metadata: {name: ConfigMap}".to_owned(),
    ];
    for mistake in mistakes {
        for head in &heads {
            let flow = format!("{{{}, {mistake}}}", head.replace('\n', ", "));
            assert_hidden(&format!("{head}\n{mistake}\n---\n{JOB}"));
            assert_hidden(&format!("{JOB}\n---\n{mistake}\n{head}"));
            assert_hidden(&format!("{JOB}\n--- {flow}"));
            assert_hidden(&format!("{JOB}\n--- {{apiVersion: v1, kind: List, items: [{flow}]}}"));
        }
        assert_hidden(&format!("{JOB}\n{HEAD}\n{mistake}"));
        assert_hidden(&format!("{JOB_MANIFEST}\n{HEAD}\n{mistake}"));
    }
}

#[test]
fn text_of_no_known_kind_is_not_quoted() {
    assert_hidden(&format!("hunter2\n---\n{JOB}"));
    let cut_short = messages(b"data: {pw: hunter2\xff}\nkind: Secret");
    assert!(cut_short.contains("f:1:19:") && !cut_short.contains("hunter"), "{cut_short}");
}

#[test]
fn a_job_that_was_converted_with_a_secret_shows_no_value() {
    let text = format!("{JOB_MANIFEST}\n---\n{HEAD}\nstringData: {{PW: hunter2 $WORD}}");
    let documents = parse_for(Purpose::Convert, text.as_bytes(), "f").unwrap();
    let converted = print(&documents.into_iter().find_map(Document::job).unwrap());
    assert!(converted.contains("hunter2"), "{converted}");
    assert_hidden(&converted);
    for damage in ["!tag hunter2", "a: hunter2"] {
        let damaged = converted.replace("hunter2", damage);
        assert_ne!(messages(&damaged), "");
        assert_hidden(&damaged);
    }
}

#[test]
fn what_is_known_to_be_no_secret_is_quoted_even_beside_one() {
    for (text, line) in [
        (format!("{HEAD}\n---\n{JOB}\ntimout: 1h"), "6 | timout: 1h"),
        (format!("{JOB}\ntimout: 1h\n---\n{HEAD}"), "2 | timout: 1h"),
        (format!("{HEAD}\n---\n{JOB_MANIFEST}\n  parallelism: x"), "13 |   parallelism: x"),
        ("kind: queue\nname: q\nweight: 0".to_owned(), "3 | weight: 0"),
        ("tasks:\n  a: echo a: b".to_owned(), "2 |   a: echo a: b"),
        ("kind: service\nrun: x\n env: y".to_owned(), "3 |  env: y"),
    ] {
        let shown = rejection(&text).to_string();
        assert!(shown.contains(line), "{shown}");
    }
}
