//! Files as editors and programs save them.

use std::{fs, path::Path};

use ganger_jobfile::lines;

use crate::{assert_refused, job, problems, read};

fn utf16(text: &str) -> [Vec<u8>; 2] {
    [u16::to_le_bytes, u16::to_be_bytes].map(|order| text.encode_utf16().flat_map(order).collect())
}

fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for line_end in ["\n", "\r\n", "\r"] {
        let text = text.replace('\n', line_end);
        let marked = format!("\u{feff}{text}");
        forms.extend(utf16(&marked));
        forms.extend([marked.into_bytes(), text.into_bytes()]);
    }
    forms
}

#[test]
fn every_encoding_gives_the_same_job() {
    let text = "# 作业\ntasks:\n  größe:\n    run: |\n      echo 🚂\n      echo b\n";
    for form in saved_forms(text) {
        assert_eq!(job(form), job(text));
    }
}

#[test]
fn every_encoding_gives_the_same_position() {
    for form in saved_forms("# 🚂\ntasks: {é: {run: x, retries: many}}\n") {
        assert_refused(form, "job.yaml:2:30: tasks.é.retries: expected a whole number");
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused_by_name() {
    for text in ["tasks: {a: x}\n", "é: x\n", "第一个文件\n"] {
        for form in utf16(text) {
            assert_refused(&form, "UTF-16");
            assert_refused(&form, "byte-order mark");
        }
    }
}

#[test]
fn json_may_have_tabs_nulls_and_surrogate_pairs() {
    let json = "{\n\t\"ttl\":null,\n\t\"tasks\":\t{\n\t\t\"a\":{\"run\":\"\\ud83d\\ude82\\/\",\"retries\":\t2.0}\n\t}\n}";
    assert_eq!(job(json), job("tasks: {a: {run: 🚂/, retries: 2}}"));
}

#[test]
fn what_is_not_text_is_refused_at_its_line() {
    assert_refused(b"tasks:\n  a: caf\xe9\n", "job.yaml:2:9: this is neither UTF-8 nor UTF-16");
    assert_refused(b"# \xef\xbf\xbd\n\xe9", "job.yaml:2:1: this is neither");
    assert_refused(b"tasks:\n  a: x\0y\n", "job.yaml:2:7: a NUL character");
    assert_refused(b"\xff\xfea\0\x00\xd8", "job.yaml:1:2: this is neither");
    assert_eq!(problems("# nothing\n---\n"), ["job.yaml: there is no job in the file"]);
}

#[test]
fn lines_are_decoded_alike_and_blank_ones_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("items");
    for form in saved_forms("第一个文件\u{3000}\n\n \n\tb c  \n\u{feff}\n") {
        fs::write(&path, form).unwrap();
        assert_eq!(lines(&path).unwrap(), ["第一个文件", "b c"]);
    }
    fs::write(&path, "\n \n").unwrap();
    assert!(lines(&path).unwrap_err().to_string().contains("only blank lines"));
}

#[test]
fn a_file_names_its_job_and_its_errors() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my job.yaml");
    assert!(read(&path).unwrap_err().to_string().contains("my job.yaml: cannot be read: No such"));
    fs::write(&path, "tasks: {a: x}").unwrap();
    assert_eq!(read(&path).unwrap()[0].name.as_str(), "my-job");
}

#[test]
fn the_examples_are_valid() {
    for name in ["wordcount", "sweep"] {
        let path = format!("{}/../../examples/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        assert_eq!(read(Path::new(&path)).unwrap()[0].name.as_str(), name);
    }
}
