//! The duty of a dry run: to say in the server's log what would be done, and do none of it.

use std::sync::Arc;

use super::{Duty, Next};
use crate::{
    Scheduler,
    context::{Context, Result, aside},
    kind::Sort,
    object::Object,
    prepare,
    scope::Ownership,
};

pub struct Rehearsal<'a, S> {
    cx: &'a Context<S>,
    generation: Option<i64>,
}

impl<'a, S> Rehearsal<'a, S> {
    pub fn new(cx: &'a Context<S>) -> Self {
        Self { cx, generation: None }
    }
}

impl<S: Scheduler> Duty for Rehearsal<'_, S> {
    async fn step(&mut self, object: &Arc<Object>) -> Result<Next> {
        let (cx, generation) = (self.cx, Some(object.generation()));
        if self.generation == generation {
            return Ok(None);
        }
        let (checked, classes) = (Arc::clone(object), cx.classes());
        let translated = aside(move || prepare::translated(&checked, &classes)).await?;
        let is_anothers = cx.options.standing(object) == Ownership::StartedByAnother
            && cx.claim_on(object).is_none();
        let deed = match (object.kind.sort, &translated) {
            (Sort::Command, _) => "would be carried out if its target is Ganger's".into(),
            (Sort::Queue, Ok(_)) => "would become a queue".into(),
            (_, Ok(_)) if is_anothers => {
                "would be left to the operator that started it; a new one would run".into()
            }
            (_, Err(fault)) if is_anothers => {
                format!(
                    "would be left to the operator that started it; a new one would fail: {fault}"
                )
            }
            (_, Ok(_)) => "would run".into(),
            (_, Err(fault)) => format!("would fail: {fault}"),
        };
        cx.scheduler.note(&format!("dry run: {object} {deed}"));
        for warning in translated.iter().flat_map(|it| &it.warnings) {
            cx.scheduler.note(&format!("dry run: {object} has a warning: {warning}"));
        }
        self.generation = generation;
        Ok(None)
    }
}
