//! Losing the store, and doing with an empty one what the server and the operator do.

use ganger_controller::{Accepted, InstallationId, Succession, load};
use ganger_core::{Remains, Report};
use ganger_spec::JobId;

use super::{Rig, owner_of, user};
use crate::store::FakeStore;

impl Rig {
    /// Takes the live jobs over into an empty store. Their plans and their counts of successes stand
    /// for their objects.
    pub fn lose_store(&mut self) {
        let core = self.controller().core();
        let counters = core.counters();
        let live: Vec<JobId> = core.live_jobs().map(|job| job.record().id).collect();
        let mut objects = Vec::new();
        for id in live {
            let plan = load::plan(&self.store, id).expect("a sound store");
            let succeeded = self.job(id).expect("a live job").replicas.succeeded as u32;
            let attempts = self.engine.attempts_left_of(id);
            objects
                .push((plan, Remains { id: Some(id), attempts, succeeded, ..Remains::default() }));
        }

        self.controller = None;
        self.store = FakeStore::default();
        let succession = Succession::Of {
            installation: InstallationId(0),
            last_job: counters.job,
            last_attempt: counters.attempt,
        };
        succession.save(&mut self.store).expect("a sound store");

        let now = self.engine.clock();
        self.engine.reports.clear();
        for node in Vec::from_iter(self.engine.nodes.values().map(|node| node.info.clone())) {
            self.controller().report(now, Report::Node(node));
        }
        for (plan, remains) in objects {
            let request = Accepted {
                owner: owner_of(plan.spec()),
                plans: vec![plan],
                namespace: user(),
                key: None,
            };
            self.controller().take_over(now, request, remains).expect("an inherited id");
        }
    }
}
