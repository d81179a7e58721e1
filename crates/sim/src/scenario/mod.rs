//! Plays a script, and writes under each command the decisions that it caused.
//!
//! A command follows `> `, and goes on in lines that begin with `| `. Lines that begin with `#`,
//! and empty ones, are kept. All others are output, and are written anew. `docs/testing.md` lists
//! the commands.

mod parents;

use std::{collections::BTreeMap, error::Error};

use ganger_controller::{find_part, load};
use ganger_core::{AttemptId, Command, Exit, NodeCommand, NodeInfo, Report};
use ganger_spec::{JobId, Name, Span};

use crate::{
    engine::{Behaviour, Engine, Refusal, plain_node},
    rig::{EPOCH, Label, Request, Rig, STEPS_AT_ONCE, state_name},
};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The script with its output as it is now.
pub fn play(script: &str) -> Outcome<String> {
    let scripted = |start: &ganger_core::Start| Behaviour {
        refused: (start.node.as_str() == "picky").then_some(Refusal::ThisNode),
        runs_for: None,
        exit: Exit::Code(0),
        ready_after: None,
        obeys_after: None,
        killable: true,
        writes_output: start.plan.task_name(start.task).as_str() == "chatty",
    };
    let rig = Rig::new(Engine::new(EPOCH, scripted));
    let mut player = Player {
        rig,
        is_down: false,
        is_holding: false,
        shown: BTreeMap::new(),
        parents: parents::Shown::default(),
        output: String::new(),
    };
    let mut lines = script.lines().peekable();
    while let Some(line) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '>']) {
            player.say(line);
        }
        let Some(mut command) = line.strip_prefix("> ").map(str::to_owned) else { continue };
        while let Some(more) = lines.next_if(|line| line.starts_with("| ")) {
            player.say(more);
            command = format!("{command}\n{}", &more[2..]);
        }
        player.obey(&command).map_err(|error| format!("{line}: {error}"))?;
        player.settle()?;
    }
    Ok(player.output)
}

/// A script being played: the rig, and what the output has said so far.
struct Player {
    rig: Rig,
    is_down: bool,
    /// Reports stay with the engine until `settle`.
    is_holding: bool,
    shown: BTreeMap<JobId, String>,
    parents: parents::Shown,
    output: String,
}

impl Player {
    fn say(&mut self, line: &str) {
        self.output.extend([line, "\n"]);
    }

    fn obey(&mut self, command: &str) -> Outcome {
        let (verb, rest) = command.split_once([' ', '\n']).unwrap_or((command, ""));
        let words: Vec<_> = rest.split_whitespace().collect();
        if self.obey_parent_command(verb, rest, &words)? {
            return Ok(());
        }
        match (verb, words.as_slice()) {
            ("node", [name, amounts @ ..]) => self.rig.engine.add_node(node(name, amounts)?),
            ("nodes", []) => {
                for node in self.rig.controller().core().nodes() {
                    self.say(&format!("{} {}", node.name, node.state.as_str()));
                }
            }
            ("cordon", [name]) => self.request(Request::Node(name.parse()?, NodeCommand::Cordon)),
            ("uncordon", [name]) => {
                self.request(Request::Node(name.parse()?, NodeCommand::Uncordon))
            }
            ("drain", [name, within]) => self.request(Request::Node(
                name.parse()?,
                NodeCommand::Drain { within: within.parse()? },
            )),
            ("priority", [job, priority]) => self
                .request(Request::Command(job.parse()?, Command::SetPriority(priority.parse()?))),
            ("update", [job, ..]) => {
                let update = serde_json::from_str(&rest[job.len()..])?;
                self.request(Request::Update(job.parse()?, update));
            }
            ("retry", [job, _, ..]) => {
                let request = serde_json::from_str(&rest[job.len()..])?;
                self.request(Request::Retry(job.parse()?, request));
            }
            ("suspend", [job, "--if-waiting"]) => {
                self.request(Request::Command(job.parse()?, Command::SuspendIfWaiting));
            }
            ("cancel", [job, task, indexes]) => {
                self.request(Request::CancelReplicas(
                    job.parse()?,
                    task.parse()?,
                    indexes.parse()?,
                ));
            }
            ("resize", [job, sizes @ ..]) => {
                let id = job.parse()?;
                let mut spec = load::plan(&self.rig.store, id)?.spec().clone();
                for size in sizes {
                    let (task, rest) = size.split_once('=').ok_or("a size is TASK=N")?;
                    let task = spec.tasks.get_mut(task).ok_or("no such task")?;
                    let (replicas, helper) = rest.split_once('@').unzip();
                    task.replicas = Some(replicas.unwrap_or(rest).parse()?);
                    if let Some(helper) = helper {
                        task.after.insert(helper.parse()?, ganger_spec::Condition::Ready);
                    }
                }
                self.request(Request::Resize(id, Box::new(spec)));
            }
            ("queue", _) => self.request(Request::Queues(vec![serde_json::from_str(rest)?])),
            ("cut", [name]) => self.rig.engine.cut_off(&name.parse()?),
            ("autoscaler", []) => self.rig.engine.offer_nodes(),
            ("blind", []) => self.rig.engine.reports.push(Report::Blind),
            ("see", []) => self.rig.engine.apply(ganger_core::Effect::Resync),
            ("unplug", [name]) => self.rig.engine.cut_power(&name.parse()?),
            ("remove", [name]) => self.rig.engine.remove_node(&name.parse()?),
            ("reconnect", [name]) => self.rig.engine.reconnect(&name.parse()?),
            ("ready", [attempt]) => self.rig.engine.become_ready(self.attempt(attempt)?),
            ("wedge", [attempt]) => self.rig.engine.make_unkillable(self.attempt(attempt)?),
            ("erase", [attempt]) => self.rig.engine.erase(self.attempt(attempt)?),
            ("lose", [attempt]) => {
                self.rig.engine.end(self.attempt(attempt)?, Exit::Lost("its keeper died".into()))
            }
            ("idle", [attempt, span]) => {
                let attempt = self.attempt(attempt)?;
                let usage = ganger_core::GpuUsage::default();
                let idle_for = span.parse()?;
                self.rig.engine.reports.push(Report::GpusSampled { attempt, usage, idle_for });
            }
            ("fill", [attempt]) => {
                self.rig.engine.end(self.attempt(attempt)?, Exit::DiskFull("it took it all".into()))
            }
            ("exhaust", [attempt]) => {
                self.rig.engine.end(self.attempt(attempt)?, Exit::OutOfMemory)
            }
            ("exit", [attempt, code]) => {
                self.rig.engine.end(self.attempt(attempt)?, Exit::Code(code.parse()?))
            }
            ("write", [attempt, items @ ..]) => {
                let attempt = self.attempt(attempt)?;
                self.rig.engine.items.files.insert(attempt, items.join("\n").into());
            }
            ("budget", [allowed]) => self.rig.engine.budget.allowed = allowed.parse()?,
            ("budget", ["is", "about", "to", "close"]) => {
                self.rig.engine.budget.is_about_to_close = true;
            }
            ("disk", ["hangs"]) => self.rig.engine.hang_disk(),
            ("disk", ["answers"]) => self.rig.engine.wake_disk(Ok(())),
            ("disk", ["fails"]) => self.rig.engine.wake_disk(Err("input/output error".into())),
            ("shortage", ["begins"]) => self.rig.engine.begin_shortage(),
            ("shortage", ["ends"]) => self.rig.engine.end_shortage(),
            ("clock", [way @ ("ahead" | "back"), span]) => {
                let micros = span.parse::<Span>()?.as_micros().cast_signed();
                self.rig.engine.date_skew.0 += if *way == "ahead" { micros } else { -micros };
            }
            ("advance", [span]) => self.advance(span.parse()?)?,
            ("crash", []) => {
                self.rig.controller = None;
                self.is_down = true;
            }
            ("recover", []) => {
                self.is_down = false;
                self.rig.engine.reports.clear();
            }
            ("lose", ["the", "store"]) => self.rig.lose_store(),
            ("delete", ["pods"]) => self.rig.engine.kept.clear(),
            ("hold", []) => self.is_holding = true,
            ("drop", ["withdrawals"]) => {
                self.rig.engine.reports.retain(|report| !matches!(report, Report::Withdrawn(_)));
            }
            ("settle", []) => self.is_holding = false,
            ("tasks", [job]) => self.show_tasks(job.parse()?)?,
            ("submit", _) => {
                let jobs = ganger_jobfile::parse(rest.as_bytes(), "job.yaml")
                    .map_err(|error| error.to_string())?;
                for spec in jobs {
                    self.request(Request::Submit { spec: Box::new(spec), key: None });
                }
            }
            (_, [target, flags @ ..]) => {
                let request = self.action(verb, target, flags == ["--force"])?;
                self.request(request);
            }
            _ => return Err("no such command".into()),
        }
        Ok(())
    }

    fn action(&self, verb: &str, target: &str, force: bool) -> Outcome<Request> {
        let mut path = target.split('/');
        let id = path.next().unwrap_or_default().parse()?;
        let task: Option<Name> = path.next().map(str::parse).transpose()?;
        let index = path.next().map(str::parse).transpose()?;
        Ok(match verb {
            "cancel" => {
                let part = find_part(&*load::plan(&self.rig.store, id)?, task.as_ref(), index)?;
                Request::Command(id, Command::Cancel { part, force })
            }
            "suspend" => Request::Command(id, Command::Suspend),
            "resume" => Request::Command(id, Command::Resume),
            "requeue" => Request::Command(id, Command::Requeue),
            "retry" => Request::Retry(id, ganger_api::Part { task, index }.into()),
            "rm" => Request::Remove(id),
            _ => return Err("no such command".into()),
        })
    }

    fn request(&mut self, request: Request) {
        match self.rig.request(request) {
            Ok(Some(id)) => {
                self.shown.entry(id).or_default();
            }
            Ok(None) => {}
            Err(error) => self.say(&format!("refused: {:?}", error.error)),
        }
    }

    /// The first running attempt whose label begins so.
    fn attempt(&self, prefix: &str) -> Outcome<AttemptId> {
        let mut running = self.rig.engine.running();
        let found = running.find(|(_, start)| Label(start).to_string().starts_with(prefix));
        Ok(found.ok_or("no such attempt is running")?.0)
    }

    fn advance(&mut self, span: Span) -> Outcome {
        let end = self.rig.engine.now + span;
        while let Some(next) = self.rig.next_event().filter(|next| *next <= end) {
            self.rig.engine.advance_to(next);
            self.settle()?;
        }
        self.rig.engine.advance_to(end);
        Ok(())
    }

    fn settle(&mut self) -> Outcome {
        if self.is_down {
            return Ok(());
        }
        for _ in 0..STEPS_AT_ONCE {
            let reports = if self.is_holding {
                Vec::new()
            } else {
                std::mem::take(&mut self.rig.engine.reports)
            };
            let now = self.rig.engine.clock();
            for report in reports {
                self.rig.controller().report(now, report);
            }
            let ganger_controller::Committed { effects, calls, .. } = self.rig.commit()?;
            let is_settled = effects.is_empty() && calls.is_empty();
            for call in &calls {
                self.make_call(call);
            }
            for effect in effects {
                if let Some(line) = self.rig.describe(&effect) {
                    self.say(&line);
                }
                self.rig.engine.apply(effect);
            }
            self.rig.engine.advance_to(self.rig.engine.now);
            if is_settled {
                self.show_jobs();
                return self.show_parents();
            }
        }
        Err("the controller spins without time passing".into())
    }

    /// Shows the jobs that have changed. It gives states and reason codes, never messages, so that
    /// rewording one breaks no script.
    fn show_jobs(&mut self) {
        for (id, before) in self.shown.clone() {
            let now = self.rig.job(id).map_or("gone".to_owned(), |job| {
                let reason = job.why.reason.filter(|code| code != "completed");
                format!(
                    "{}{}",
                    state_name(job.state),
                    reason.map(|code| format!(" ({code})")).unwrap_or_default()
                )
            });
            if now != before {
                self.say(&format!("job {id} {now}"));
                self.shown.insert(id, now);
            }
        }
    }

    fn show_tasks(&mut self, id: JobId) -> Outcome {
        let record = load::record(&self.rig.store, id)?.ok_or("no such job")?;
        let now = self.rig.engine.clock();
        for row in
            ganger_controller::replicas::page(&self.rig.store, now, record, &Default::default())?
                .replicas
        {
            let reason = row.latest.why.reason.map(|code| format!(" ({code})")).unwrap_or_default();
            let state = format!("{:?}", row.state).to_lowercase();
            self.say(&format!(
                "{}/{} {state}{reason}, attempts: {}",
                row.task, row.index, row.attempts
            ));
        }
        Ok(())
    }
}

fn node(name: &str, amounts: &[&str]) -> Outcome<NodeInfo> {
    let mut node = plain_node(name.parse()?, 1);
    for amount in amounts {
        match amount.split_once('=').ok_or("an amount is NAME=N")? {
            ("zone", zone) => {
                node.labels.insert("zone".into(), zone.into());
            }
            ("taint", taint) => node.shared.get_or_insert_default().taints.push(taint.into()),
            ("outside", cpu) => node.shared.get_or_insert_default().used.cpu = Some(cpu.parse()?),
            ("outside_gpu", gpu) => {
                node.shared.get_or_insert_default().used.gpu = Some(gpu.parse()?)
            }
            ("cpu", cpu) => node.cpu = cpu.parse()?,
            ("memory", memory) => node.memory = memory.parse()?,
            ("gpu", count) => {
                node.gpus = (0..count.parse::<u8>()?).map(|id| id.to_string()).collect()
            }
            (name, amount) => {
                node.named.insert(name.parse()?, amount.parse()?);
            }
        }
    }
    Ok(node)
}
