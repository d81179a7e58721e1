//! Keeps the submission of a waiting job in a tenth of its memory.
//!
//! A submission has room for every field that a job could have, and most jobs use few. Its JSON
//! has only those few. Nothing needs the submission of a job that waits, so until then that is all
//! that is kept. The lowered model is needed, but jobs that are submitted together mostly have the
//! same, and so share it.

use std::{
    collections::VecDeque,
    fmt, io, mem,
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
};

use ganger_spec::StartFolder;

use super::{Environment, Model, Plan, ProcessSettings, Submission};

/// A submission with more JSON than this stays as it is, so that unpacking is always brief.
const MAX_PACKED_BYTES: usize = 8 << 10;
/// How many models are kept at hand for later jobs to share.
const RECENT_MODELS: usize = 32;

/// A [`Submission`] that a [`Packer`] can pack. Its first use after that unpacks it again.
pub struct PackableSubmission {
    /// At least one of the two is there. If both are, they are equal.
    unpacked: OnceLock<Box<Submission>>,
    packed: Option<Packed>,
}

/// A submission as JSON, but for the parts that it shares with others.
struct Packed {
    json: Box<[u8]>,
    captured: Environment,
    settings: Option<Arc<ProcessSettings>>,
    /// A list may show this of every waiting job, and must not unpack them all.
    first_start_folder: Arc<StartFolder>,
}

/// Packs the submissions of plans. That changes nothing but the memory that they take.
#[derive(Debug, Default)]
pub struct Packer {
    /// One job's settings are nearly always those of the job before it.
    last_settings: Option<Arc<ProcessSettings>>,
    last_start_folder: Option<Arc<StartFolder>>,
    /// The latest is first.
    recent_models: VecDeque<Arc<Model>>,
    buffer: Vec<u8>,
}

impl Packer {
    /// Does nothing if the plan is large, or if somebody else holds it.
    pub fn pack(&mut self, plan: &mut Arc<Plan>) {
        let Some(Plan { submission, model }) = Arc::get_mut(plan) else { return };
        if submission.packed.is_none() {
            submission.packed = self.packed_copy(submission);
        }
        if submission.packed.is_some() {
            submission.unpacked.take();
            self.share_model(model);
        }
    }

    fn share_model(&mut self, model: &mut Arc<Model>) {
        let position = self.recent_models.iter().position(|recent| recent == model);
        if let Some(equal) = position.and_then(|position| self.recent_models.remove(position)) {
            *model = equal;
        }
        self.recent_models.push_front(Arc::clone(model));
        self.recent_models.truncate(RECENT_MODELS);
    }

    fn packed_copy(&mut self, submission: &mut Submission) -> Option<Packed> {
        let captured = mem::take(&mut submission.captured);
        let settings = submission.settings.take();
        let packed = encode(submission, &mut self.buffer).map(|json| Packed {
            json,
            captured: captured.clone(),
            settings: settings.as_ref().map(|settings| share(&mut self.last_settings, settings)),
            first_start_folder: share(
                &mut self.last_start_folder,
                &submission.first_start_folder(),
            ),
        });
        submission.captured = captured;
        submission.settings = settings;
        packed
    }
}

/// The last value if it is equal, and otherwise a copy, which becomes the last.
fn share<T: Clone + PartialEq>(last: &mut Option<Arc<T>>, value: &T) -> Arc<T> {
    last.take_if(|last| **last != *value);
    Arc::clone(last.get_or_insert_with(|| Arc::new(value.clone())))
}

/// The submission's JSON, if that is small and reads back as the same. Unpacking relies on it.
fn encode(submission: &Submission, buffer: &mut Vec<u8>) -> Option<Box<[u8]>> {
    buffer.resize(MAX_PACKED_BYTES, 0);
    let mut cursor = io::Cursor::new(&mut buffer[..]);
    serde_json::to_writer(&mut cursor, submission).ok()?;
    let json = &cursor.get_ref()[..cursor.position() as usize];
    let copy: Submission = serde_json::from_slice(json).ok()?;
    (copy == *submission).then(|| json.into())
}

impl Packed {
    fn unpack(&self) -> Box<Submission> {
        let rest = serde_json::from_slice(&self.json).expect("it was read when it was packed");
        let settings = self.settings.as_deref().cloned();
        Submission { captured: self.captured.clone(), settings, ..rest }.into_compact_box()
    }
}

impl PackableSubmission {
    pub(super) fn new(submission: Submission) -> Self {
        Self { unpacked: submission.into_compact_box().into(), packed: None }
    }

    /// Where the first main task starts. This unpacks nothing.
    pub fn first_start_folder(&self) -> StartFolder {
        match &self.packed {
            Some(packed) => StartFolder::clone(&packed.first_start_folder),
            None => Submission::first_start_folder(self),
        }
    }

    /// Whether only the packed form is in memory.
    pub fn is_packed(&self) -> bool {
        self.unpacked.get().is_none()
    }
}

impl Deref for PackableSubmission {
    type Target = Submission;

    fn deref(&self) -> &Submission {
        self.unpacked.get_or_init(|| self.packed.as_ref().expect("one of the two forms").unpack())
    }
}

impl DerefMut for PackableSubmission {
    fn deref_mut(&mut self) -> &mut Submission {
        if let Some(packed) = self.packed.take() {
            self.unpacked.get_or_init(|| packed.unpack());
        }
        self.unpacked.get_mut().expect("one of the two forms")
    }
}

impl fmt::Debug for PackableSubmission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Submission::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Umask;

    fn submission(run: &str, umask: u32) -> Submission {
        let spec = serde_json::json!({ "name": "job", "tasks": { "main": { "run": run } } });
        Submission {
            captured: Environment::from_iter([("HOME".into(), "/home/ada".into())]),
            secret: Some([7; 32]),
            settings: Some(ProcessSettings { umask: Umask(umask), limits: BTreeMap::new() }),
            ..Submission::bare(serde_json::from_value(spec).unwrap())
        }
    }

    fn pack(packer: &mut Packer, submission: &Submission) -> Arc<Plan> {
        let mut plan = Arc::new(Plan::new(submission.clone()));
        packer.pack(&mut plan);
        plan
    }

    #[test]
    fn each_packed_submission_comes_back_as_it_was() {
        let mut packer = Packer::default();
        for original in [submission("a", 0o22), submission("b", 0o22), submission("c", 0o77)] {
            let plan = pack(&mut packer, &original);
            assert!(plan.submission.is_packed());
            assert_eq!(*plan.submission, original);
        }
    }

    #[test]
    fn only_jobs_that_need_the_same_share_a_model() {
        let mut packer = Packer::default();
        let spec = serde_json::json!({ "name": "job", "tasks": { "main": { "run": "a", "replicas": 2 } } });
        let larger = Submission::bare(serde_json::from_value(spec).unwrap());
        let [first, other, alike] = [submission("a", 0o22), larger, submission("b", 0o22)]
            .map(|submission| pack(&mut packer, &submission));
        assert!(Arc::ptr_eq(&first.model, &alike.model));
        assert!(!Arc::ptr_eq(&first.model, &other.model));
    }

    #[test]
    fn a_large_submission_stays_as_it_is() {
        let original = submission(&"x".repeat(MAX_PACKED_BYTES), 0o22);
        let plan = pack(&mut Packer::default(), &original);
        assert!(!plan.submission.is_packed());
        assert_eq!(*plan.submission, original);
    }

    #[test]
    fn a_change_to_a_packed_submission_outlasts_the_next_packing() {
        let mut packer = Packer::default();
        let mut plan = pack(&mut packer, &submission("a", 0o22));
        Arc::get_mut(&mut plan).unwrap().submission.folder = "/elsewhere".into();
        packer.pack(&mut plan);
        assert_eq!(plan.submission.folder, "/elsewhere");
    }
}
