//! With no more faults and room enough, every operation must succeed, whatever came before.

use ganger_api::{Bounce, Lapse, Outcome, Scale};
use ganger_controller::ParentCommand;
use ganger_core::{NodeCommand, Skew};
use ganger_spec::Span;

use super::{Check, Run, SCHEDULE, SERVICE};
use crate::rig::{Request, Rig};

/// A time longer than canaries are held for, or anything else may take.
const LONGEST: Span = Span::secs(26 * 3600);
const AMPLE: Span = Span::secs(300);

fn outcome(rig: &mut Rig, operation: Option<u32>) -> Option<Outcome> {
    rig.parent(SERVICE, operation)?.service?.operation?.outcome
}

impl Run {
    fn require(&mut self, what: &str, within: Span, holds: impl Fn(&mut Rig) -> bool) -> Check {
        let has_come = self.run_until(self.rig.engine.now + within, holds)?;
        if has_come {
            Ok(())
        } else {
            Err(format!("{what}: {:#?}", self.rig.parent(SERVICE, None)))
        }
    }

    fn succeeds(&mut self, what: &str, operation: Option<u32>) -> Check {
        if operation.is_none() {
            return Err(format!("{what} was refused"));
        }
        self.require(&format!("{what} does not succeed"), AMPLE, |rig| {
            outcome(rig, operation) == Some(Outcome::Succeeded)
        })
    }

    fn bounce(&mut self, what: &str) -> Check {
        let incremental = self.rng.bool();
        let bounce = self.command_parent(
            SERVICE,
            ParentCommand::Bounce(Bounce { incremental, ..Bounce::default() }),
        );
        self.succeeds(what, bounce)
    }

    /// However far ahead the clock has been, the next run is near once it is right again.
    fn schedule_follows_clock(&mut self) -> Check {
        self.rig.engine.date_skew = Skew::default();
        self.command_parent(SCHEDULE, ParentCommand::Resume(Lapse::default()));
        self.step()?;
        let Some(schedule) = self.rig.parent(SCHEDULE, None).and_then(|found| found.template)
        else {
            return Ok(());
        };
        let soon = self.rig.engine.date_skew.date(self.rig.engine.clock() + AMPLE).timestamp();
        match schedule.next_runs.first() {
            Some(next) if *next <= soon => Ok(()),
            next => Err(format!("the schedule's next run is at {next:?}")),
        }
    }

    pub(super) fn calm(&mut self) -> Check {
        self.fault_rate = 0;
        self.step()?;
        self.schedule_follows_clock()?;
        self.command_parent(SCHEDULE, ParentCommand::Remove);
        if self.rig.parent(SERVICE, None).is_some() {
            self.require("an operation never ends", LONGEST, |rig| outcome(rig, None).is_some())?;
        }
        self.add_node(10);
        for node in self.rig.engine.nodes.keys().cloned().collect::<Vec<_>>() {
            self.rig.engine.reconnect(&node);
            let _ = self.rig.request(Request::Node(node, NodeCommand::Uncordon));
        }
        self.step()?;
        self.command_parent(SERVICE, ParentCommand::Resume(Lapse::default()));
        let deploy = self.deploy("serves", "strategy: rolling", 3);
        self.succeeds("a sound deploy", deploy)?;
        self.bounce("a bounce")?;

        let is_empty = |rig: &mut Rig| rig.engine.running().next().is_none();
        self.command_parent(SERVICE, ParentCommand::Scale(Scale { replicas: 0, span: None }));
        self.require("instances outlast a scale to none", AMPLE, is_empty)?;
        self.bounce("a bounce of no instances")?;
        self.command_parent(SERVICE, ParentCommand::Scale(Scale { replicas: 2, span: None }));
        self.bounce("a bounce with none running")?;
        if self.rig.engine.running().count() != 2 {
            return Err("there are not two instances after a scale to two".into());
        }

        self.command_parent(SERVICE, ParentCommand::Remove);
        self.require("a removal never ends", AMPLE, |rig| rig.parent(SERVICE, None).is_none())?;
        let footprint = self.rig.controller().parent_footprint();
        let jobs = self.rig.controller().core().job_count();
        if !is_empty(&mut self.rig) || footprint != (0, 0) || jobs > 0 {
            return Err(format!("something is left: {footprint:?} and {jobs} jobs"));
        }
        self.observer.check_balancer_is_empty()
    }
}
