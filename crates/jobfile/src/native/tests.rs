//! Every field of the model can be written in a file. The samples are made from the model's own
//! schema, so a new field is covered as soon as it is declared.

use std::fmt::Debug;

use ganger_spec::{JobSpec, Name, QueueSpec, ServiceSpec};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value as Json, json};

use super::{job, queue};
use crate::{
    reader::{Level, NOT_IN_FILES, Reader},
    rejection::{Faults, Quotable},
    schema::model_schemas,
    yaml::{Documents, Node},
};

/// A value of this schema in which every field, at any depth, is set.
fn sample(schema: &Json, model: &Json) -> Json {
    let last_of = |key: &str| {
        let choices = schema[key].as_array()?;
        choices.iter().rfind(|choice| choice["type"] != "null")
    };
    if let Some(target) = schema["$ref"].as_str() {
        return sample(&model[target.rsplit('/').next().unwrap()], model);
    }
    if let Some(value) = schema.get("example").or(last_of("enum")) {
        return value.clone();
    }
    if let Some(choice) = last_of("oneOf").or(last_of("allOf")) {
        return sample(choice, model);
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("boolean") => json!(true),
        Some("integer") => json!(2),
        Some("number") => json!(0.5),
        Some("string") if schema["format"] == "date-time" => json!("2027-03-14T09:00:00Z"),
        // This is text, a name and an address alike.
        Some("string") => json!("10.0.0.1"),
        Some("array") => json!([sample(&schema["items"], model)]),
        Some("object") => {
            let mut fields = Map::new();
            for (name, field) in schema["properties"].as_object().unwrap_or(&Map::new()) {
                if !NOT_IN_FILES.contains(&name.as_str()) {
                    fields.insert(name.clone(), sample(field, model));
                }
            }
            if schema["additionalProperties"].is_object() {
                fields.insert("key".into(), sample(&schema["additionalProperties"], model));
            }
            fields.into()
        }
        _ => panic!("there is no sample of {schema}"),
    }
}

/// Checks that a sample of `name` means the same in a file as in the API, and again once printed.
/// The sample is not validated, since many fields exclude each other.
fn assert_readable<T>(name: &str, read: impl Fn(&mut Reader, &Node) -> T) -> Json
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let model = model_schemas();
    let sample = sample(&model[name], &model);
    let from_api: T = serde_json::from_value(sample.clone()).unwrap();
    for text in [format!("{sample:#}"), serde_saphyr::to_string(&from_api).unwrap()] {
        let mut faults = Faults::default();
        let node = Documents::new(&text).next(&mut faults).unwrap();
        let from_file = read(&mut Reader::new(&mut faults), &node);
        assert_eq!(faults.into_rejection(name, &text, &Quotable::default()).problems, []);
        assert_eq!(from_file, from_api);
    }
    json!(from_api)
}

#[track_caller]
fn assert_all_set(value: &Json, level: Level) {
    for field in level.declared().iter().filter(|field| !NOT_IN_FILES.contains(field)) {
        assert!(value.get(field).is_some(), "the sample leaves `{field}` at its default");
    }
}

#[test]
fn every_field_of_a_job_and_its_tasks_is_read_from_a_file() {
    let job = assert_readable::<JobSpec>("JobSpec", |reader, node| {
        job::fields(reader, node.entries(), &Name::default())
    });
    assert_all_set(&job, Level::Job);
    assert_all_set(&job["tasks"]["key"], Level::Task);
}

#[test]
fn every_field_of_a_queue_is_read_from_a_file() {
    assert_all_set(&assert_readable::<QueueSpec>("QueueSpec", queue::fields), Level::Queue);
}

#[test]
fn the_fields_that_a_service_allows_exist() {
    for (allowed, level) in
        [(ServiceSpec::JOB_FIELDS, Level::Job), (ServiceSpec::TASK_FIELDS, Level::Task)]
    {
        for field in allowed {
            assert!(level.has(field), "{field}");
        }
    }
}
