//! A record's bytes: the schema that wrote it, a colon and its JSON, as in `2:{"id":7}`. The
//! records of the first schema are bare JSON, which never begins so.

use std::borrow::Cow;

use super::{
    FIRST_VERSION, VERSION,
    json::Json,
    kinds::{Kind, Stored},
    migrations::{self, Migration},
};

#[derive(Debug)]
pub enum Unreadable {
    /// It has this schema.
    Newer(u32),
    Malformed(serde_json::Error),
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

/// Reads a record of this schema, or of any before it.
pub fn decode<T: Stored>(bytes: &[u8]) -> Result<T, Unreadable> {
    Ok(serde_json::from_slice(&upgrade(bytes, T::KIND, migrations::ALL)?)?)
}

/// A record's schema and its JSON.
pub fn split(bytes: &[u8]) -> (u32, &[u8]) {
    let (digits, rest) = bytes.split_at(bytes.iter().take_while(|b| b.is_ascii_digit()).count());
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
    use super::{
        super::migrations::{Records, Rewrite},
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
        assert_eq!(decode::<ganger_spec::JobId>(b"99").unwrap().0, 99);
        assert!(matches!(decode::<ganger_spec::JobId>(b"99:7"), Err(Unreadable::Newer(99))));
    }
}
