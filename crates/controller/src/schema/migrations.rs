//! Every change that the schema has had, oldest first. One that is released never changes.

use ganger_core::{Awaited, Counters, Submission};
use ganger_spec::{JobId, KubernetesJob, KubernetesTask};
use ganger_store::{Read, StoreError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    FIRST_VERSION,
    json::{Fields, Json},
    kinds::Kind,
    migrate::Step,
    record,
};
use crate::{keys, load};

pub const ALL: &[Migration] = &[TO_SCHEMA_2];

/// The change from one schema to the next.
///
/// `begin` and `live_job` read and write records through today's types. They must do no harm to
/// what is already in the new form, as a repaired store goes through every migration again.
pub struct Migration {
    /// Made to an older record each time that it is read.
    pub rewrites: &'static [Rewrite],
    /// Runs once, in the migration's first batch.
    pub begin: fn(&mut Step) -> Result<(), StoreError>,
    /// Runs for each job that has not ended.
    pub live_job: fn(&mut Step, JobId) -> Result<(), StoreError>,
}

/// A change to the shape of some records.
pub struct Rewrite {
    pub records: Records,
    /// Which objects of a record to edit; see [`Json::edit_objects`].
    pub path: &'static str,
    pub edit: fn(&mut Fields),
}

pub enum Records {
    Of(Kind),
    /// The submissions of jobs, and those within services, templates and schedules.
    Submissions,
}

impl Migration {
    /// One that moves nothing between keys.
    pub const fn rewriting(rewrites: &'static [Rewrite]) -> Self {
        Self { rewrites, begin: |_| Ok(()), live_job: |_, _| Ok(()) }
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
const TO_SCHEMA_2: Migration = Migration {
    begin: note_unindexed_jobs,
    live_job: move_awaited_jobs_and_environment,
    ..Migration::rewriting(&[
        Rewrite { records: Records::Of(Kind::Job), path: "run", edit: count_awaited_jobs },
        Rewrite {
            records: Records::Of(Kind::Job),
            path: "earlier_runs.*",
            edit: count_awaited_jobs,
        },
        Rewrite {
            records: Records::Of(Kind::Parent),
            path: "template",
            edit: note_served_due_times,
        },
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
    ])
};

/// The field could hold any JSON on the local engine, which never looked inside. What does not fit
/// its type is left out, so that the job can still be read.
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
        let stretch = Fields::from([("first".into(), Json::scalar(0)), ("last".into(), last)]);
        template.insert("served".into(), Json::Array(vec![Json::Object(stretch)]));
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

fn note_unindexed_jobs(step: &mut Step) -> Result<(), StoreError> {
    if step.store.get(&keys::last_unindexed_job().0)?.is_none() {
        let counters: Counters = load::get(&step.store, keys::counters())?.unwrap_or_default();
        step.writes.put(keys::last_unindexed_job(), &counters.job);
    }
    Ok(())
}

fn move_awaited_jobs_and_environment(step: &mut Step, id: JobId) -> Result<(), StoreError> {
    let Some(mut record) = load::record(&step.store, id)? else { return Ok(()) };
    if record.run.awaits > 0 {
        let all = load::awaited(&step.store, &record)?;
        step.writes.put_in_chunks(keys::awaited(id, record.run.number), &all);
    }
    let mut submission: Submission = load::chunked(&step.store, keys::submission(id))?;
    submission.captured = step.pieces.share(&submission.captured);
    if let Some(digest) = submission.captured.digest() {
        record.environment = Some(digest);
        step.uses.add(&step.store, &mut step.writes, &submission.captured)?;
        step.writes.put_in_chunks(keys::submission(id), &submission);
    }
    step.writes.put(keys::job(id), &record);
    Ok(())
}

/// The jobs that a run waited for, if its record is of the first schema and so holds them itself.
/// A job that had finished by then is never migrated, and may still be retried.
pub fn awaited_within_record(
    store: &impl Read,
    id: JobId,
) -> Result<Option<Vec<Awaited>>, StoreError> {
    #[derive(Deserialize)]
    struct Job {
        run: Run,
    }
    #[derive(Deserialize)]
    struct Run {
        after: Json,
    }
    let key = keys::job(id);
    let stored = store.get(&key.0)?;
    let Some((FIRST_VERSION, text)) = stored.as_deref().map(record::split) else { return Ok(None) };
    // As a record of the first schema, the list gets the rewrites of later ones.
    let list = serde_json::from_slice(text).and_then(|job: Job| serde_json::to_vec(&job.run.after));
    let list = list.map_err(|error| load::damaged(&key.0, format!("is unreadable: {error}")))?;
    load::decode(&key.0, &list).map(Some)
}
