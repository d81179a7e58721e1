//! Services, schedules, templates, webhooks and restrictions.

mod nginx;
mod receiver;
mod schedules;
mod services;
mod webhooks;

use ganger_api::{Instance, InstanceState, Parent, ParentEvent};

use crate::harness::{Finished, Sandbox, wait_for};

impl Sandbox {
    #[track_caller]
    fn apply(&self, options: &str, yaml: &str) -> Finished {
        self.write("web.yaml", yaml);
        self.run(&format!("apply {options} web.yaml"))
    }

    #[track_caller]
    fn parent(&self, name: &str) -> Parent {
        self.ok(&format!("status --json {name}")).json()
    }

    /// Waits until `web` has just these, and all are ready.
    #[track_caller]
    fn instances(&self, count: usize) -> Vec<Instance> {
        wait_for(&format!("{count} ready instances"), || {
            let all = self.parent("web").service.unwrap().instances;
            (all.len() == count
                && all.iter().all(|instance| instance.state == InstanceState::Ready))
            .then_some(all)
        })
    }

    #[track_caller]
    fn history(&self, name: &str) -> Vec<String> {
        let events = self.ok(&format!("events --json {name}"));
        events
            .text()
            .lines()
            .map(|line| serde_json::from_str::<ParentEvent>(line).unwrap().kind)
            .collect()
    }
}
