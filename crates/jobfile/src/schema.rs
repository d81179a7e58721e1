//! A JSON Schema for job files: that of the model, widened by the short forms that a file may use.

use ganger_spec::{JobSpec, QueueSpec, ServiceSpec};
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use crate::{native::KINDS, reader::NOT_IN_FILES};

#[derive(OpenApi)]
#[openapi(components(schemas(JobSpec, QueueSpec, ServiceSpec)))]
struct Model;

/// The schemas of the model's types by name, as the API has them.
pub(crate) fn model_schemas() -> Value {
    json!(Model::openapi())["components"]["schemas"].take()
}

fn named(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn one_or_many(one: Value) -> Value {
    json!({"anyOf": [one, {"type": "array", "items": one}]})
}

/// Widens a schema by another form, and keeps its description where editors look for it.
fn allow(schema: &mut Value, more: Value) {
    let description = schema.get("description").cloned();
    *schema = json!({"anyOf": [schema.take(), more]});
    if let Some(description) = description {
        schema["description"] = description;
    }
}

/// Widens the types for a file, in which a number or a flag is text as typed, and a field that is
/// null is left out.
fn loosen(schema: &mut Value) {
    match schema {
        Value::Array(items) => {
            for item in items {
                loosen(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                loosen(field);
            }
            if let Some(Value::String(target)) = fields.get_mut("$ref") {
                *target = target.replace("/components/schemas/", "/definitions/");
            }
            if let Some(forms) = fields.remove("oneOf") {
                fields.insert("anyOf".into(), forms);
            }
            let Some(kind @ (Value::String(_) | Value::Array(_))) = fields.get("type") else {
                return;
            };
            let kind = kind.as_array().map_or(kind, |kinds| &kinds[0]).clone();
            fields.remove("format");
            let kinds = match kind.as_str() {
                Some("string") => json!(["string", "number", "boolean", "null"]),
                Some("integer") => {
                    fields.insert("pattern".into(), "^-?[0-9]+$".into());
                    json!(["integer", "string", "null"])
                }
                Some("null") => kind,
                _ => json!([kind, "null"]),
            };
            fields["type"] = kinds;
        }
        _ => {}
    }
}

fn allow_short_forms(model: &mut Value) {
    let text = named("Text");
    let command = named("Command");
    let awaited = |condition| {
        let map = json!({"type": "object", "additionalProperties": named(condition)});
        one_or_many(json!({"anyOf": [text, map]}))
    };
    let (jobs, tasks) = (awaited("JobCondition"), awaited("Condition"));
    let pairs = json!({"type": "array", "items": text});
    let sheet = json!({
        "type": "object", "properties": {"file": text}, "required": ["file"],
        "additionalProperties": false,
    });
    for (owner, field, form) in [
        ("JobSpec", "after", &jobs),
        ("JobSpec", "after_any", &jobs),
        ("JobSpec", "env", &pairs),
        ("JobSpec", "labels", &pairs),
        ("TaskSpec", "after", &tasks),
        ("TaskSpec", "after_any", &tasks),
        ("TaskSpec", "each", &sheet),
        ("TaskSpec", "env", &pairs),
        ("TaskSpec", "retry_on", &text),
        ("TaskSpec", "outputs", &text),
        ("TaskSpec", "ports", &one_or_many(text.clone())),
        ("Process", "env", &pairs),
        ("QueueSpec", "allow", &one_or_many(text.clone())),
        ("Placement", "selector", &pairs),
        ("Policy", "exit", &text),
        ("SuccessRule", "tasks", &text),
    ] {
        allow(&mut model[owner]["properties"][field], form.clone());
    }
    model["Liveness"]["required"] = json!([]);
    for (probe, form) in [("tcp", &text), ("http", &text), ("run", &command)] {
        model["Liveness"]["properties"][probe] = form.clone();
    }
    if let Value::Object(fields) = &mut model["TaskSpec"]["properties"] {
        fields.retain(|name, _| !NOT_IN_FILES.contains(&name.as_str()));
    }
}

fn document(fields: &Value, required: &[&str]) -> Value {
    let mut fields = fields.clone();
    fields["kind"] = json!({"description": "The default is `job`.", "enum": KINDS});
    json!({
        "type": "object", "properties": fields, "required": required,
        "patternProperties": {"^x-": {}}, "additionalProperties": false,
    })
}

fn service_fields(model: &Value) -> Value {
    let mut all = Map::new();
    for (owner, allowed) in [
        ("TaskSpec", ServiceSpec::TASK_FIELDS),
        ("JobSpec", ServiceSpec::JOB_FIELDS),
        ("ServiceSpec", &["deploy", "balancer"]),
    ] {
        for name in allowed {
            all.insert(name.to_string(), model[owner]["properties"][name].clone());
        }
    }
    all.into()
}

/// The JSON Schema of one document in a file. It checks shapes and names; `ganger check` knows the
/// other rules.
pub fn schema() -> Value {
    let mut model = model_schemas();
    model["Text"] = json!({"type": "string"});
    loosen(&mut model);
    allow_short_forms(&mut model);
    let job = model["JobSpec"]["properties"].clone();
    let mut template = job.clone();
    template["max_runs"] =
        json!({"type": "integer", "description": "How many runs may be live at once."});
    let kinds = [
        ("service", document(&service_fields(&model), &[])),
        ("template", document(&template, &["tasks"])),
        ("queue", document(&model["QueueSpec"]["properties"], &["name"])),
    ];
    for whole in ["Gang", "Team", "Schedule", "Mount", "File"] {
        allow(&mut model[whole], named("Text"));
    }
    for whole in ["TaskSpec", "Process"] {
        allow(&mut model[whole], named("Command"));
    }
    let mut schema = document(&job, &["tasks"]);
    for (kind, then) in kinds {
        let is_kind = json!({"properties": {"kind": {"const": kind}}, "required": ["kind"]});
        schema = json!({"if": is_kind, "then": then, "else": schema});
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#", "title": "Ganger job file",
        // A manifest has a schema of its own.
        "if": {"required": ["apiVersion"]}, "else": schema, "definitions": model,
    })
}
