//! An orchestrator's disruption budget, which has a say in evictions.

use std::{collections::BTreeSet, sync::Arc};

use ganger_core::{EvictionRequest, Exit, Report};
use ganger_spec::JobId;

use super::Engine;

/// The budget covers the jobs that have this label.
pub const BUDGET_LABEL: &str = "budgeted";

/// How many evictions are left, and who has been let go.
#[derive(Default)]
pub struct Budget {
    pub allowed: usize,
    /// The budget drops to nothing after the next eviction, in the middle of a request.
    pub is_about_to_close: bool,
    /// Each victim that was let go, with its claimant.
    pub granted: BTreeSet<(JobId, JobId)>,
}

impl Engine {
    pub(super) fn answer_eviction(&mut self, request: Arc<EvictionRequest>) {
        let claimant = &request.claimant;
        let is_asked = |id| request.victims.iter().any(|victim| victim.attempts.contains(&id));
        let covered = self.running().filter(|(id, start)| {
            is_asked(*id) && start.plan.spec().labels.contains_key(BUDGET_LABEL)
        });
        let covered: Vec<_> = covered.map(|(id, start)| (id, start.job)).collect();
        let mut spared =
            Vec::from_iter(covered.iter().skip(self.budget.allowed).map(|(id, _)| *id));
        if spared.is_empty() {
            for (attempt, job) in covered {
                if self.budget.allowed == 0 {
                    spared.push(attempt);
                    continue;
                }
                self.budget.allowed -= 1;
                if std::mem::take(&mut self.budget.is_about_to_close) {
                    self.budget.allowed = 0;
                }
                self.budget.granted.insert((job, claimant.job));
                self.reports.push(Report::Evicting(attempt, claimant.clone()));
                self.end(attempt, Exit::Lost("its orchestrator evicted it".into()));
            }
        }
        if spared.is_empty() {
            self.budget
                .granted
                .extend(request.victims.iter().map(|victim| (victim.job, claimant.job)));
        }
        self.reports.push(Report::EvictionAnswered { request, spared });
    }
}
