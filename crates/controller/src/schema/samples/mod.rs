//! Holds the stored types to `samples.txt`, which has a record with each field and variant.
//!
//! A line is a [`Kind`], a space, and a record as it is stored. Lines are added, and one that a
//! release could have written never changes: if it can no longer be read, a migration is missing.

mod tracer;

use ganger_spec::{Command, Each, Item, Resources};
use serde_json::Value;

use self::tracer::Coverage;
use super::{
    Stored, codec,
    kinds::{Kind, visit_every_type},
    migrations,
};

const SAMPLES: &str = include_str!("samples.txt");

/// Is called once for each stored type.
pub trait TypeVisitor {
    fn visit<T: Stored>(&mut self);
}

#[derive(Default)]
struct Check {
    coverage: Coverage,
    lines_read: usize,
    problems: Vec<String>,
}

impl TypeVisitor for Check {
    fn visit<T: Stored>(&mut self) {
        let samples = samples_of(T::KIND);
        if samples.is_empty() {
            self.problems.push(format!("{:?} has no sample", T::KIND));
        }
        for (line, sample) in samples {
            self.lines_read += 1;
            if let Err(problem) = read_and_write::<T>(sample, &self.coverage) {
                self.problems.push(format!("line {line} needs a migration: {problem}"));
            }
        }
    }
}

/// The samples of one kind, each with the number of its line.
fn samples_of(kind: Kind) -> Vec<(usize, &'static str)> {
    let prefix = format!("{kind:?} ");
    let numbered = (1..).zip(SAMPLES.lines());
    numbered.filter_map(|(number, line)| Some((number, line.strip_prefix(&prefix)?))).collect()
}

fn read_and_write<T: Stored>(sample: &str, coverage: &Coverage) -> Result<(), String> {
    let upgraded = codec::upgrade(sample.as_bytes(), T::KIND, migrations::ALL);
    let upgraded = upgraded.map_err(|error| format!("{error:?}"))?;
    let stored: Value = serde_json::from_slice(&upgraded).map_err(|error| error.to_string())?;
    let read: T = coverage.read(stored.clone()).map_err(|error| error.to_string())?;
    find_change(&stored, &serde_json::to_value(read).unwrap(), "")
}

/// Fails if a value has changed in being read and written again. It may have gained fields, and may
/// leave out those that hold their default.
fn find_change(stored: &Value, written: &Value, path: &str) -> Result<(), String> {
    match (stored, written) {
        (Value::Object(stored), Value::Object(written)) => {
            for (name, value) in stored {
                if let Some(again) = written.get(name) {
                    find_change(value, again, &format!("{path}.{name}"))?;
                }
            }
            Ok(())
        }
        (Value::Array(stored), Value::Array(written)) if stored.len() == written.len() => {
            stored.iter().zip(written).try_for_each(|(item, again)| find_change(item, again, path))
        }
        _ if stored == written => Ok(()),
        _ => Err(format!("{path} was {stored}, and has become {written}")),
    }
}

#[test]
fn every_sample_is_read_whole_and_every_stored_field_and_variant_has_one() {
    let mut check = Check::default();
    visit_every_type(&mut check);
    let Check { coverage, lines_read, mut problems } = check;
    problems.extend(coverage.without_a_sample().iter().map(|name| format!("{name} has no sample")));
    assert!(problems.is_empty(), "in src/schema/samples/samples.txt:\n{}", problems.join("\n"));
    assert_eq!(lines_read, SAMPLES.lines().count(), "a line is of no kind that is stored");
}

/// Flattened and untagged types name no fields or variants to a deserializer. If this ceases to
/// compile, one of them has changed: add a sample, and then mend the pattern.
#[allow(dead_code)]
fn types_that_cannot_be_traced(resources: Resources, command: Command, each: Each, item: Item) {
    let Resources { cpu: _, memory: _, gpu: _, named: _ } = resources;
    let (Command::Shell(_) | Command::Argv(_)) = command;
    let (Each::Items(_) | Each::From { from: _, found: _ }) = each;
    let (Item::Text(_) | Item::Variables(_)) = item;
}

#[test]
fn a_field_or_variant_that_is_renamed_removed_or_added_is_noticed() {
    #[derive(serde::Deserialize)]
    #[allow(dead_code)]
    enum Changed {
        Kept {
            #[serde(default)]
            added_field: u32,
        },
        Added,
    }
    let coverage = Coverage::default();
    let read = |text| coverage.read::<Changed>(serde_json::from_str(text).unwrap()).is_ok();
    assert!(read(r#"{"Kept":{}}"#));
    assert!(!read(r#"{"Kept":{"removed_field":1}}"#) && !read(r#""Removed""#));
    let [variant, field] = coverage.without_a_sample().try_into().unwrap();
    assert!(variant.ends_with("Changed.Added") && field.ends_with("Changed.Kept.added_field"));
}
