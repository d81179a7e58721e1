//! A record's bytes: the schema that wrote it, a colon and its JSON, as in `2:{"id":7}`. The
//! records of the first schema are bare JSON, which never begins that way.

use std::{borrow::Cow, fmt::Display};

use ganger_store::StoreError;

use super::{
    json::Json,
    kinds::{Kind, Stored},
    migrations::{self, FIRST_VERSION, Migration, VERSION},
};

/// Why a record cannot be read.
#[derive(Debug)]
pub enum Unreadable {
    /// The record has this schema, which is newer than ours.
    Newer(u32),
    Malformed(serde_json::Error),
}

impl Unreadable {
    fn at(self, key: &[u8]) -> StoreError {
        match self {
            Self::Newer(found) => newer(found),
            Self::Malformed(error) => damaged(key, format!("is unreadable: {}", redact(&error))),
        }
    }
}

/// Describes a parser's error without any of the record, which may hold an environment or a secret.
/// Of the messages about a record's content, only that of a missing field quotes nothing.
fn redact(error: &serde_json::Error) -> String {
    let message = error.to_string();
    if error.is_data() && !message.starts_with("missing field") {
        return format!("unexpected value at line {} column {}", error.line(), error.column());
    }
    message
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error)
    }
}

pub fn encode(value: &impl Stored) -> Vec<u8> {
    let mut bytes = format!("{VERSION}:").into_bytes();
    serde_json::to_writer(&mut bytes, value).expect("records have only text for keys");
    bytes
}

/// Reads the record at `key`, which may be of this schema or of any before it.
pub fn decode<T: Stored>(key: &[u8], bytes: &[u8]) -> Result<T, StoreError> {
    let json = upgrade(bytes, T::KIND, migrations::ALL).map_err(|error| error.at(key))?;
    serde_json::from_slice(&json).map_err(|error| Unreadable::Malformed(error).at(key))
}

/// Reads a field that records of the first schema held, and that later became a record of its own.
/// The field gets the rewrites that such a record would. Returns `None` for a newer record.
pub fn field_of_first_schema<T: Stored>(
    key: &[u8],
    bytes: &[u8],
    path: &[&str],
) -> Result<Option<T>, StoreError> {
    let (FIRST_VERSION, text) = split(bytes) else { return Ok(None) };
    let record: Json =
        serde_json::from_slice(text).map_err(|error| Unreadable::Malformed(error).at(key))?;
    let field = record.get(path).ok_or_else(|| damaged(key, "lacks a field"))?;
    decode(key, &serde_json::to_vec(field).expect("JSON has only text for keys")).map(Some)
}

/// The error for a record that is missing or makes no sense. `what` must not quote the record.
pub fn damaged(key: &[u8], what: impl Display) -> StoreError {
    let key = key.escape_ascii();
    StoreError::Damaged(format!("the record at {key} {what}; run `ganger server repair`"))
}

pub fn newer(found: u32) -> StoreError {
    StoreError::NewerSchema { found, supported: VERSION }
}

/// A record's schema and its JSON.
fn split(bytes: &[u8]) -> (u32, &[u8]) {
    let (digits, rest) =
        bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let version = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    version.zip(rest.strip_prefix(b":")).unwrap_or((FIRST_VERSION, bytes))
}

/// A record's JSON as it is after all of `migrations`.
pub fn upgrade<'a>(
    bytes: &'a [u8],
    kind: Kind,
    migrations: &[Migration],
) -> Result<Cow<'a, [u8]>, Unreadable> {
    let (version, text) = split(bytes);
    let done = version.saturating_sub(FIRST_VERSION) as usize;
    let due = migrations.get(done..).ok_or(Unreadable::Newer(version))?;
    let mut rewrites = due
        .iter()
        .flat_map(|migration| migration.rewrites)
        .filter_map(|rewrite| Some((rewrite.records.root_in(kind)?, rewrite)))
        .peekable();
    if rewrites.peek().is_none() {
        return Ok(Cow::Borrowed(text));
    }
    let mut json: Json = serde_json::from_slice(text)?;
    for (root, rewrite) in rewrites {
        let path = format!("{root}{}", rewrite.path);
        json.edit_objects(&path, rewrite.edit);
    }
    Ok(Cow::Owned(serde_json::to_vec(&json)?))
}

#[cfg(test)]
mod tests {
    use ganger_spec::JobId;

    use super::{
        super::{
            migrations::{Records, Rewrite},
            records::StoredPiece,
        },
        *,
    };

    const SPELL_OUT_THE_SHELL: Migration = Migration::rewriting(&[Rewrite {
        records: Records::Submissions,
        path: "spec",
        edit: |spec| {
            spec.entry("shell".into()).or_insert(Json::scalar("sh"));
        },
    }]);

    const RENAME_RUN: Migration = Migration::rewriting(&[Rewrite {
        records: Records::Of(Kind::Submission),
        path: "spec.tasks.*",
        edit: |task| {
            let command = task.shift_remove("run").unwrap();
            task.insert("command".into(), command);
        },
    }]);

    fn upgraded(record: &str, kind: Kind) -> String {
        let json = upgrade(record.as_bytes(), kind, &[SPELL_OUT_THE_SHELL, RENAME_RUN]).unwrap();
        String::from_utf8(json.into_owned()).unwrap()
    }

    #[test]
    fn a_record_gets_the_rewrites_since_its_schema_and_its_tasks_keep_their_order() {
        let old = r#"{"spec":{"tasks":{"z":{"run":1},"a":{"run":2}}}}"#;
        assert_eq!(
            upgraded(old, Kind::Submission),
            r#"{"spec":{"tasks":{"z":{"command":1},"a":{"command":2}},"shell":"sh"}}"#
        );
        assert_eq!(
            upgraded(&format!("2:{old}"), Kind::Submission),
            r#"{"spec":{"tasks":{"z":{"command":1},"a":{"command":2}}}}"#
        );
        assert_eq!(upgraded(&format!("3:{old}"), Kind::Submission), old);
        assert_eq!(upgraded(old, Kind::Event), old);
    }

    #[test]
    fn a_rewrite_of_submissions_reaches_those_of_services_and_templates() {
        for kind in [Kind::ServiceDefinition, Kind::TemplateDefinition] {
            assert_eq!(
                upgraded(r#"{"submission":{"spec":{}}}"#, kind),
                r#"{"submission":{"spec":{"shell":"sh"}}}"#
            );
        }
    }

    #[test]
    fn a_bare_number_is_of_the_first_schema_and_a_newer_record_is_not_read() {
        assert_eq!(decode(b"key", b"99"), Ok(JobId(99)));
        assert_eq!(decode::<JobId>(b"key", b"99:7"), Err(newer(99)));
    }

    #[test]
    fn an_unreadable_record_is_not_quoted() {
        for piece in [
            r#"2:{"variables":"TOKEN=sesame"}"#,
            r#"2:{"sesame":{}}"#,
            r#"2:{"variables":{"PIN":7531}}"#,
            r#"2:{"variables":{"TOKEN":"sesame"#,
        ] {
            let message = decode::<StoredPiece>(b"key", piece.as_bytes()).unwrap_err().to_string();
            assert!(message.contains("the record at key is unreadable"), "{message}");
            assert!(!message.contains("sesame") && !message.contains("7531"), "{message}");
        }
    }
}
