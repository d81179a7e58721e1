//! What a server shares with keepers of earlier releases must keep its encoding. Postcard has no
//! field names, so a new field or a moved variant would change it unnoticed.
//!
//! Each line of `frozen.txt` has a sample in JSON and its released encoding in hex. Lines may be
//! added. The JSON follows the Rust names, and the hex never changes.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    cleanup::CleanupRecord,
    protocol::{
        Order, Status, VERSION,
        journal::{Entry, Header},
    },
};

fn encode<T: Serialize + DeserializeOwned>(json: &str) -> String {
    let value: T = serde_json::from_str(json).unwrap_or_else(|error| panic!("{json}: {error}"));
    postcard::to_stdvec(&value).unwrap().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn messages_and_journals_keep_their_released_encoding() {
    assert_eq!(VERSION, 5, "a running keeper would be refused");
    let lines: Vec<_> = include_str!("frozen.txt").lines().collect();
    assert!(lines.len() >= 20);
    let mut changed = String::new();
    for line in lines {
        let (sample, released) = line.rsplit_once(" = ").unwrap();
        let now = match sample.split_once(' ').unwrap() {
            ("order", json) => encode::<Order>(json),
            ("statuses", json) => encode::<Vec<Status>>(json),
            ("header", json) => encode::<Header>(json),
            ("entry", json) => encode::<Entry>(json),
            (kind, _) => panic!("{kind} is no kind of sample"),
        };
        if now != released {
            changed += &format!("{sample} = {now}\n");
        }
    }
    assert!(changed.is_empty(), "these are now encoded otherwise:\n{changed}");
}

/// A record that cannot be read counts as none, and its containers would be left running.
#[test]
fn a_released_cleanup_record_is_still_read() {
    let released = r#"{"job":1,"token":2,"has_containers":true,
        "runtime":{"path":"/usr/bin/podman","env":{"HOME":"/home/ann"}}}"#;
    let record: CleanupRecord = serde_json::from_str(released).unwrap();
    assert!(record.has_containers && record.runtime.is_some());
}
