//! A dry run: saying in the server's log what would be done, and doing none of it.

use std::sync::Arc;

use super::{Next, Reconciler};
use crate::{
    context::{Context, Result, on_thread},
    kind::Sort,
    object::Object,
    prepare,
    scheduler::Scheduler,
    scope::Ownership,
};

/// Logs what would become of an object of any kind, once for each generation of it.
pub struct DryRun<'a, S> {
    cx: &'a Context<S>,
    generation: Option<i64>,
}

impl<'a, S> DryRun<'a, S> {
    pub fn new(cx: &'a Context<S>) -> Self {
        Self { cx, generation: None }
    }
}

impl<S: Scheduler> Reconciler for DryRun<'_, S> {
    async fn reconcile(&mut self, object: &Arc<Object>) -> Result<Next> {
        let cx = self.cx;
        let generation = Some(object.generation());
        if self.generation == generation {
            return Ok(None);
        }
        let checked = Arc::clone(object);
        let classes = cx.classes();
        let translated = on_thread(move || prepare::translated(&checked, &classes)).await?;
        let is_anothers = cx.options.ownership(object) == Ownership::StartedByAnother
            && cx.claim_on(object).is_none();
        let plan = match (object.kind.sort, &translated) {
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
        tracing::info!("dry run: {object} {plan}");
        if let Ok(translated) = &translated {
            for warning in &translated.warnings {
                tracing::info!("dry run: {object} has a warning: {warning}");
            }
        }
        self.generation = generation;
        Ok(None)
    }
}
