//! What the supervisor is told, in its task's variables.
//!
//! A script is in variables and never in arguments, which any user of the machine can read.

use base64::{Engine, prelude::BASE64_STANDARD};
use ganger_spec::{Env, JobSpec, Reference, Span};
use serde::{Deserialize, Serialize};

use super::{Element, Layout, task_name};
use crate::{
    error::{Error, Result},
    options::{Files, Script},
    values::{Export, Warning},
};

const SETTINGS: &str = "GANGER_SLURM";
const SCRIPT: &str = "GANGER_SLURM_SCRIPT";
/// This many bytes fit in one variable, whether they are escaped or encoded.
const PIECE_BYTES: usize = 90_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub name: String,
    pub layout: Layout,
    pub work: Work,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<Element>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<Warning>,
    /// The limit at submission. The server knows of any change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Span>,
}

/// What the job does with its allocation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Script(Batch),
    /// It keeps it for as long as the `srun` or `salloc` that asked for it stays.
    Attended,
    /// It keeps it until it is cancelled.
    Unattended,
}

/// How a script is run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    /// Where the script was read from, which is only shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    pub files: Files,
    pub export: Export,
}

impl Settings {
    /// The variable that holds these, as it is written in a job.
    pub fn variable(&self) -> (String, String) {
        let json = serde_json::to_string(self).expect("settings have only text for keys");
        (SETTINGS.into(), Reference::escape(&json))
    }

    /// Reads a running task's variables.
    pub fn of_task(env: &Env) -> Result<Self> {
        let json = env.get(SETTINGS).ok_or_else(|| Error::failed("this is no job of Slurm's"))?;
        serde_json::from_str(json).map_err(|cause| Error::failed(format!("${SETTINGS}: {cause}")))
    }

    pub fn of_job(job: &JobSpec) -> Option<Self> {
        Self::of_task(&as_task_gets(job)?).ok()
    }

    /// Whether the variable is only for the supervisor.
    pub fn is_own_variable(name: &str) -> bool {
        name == SETTINGS || name.starts_with(SCRIPT)
    }

    /// The script of a stored job, unless it was kept with the submitter's variables.
    pub fn script_of_job(job: &JobSpec) -> Option<Script> {
        script_from(&as_task_gets(job)?).ok()
    }
}

fn as_task_gets(job: &JobSpec) -> Option<Env> {
    let written = job.tasks.get(&task_name())?.env.iter();
    Some(written.map(|(name, value)| (name.clone(), Reference::replace(value, |_| None))).collect())
}

/// The variables that carry a script in a job, where it stays legible if it can.
pub fn script_variables(script: &Script) -> Env {
    match str::from_utf8(script.bytes()) {
        Ok(text) if text.len() <= PIECE_BYTES => [(SCRIPT.into(), Reference::escape(text))].into(),
        _ => script_in_pieces(script),
    }
}

/// Variables that carry any script, and need no escaping.
pub fn script_in_pieces(script: &Script) -> Env {
    let pieces = script.bytes().chunks(PIECE_BYTES).map(|piece| BASE64_STANDARD.encode(piece));
    pieces.enumerate().map(|(number, piece)| (format!("{SCRIPT}_{number}"), piece)).collect()
}

pub fn script_from(env: &Env) -> Result<Script> {
    if let Some(text) = env.get(SCRIPT) {
        return Script::new(text.clone().into_bytes());
    }
    let mut bytes = Vec::new();
    for piece in (0..).map_while(|number| env.get(&format!("{SCRIPT}_{number}"))) {
        BASE64_STANDARD.decode_vec(piece, &mut bytes).map_err(Error::failed)?;
    }
    Script::new(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A job that waits through an upgrade is run by the new release.
    #[test]
    fn settings_as_they_are_stored_can_be_read() {
        let stored = r#"{"name":"a b","layout":[{"tasks":2,"cpus":4,"gpus":1}],"work":{"script":{
            "path":"/a","arguments":["x"],"files":{"input":"i","output":"o","error":"e",
            "appends":true},"export":{"inherited":"login","names":["A"],"values":{"B":"1"}}}},
            "element":{"index":7,"before":1,"after":2},
            "warning":{"signal":10,"seconds_before":60,"is_for_script":true},"time_limit":"5m"}"#;
        let settings = Settings::of_task(&[(SETTINGS.into(), stored.into())].into()).unwrap();
        let value = |json: &str| serde_json::from_str::<serde_json::Value>(json).unwrap();
        assert_eq!(value(&settings.variable().1), value(stored));
    }

    #[test]
    fn a_script_that_is_long_or_no_text_comes_back_whole() {
        for tail in [vec![0xff; 3], vec![b'#'; 3 * PIECE_BYTES]] {
            let script = Script::new([b"#!/bin/sh\n".as_slice(), &tail].concat()).unwrap();
            assert_eq!(script_from(&script_variables(&script)).unwrap().bytes(), script.bytes());
        }
    }
}
