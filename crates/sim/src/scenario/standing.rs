//! A script's commands about services, schedules and templates.

use std::collections::BTreeMap;

use ganger_api::{Bounce, Error, Freeze, Lapse, Restrict, Rollback, Scale, Trigger};
use ganger_controller::{Order, parent_events};
use ganger_services::service::Call;
use ganger_spec::{JobId, Span};

use super::{Outcome, Player};

#[derive(Default)]
pub(super) struct Shown {
    /// By id: the last event, and the state.
    each: BTreeMap<JobId, (u64, String)>,
    is_balancer_down: bool,
}

impl Player {
    /// Says whether it is one of these commands.
    pub(super) fn obey_standing(
        &mut self,
        verb: &str,
        rest: &str,
        words: &[&str],
    ) -> Outcome<bool> {
        let value = |flag| words.iter().position(|it| *it == flag).and_then(|at| words.get(at + 1));
        let span = |flag| value(flag).map(|text| text.parse::<Span>()).transpose();
        let is_standing =
            words.first().is_some_and(|it| !it.starts_with(|c: char| c.is_ascii_digit()));
        let now = self.rig.engine.clock();
        let order = match (verb, words) {
            ("apply", _) => return self.answer(|player| player.rig.apply(rest).map(drop)),
            ("balancer", [state]) => {
                self.standing.is_balancer_down = *state == "down";
                return Ok(true);
            }
            ("freeze", [below]) => {
                let freeze = Restrict::Freeze(Freeze { below: below.parse()?, message: None });
                return self.answer(|player| player.rig.controller().restrict(now, freeze));
            }
            ("thaw", []) => {
                return self
                    .answer(|player| player.rig.controller().restrict(now, Restrict::Thaw {}));
            }
            ("trigger", [name, ..]) => {
                let trigger =
                    Trigger { key: value("--key").map(|it| (*it).into()), ..Trigger::default() };
                return self.answer(|player| {
                    player
                        .rig
                        .trigger(name, trigger)
                        .map(|job| _ = player.shown.entry(job).or_default())
                });
            }
            _ if !is_standing => return Ok(false),
            ("bounce", _) => Order::Bounce(Bounce {
                index: value("--index").map(|it| it.parse()).transpose()?,
                incremental: words.contains(&"--incremental"),
                timeout: span("--timeout")?,
                key: None,
            }),
            ("scale", [_, count, ..]) => {
                Order::Scale(Scale { replicas: count.parse()?, span: span("--for")? })
            }
            ("suspend", _) => Order::Suspend(Lapse { span: span("--for")? }),
            ("resume", _) => Order::Resume(Lapse { span: span("--for")? }),
            ("rollback", _) => Order::Rollback(Rollback::default()),
            ("promote", _) => Order::Promote,
            ("cancel", _) => Order::Cancel,
            ("retry", _) => Order::Retry,
            ("rm", _) => Order::Remove,
            _ => return Ok(false),
        };
        self.answer(|player| player.rig.order(words[0], order).map(drop))
    }

    fn answer(&mut self, request: impl FnOnce(&mut Self) -> Result<(), Error>) -> Outcome<bool> {
        match request(self) {
            Err(error) if error.error == ganger_api::ErrorKind::Invalid => return Err(error.into()),
            Err(error) => self.say(&format!("refused: {:?}", error.error)),
            Ok(()) => {}
        }
        Ok(true)
    }

    pub(super) fn make_call(&mut self, call: &Call) {
        let (now, is_down) = (self.rig.engine.clock(), self.standing.is_balancer_down);
        if !is_down {
            self.say(&format!("balancer: {:?} {}", call.action, call.job).to_lowercase());
        }
        self.rig.controller().hear_balancer(
            now,
            call,
            if is_down { Err("it is down".into()) } else { Ok(()) },
        );
    }

    /// Kinds of event, states and reason codes, never messages.
    pub(super) fn show_standing(&mut self) -> Outcome {
        let now = self.rig.engine.clock();
        let all = self.rig.controller().all_standing(now);
        let gone = self.standing.each.extract_if(.., |id, _| all.iter().all(|it| it.job.id != *id));
        gone.collect::<Vec<_>>().into_iter().for_each(|(id, _)| self.say(&format!("{id} is gone")));
        for standing in all {
            let (job, (mut seq, before)) =
                (&standing.job, self.standing.each.remove(&standing.job.id).unwrap_or_default());
            for event in parent_events(&self.rig.store, job.id, seq)? {
                self.say(&format!("{}: {}", job.name, event.kind));
                seq = event.seq;
            }
            let reason =
                job.why.reason.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
            let state = format!(
                "{} has {} of {} at revision {}{reason}",
                job.name, job.replicas.running, job.replicas.total, standing.revision
            );
            if state != before && standing.service.is_some() {
                self.say(&state);
            }
            self.standing.each.insert(job.id, (seq, state));
        }
        Ok(())
    }
}
