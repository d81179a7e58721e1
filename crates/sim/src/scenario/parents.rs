//! A script's commands about services, schedules and templates.

use std::collections::BTreeMap;

use ganger_api::{Bounce, Error, Freeze, Lapse, Restrict, Rollback, Scale, Trigger};
use ganger_controller::{ParentCommand, parent_events};
use ganger_services::service::Call;
use ganger_spec::{JobId, Span};

use super::{Outcome, Player};

/// What the script's output has said of services and stored jobs so far.
#[derive(Default)]
pub(super) struct Shown {
    /// Each parent's last event and its state, by id.
    each: BTreeMap<JobId, (u64, String)>,
    is_balancer_down: bool,
}

impl Player {
    /// Obeys a command about a service or a stored job. Returns whether it was one.
    pub(super) fn obey_parent_command(
        &mut self,
        verb: &str,
        rest: &str,
        words: &[&str],
    ) -> Outcome<bool> {
        let value =
            |flag| words.iter().position(|word| *word == flag).and_then(|at| words.get(at + 1));
        let span = |flag| value(flag).map(|text| text.parse::<Span>()).transpose();
        let names_a_parent =
            words.first().is_some_and(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
        let now = self.rig.engine.clock();
        let command = match (verb, words) {
            ("apply", _) => return self.answer(|player| player.rig.apply(rest).map(drop)),
            ("balancer", [state]) => {
                self.parents.is_balancer_down = *state == "down";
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
                    Trigger { key: value("--key").map(|key| (*key).into()), ..Trigger::default() };
                return self.answer(|player| {
                    let job = player.rig.trigger(name, trigger)?;
                    player.shown.entry(job).or_default();
                    Ok(())
                });
            }
            _ if !names_a_parent => return Ok(false),
            ("bounce", _) => ParentCommand::Bounce(Bounce {
                index: value("--index").map(|index| index.parse()).transpose()?,
                incremental: words.contains(&"--incremental"),
                timeout: span("--timeout")?,
                key: None,
            }),
            ("scale", [_, count, ..]) => {
                ParentCommand::Scale(Scale { replicas: count.parse()?, span: span("--for")? })
            }
            ("suspend", _) => ParentCommand::Suspend(Lapse { span: span("--for")? }),
            ("resume", _) => ParentCommand::Resume(Lapse { span: span("--for")? }),
            ("rollback", _) => ParentCommand::Rollback(Rollback::default()),
            ("promote", _) => ParentCommand::Promote,
            ("cancel", _) => ParentCommand::Cancel,
            ("retry", _) => ParentCommand::Retry,
            ("rm", _) => ParentCommand::Remove,
            _ => return Ok(false),
        };
        self.answer(|player| player.rig.command_parent(words[0], command).map(drop))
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
        let now = self.rig.engine.clock();
        let is_down = self.parents.is_balancer_down;
        if !is_down {
            self.say(&format!("balancer: {:?} {}", call.action, call.job).to_lowercase());
        }
        self.rig.controller().report_balancer_call(
            now,
            call,
            if is_down { Err("it is down".into()) } else { Ok(()) },
        );
    }

    /// Shows what has changed. It gives kinds of event, states and reason codes, never messages.
    pub(super) fn show_parents(&mut self) -> Outcome {
        let now = self.rig.engine.clock();
        let all = self.rig.controller().parents(now);
        let gone =
            self.parents.each.extract_if(.., |id, _| all.iter().all(|parent| parent.job.id != *id));
        for (id, _) in gone.collect::<Vec<_>>() {
            self.say(&format!("{id} is gone"));
        }
        for parent in all {
            let job = &parent.job;
            let (mut seq, before) = self.parents.each.remove(&job.id).unwrap_or_default();
            for event in parent_events(&self.rig.store, job.id, seq)? {
                self.say(&format!("{}: {}", job.name, event.kind));
                seq = event.seq;
            }
            let reason =
                job.why.reason.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
            let state = format!(
                "{} has {} of {} at revision {}{reason}",
                job.name, job.replicas.running, job.replicas.total, parent.revision
            );
            if state != before && parent.service.is_some() {
                self.say(&state);
            }
            self.parents.each.insert(job.id, (seq, state));
        }
        Ok(())
    }
}
