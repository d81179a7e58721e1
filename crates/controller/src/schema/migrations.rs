//! Every change that the shape of records has had, oldest first. A migration that is released never
//! changes.

use ganger_spec::{KubernetesJob, KubernetesTask};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    json::{Fields, Json},
    kinds::Kind,
};

/// The schema of a store, or of a record, that names none.
pub const FIRST_VERSION: u32 = 1;

/// The schema that this program writes.
pub const VERSION: u32 = FIRST_VERSION + ALL.len() as u32;

pub const ALL: &[Migration] = &[TO_SCHEMA_2];

/// The change from one schema to the next.
pub struct Migration {
    /// The edits that are made to an older record each time that it is read, in order.
    pub rewrites: &'static [Rewrite],
}

/// A change to the shape of some records.
pub struct Rewrite {
    pub records: Records,
    /// Which objects of a record to edit; see [`Json::edit_objects`].
    pub path: &'static str,
    pub edit: fn(&mut Fields),
}

/// The records that a rewrite applies to.
pub enum Records {
    Of(Kind),
    /// The submissions of jobs, and those within services, templates and schedules.
    Submissions,
}

impl Migration {
    pub const fn rewriting(rewrites: &'static [Rewrite]) -> Self {
        Self { rewrites }
    }
}

impl Records {
    /// What goes before a rewrite's path in a record of this kind, if it is one of these.
    pub fn root_in(&self, kind: Kind) -> Option<&'static str> {
        match (self, kind) {
            (Self::Of(own), _) if *own == kind => Some(""),
            (Self::Submissions, Kind::Submission) => Some(""),
            (Self::Submissions, Kind::ServiceDefinition | Kind::TemplateDefinition) => {
                Some("submission.")
            }
            _ => None,
        }
    }
}

/// Environments are shared, awaited jobs leave the job's record, and jobs are indexed by verdict,
/// queue and label. A schedule notes which due times it has served. Text has another default
/// shell, so what was stored names the one that it had. The `kubernetes` fields have types.
const TO_SCHEMA_2: Migration = Migration::rewriting(&[
    Rewrite { records: Records::Of(Kind::Job), path: "run", edit: count_awaited_jobs },
    Rewrite { records: Records::Of(Kind::Job), path: "earlier_runs.*", edit: count_awaited_jobs },
    Rewrite { records: Records::Of(Kind::Parent), path: "template", edit: note_served_due_times },
    Rewrite { records: Records::Submissions, path: "spec", edit: keep_shell_of_tasks },
    Rewrite {
        records: Records::Submissions,
        path: "spec",
        edit: type_kubernetes_part::<KubernetesJob>,
    },
    Rewrite {
        records: Records::Submissions,
        path: "spec.tasks.*",
        edit: type_kubernetes_part::<KubernetesTask>,
    },
    Rewrite {
        records: Records::Of(Kind::ServiceDefinition),
        path: "",
        edit: keep_shell_of_balancer,
    },
]);

/// Leaves out of a `kubernetes` field whatever does not fit its type, so that the job can still be
/// read. The field could hold any JSON on the local engine, which never looked inside.
fn type_kubernetes_part<T: DeserializeOwned + Serialize + Default>(holder: &mut Fields) {
    let Some(part) = holder.get_mut("kubernetes") else { return };
    let mut fields = match serde_json::to_value(&*part) {
        Ok(Value::Object(fields)) => fields,
        Ok(Value::Null) => return,
        _ => Map::new(),
    };
    fields.retain(|name, value| T::deserialize(json!({name: value})).is_ok());
    let typed = T::deserialize(fields).unwrap_or_default();
    *part = Json::deserialize(json!(typed)).expect("any JSON is a `Json`");
}

fn count_awaited_jobs(run: &mut Fields) {
    if let Some(Json::Array(after)) = run.shift_remove("after") {
        run.insert("awaits".into(), Json::scalar(after.len()));
    }
}

/// Any due time up to `dealt_with` may have had its run.
fn note_served_due_times(template: &mut Fields) {
    if let Some(last) = template.get("dealt_with").cloned() {
        let interval = Fields::from([("first".into(), Json::scalar(0)), ("last".into(), last)]);
        template.insert("served".into(), Json::Array(vec![Json::Object(interval)]));
    }
}

/// A job with no text to run is left as it is, so that applying its file again changes nothing.
fn keep_shell_of_tasks(spec: &mut Fields) {
    if spec.get("tasks").is_some_and(runs_text) {
        name_plain_shell(spec);
    }
}

fn keep_shell_of_balancer(definition: &mut Fields) {
    if definition.get("balancer").is_some_and(runs_text)
        && let Some(submission) = definition.get_mut("submission")
    {
        submission.edit_objects("spec", name_plain_shell);
    }
}

fn name_plain_shell(spec: &mut Fields) {
    spec.entry("shell".into()).or_insert(Json::scalar("sh"));
}

/// Whether there is a `run` that is text at any depth, as in a task, a step or a probe.
fn runs_text(json: &Json) -> bool {
    match json {
        Json::Object(fields) => {
            matches!(fields.get("run"), Some(Json::Scalar(run)) if run.is_string())
                || fields.values().any(runs_text)
        }
        Json::Array(items) => items.iter().any(runs_text),
        Json::Scalar(_) => false,
    }
}
