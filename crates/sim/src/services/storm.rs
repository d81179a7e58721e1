//! Users' operations and the cluster's faults, in any order.

use ganger_api::{Bounce, Lapse, Rollback, Scale};
use ganger_controller::ParentCommand;
use ganger_core::{Exit, NodeCommand, Skew};
use ganger_spec::{Name, Span};

use super::{Check, Run, SCHEDULE, SERVICE};
use crate::{random::chance, rig::Request};

impl Run {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub(super) fn add_node(&mut self, cpus: u64) {
        let name = self.rig.engine.add_plain_node(cpus);
        self.note(format_args!("node {{{name}: {cpus} cpus}}"));
    }

    /// Applies a new revision. Returns its deploy.
    pub(super) fn deploy(&mut self, command: &str, strategy: &str, replicas: u32) -> Option<u32> {
        self.versions += 1;
        let version = self.versions;
        let deploy_step = self.rng.u32(1..3);
        let in_place = self.observer.in_place;
        let overlap = !self.observer.is_exclusive;
        let probe = if chance(&mut self.rng, 80) { "ready: {tcp: PORT}," } else { "" };
        let balancer = if self.observer.has_balancer { "balancer: {run: x}," } else { "" };
        let yaml = format!(
            "{{kind: service, name: {SERVICE}, run: [{command}, v{version}], replicas: {replicas}, resources: {{cpu: 1}}, \
             {probe} {balancer} deploy: {{{strategy}, step: {deploy_step}, timeout: 2m, in_place: {in_place}, overlap: {overlap}}}}}"
        );
        self.note(format_args!("apply {yaml}"));
        self.rig.apply(&yaml).expect("a valid service")[0].operation
    }

    pub(super) fn command_parent(&mut self, name: &str, command: ParentCommand) -> Option<u32> {
        self.note(format_args!("{name}: {command:?}"));
        self.rig.command_parent(name, command).ok().flatten()
    }

    pub(super) fn storm(&mut self) -> Check {
        for _ in 0..self.rng.u32(1..=3) {
            let cpus = self.rng.u64(1..=4);
            self.add_node(cpus);
        }
        self.observer.in_place = chance(&mut self.rng, 25);
        self.observer.has_balancer = self.rng.bool();
        self.observer.is_exclusive = chance(&mut self.rng, 15);
        let overlap = self.pick(&["forbid", "replace"]);
        let schedule = format!(
            "{{name: {SCHEDULE}, schedule: {{cron: '@every 40s', overlap: {overlap}, keep_failed: 1}}, \
             tasks: {{t: {{run: [works], resources: {{cpu: 0.1}}}}}}}}"
        );
        for _ in 0..self.rng.u32(10..40) {
            while !self.step()? {}
            self.rig.apply(&schedule).expect("a valid schedule");
            if chance(&mut self.rng, 8) {
                self.set_clock();
            }
            let begun = self.act();
            if self.step()? {
                self.observer.expect(begun);
            }
            let pause = self.pick(&[0, 0, 300, 2000, 8000, 40_000, 150_000]);
            self.run_until(self.rig.engine.now + Span::millis(pause), |_| false)?;
        }
        Ok(())
    }

    fn set_clock(&mut self) {
        let seconds = self.pick(&[0, 0, 7, 100, 86_400 * 365]);
        self.rig.engine.date_skew = Skew(seconds * 1_000_000);
        self.tally.count("service fault", "clock set");
        self.note(format_args!("! the clock is {seconds}s ahead"));
    }

    /// Has a user act, or the cluster fail. Returns the operation that this began, if any.
    fn act(&mut self) -> Option<u32> {
        let span = chance(&mut self.rng, 40).then(|| Span::secs(self.rng.u64(1..100)));
        let count = self.rng.u32(0..5);
        let target = self.pick(&[SERVICE, SERVICE, SCHEDULE]);
        let nodes: Vec<_> = self.rig.engine.nodes.keys().cloned().collect();
        let node = nodes[self.rng.usize(..nodes.len())].clone();
        let running: Vec<_> = self.rig.engine.running().map(|(id, _)| id).collect();
        let roll = if self.rig.parent(SERVICE, None).is_some() { self.rng.u32(..100) } else { 0 };
        let command = match roll {
            0..20 => {
                let command =
                    self.pick(&["serves", "serves", "serves", "crashes", "is-flaky", "hangs"]);
                let canary = ["strategy: canary", "strategy: canary, promote_after: 20s"];
                let strategy = self.pick(&[
                    "strategy: rolling",
                    "strategy: all_at_once",
                    canary[0],
                    canary[1],
                ]);
                return self.deploy(command, strategy, count);
            }
            20..38 => {
                let index = chance(&mut self.rng, 20).then_some(count);
                let incremental = self.rng.bool();
                ParentCommand::Bounce(Bounce { index, incremental, timeout: span, key: None })
            }
            38..48 => ParentCommand::Scale(Scale { replicas: count, span }),
            48..53 => return self.command_parent(target, ParentCommand::Suspend(Lapse { span })),
            53..63 => return self.command_parent(target, ParentCommand::Resume(Lapse { span })),
            63..67 => ParentCommand::Cancel,
            67..71 => ParentCommand::Promote,
            71..75 => ParentCommand::Rollback(Rollback::default()),
            75..77 => ParentCommand::Retry,
            77..79 => {
                let _ = self.rig.trigger(SCHEDULE, ganger_api::Trigger::default());
                return None;
            }
            _ => {
                self.disturb(roll, node, &running);
                return None;
            }
        };
        self.command_parent(SERVICE, command)
    }

    fn disturb(&mut self, roll: u32, node: Name, running: &[ganger_core::AttemptId]) {
        let within = Span::secs(self.rng.u64(0..60));
        let what = match roll {
            ..84 => {
                self.observer.note_drain(node.clone());
                let _ =
                    self.rig.request(Request::Node(node.clone(), NodeCommand::Drain { within }));
                "node drained"
            }
            84..90 => {
                let _ = self.rig.request(Request::Node(node.clone(), NodeCommand::Uncordon));
                self.rig.engine.reconnect(&node);
                "node came back"
            }
            90..92 => {
                self.rig.engine.cut_power(&node);
                "node lost power"
            }
            92..94 => {
                self.rig.engine.cut_off(&node);
                "node cut off"
            }
            _ if running.is_empty() => return,
            _ => {
                let exit = if self.rng.bool() {
                    Exit::Code(0)
                } else {
                    Exit::Lost("its keeper died".into())
                };
                let victim = self.pick(running);
                self.rig.engine.end(victim, exit);
                "process ended"
            }
        };
        self.tally.count("service fault", what);
        self.note(format_args!("! {what} ({node})"));
    }
}
