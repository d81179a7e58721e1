//! Volcano's lifecycle policies, and its pods' `restartPolicy`.

use ganger_spec::{Action, ExitCodes, Policy, Span, SuccessRule, Trigger};

use crate::{
    pod::{Pod, RESTART_DELAY},
    read::Field,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    PodFailed,
    Exit(i32),
    PodEvicted,
    PodPending,
    TaskCompleted,
    TaskFailed,
    Unknown,
}

const EVENTS: [(&str, Event); 6] = [
    ("PodFailed", Event::PodFailed),
    ("PodEvicted", Event::PodEvicted),
    ("PodPending", Event::PodPending),
    ("TaskCompleted", Event::TaskCompleted),
    ("TaskFailed", Event::TaskFailed),
    ("Unknown", Event::Unknown),
];

const ACTIONS: [(&str, Option<Action>); 8] = [
    ("AbortJob", Some(Action::SuspendJob)),
    ("TerminateJob", Some(Action::CancelJob)),
    ("CompleteJob", Some(Action::SucceedJob)),
    ("RestartJob", Some(Action::RestartJob)),
    ("RestartTask", Some(Action::RestartTask)),
    ("RestartPod", Some(Action::RestartReplica)),
    ("RestartPartition", Some(Action::RestartPartition)),
    ("ResumeJob", None),
];

/// One event of one entry.
pub struct Rule<'a> {
    event: Event,
    /// `None` matches, and does nothing.
    action: Option<Action>,
    timeout: Option<Span>,
    /// Where it is named, unless it comes of `*`.
    named_at: Option<Field<'a>>,
}

impl Rule<'_> {
    fn warn(&self, message: &str) {
        self.named_at.iter().for_each(|field| field.warn(message));
    }
}

pub fn read<'a>(list: &Field<'a>) -> Vec<Rule<'a>> {
    let (mut rules, mut seen) = (Vec::<Rule>::new(), Vec::new());
    let allowed = [&EVENTS.map(|(name, _)| name)[..], &["*", "JobUpdated"]].concat();
    for entry in list.items() {
        let field = entry.get("action");
        let named = field.required_one_of(&ACTIONS.map(|(name, _)| name));
        let action = ACTIONS.iter().find(|(name, _)| Some(*name) == named).and_then(|it| it.1);
        if named == Some("ResumeJob") {
            field.warn("has no effect: events come only from a job that is not suspended");
        }
        let timeout = entry.get("timeout").duration().filter(|span| *span > Span::ZERO);
        let rule = |event, named_at| Rule { event, action, timeout, named_at };

        let mut events = entry.get("events").items();
        events.extend(Some(entry.get("event")).filter(Field::says_something));
        let code = entry.get("exitCode");
        let has_one = events.is_empty() == code.is_present();
        entry.require(has_one, "needs either `event`, `events` or `exitCode`");
        if let Some(number) = code.int(i32::MIN..=i32::MAX) {
            code.require(number != 0, "0 is no failure");
            let is_new = rules.iter().all(|rule| rule.event != Event::Exit(number));
            code.require(is_new, "an earlier policy has this exit code");
            match number {
                1..=255 if is_new => rules.push(rule(Event::Exit(number), Some(code))),
                0..=255 => {}
                _ => code.warn("never matches: exit codes are from 1 to 255"),
            }
        }
        let earlier = seen.len();
        for field in events {
            let Some(name) = field.required_one_of(&allowed) else { continue };
            if let Some(position) = seen.iter().position(|known| *known == name) {
                field.require(position >= earlier, "an earlier policy has this event");
                continue;
            }
            seen.push(name);
            field.require(seen.len() == 1 || !seen.contains(&"*"), "`*` allows no other event");
            if name == "JobUpdated" {
                field.warn("is never raised");
            }
            let matching = EVENTS.iter().filter(|(known, _)| name == "*" || name == *known);
            rules.extend(matching.map(|it| rule(it.1, (name != "*").then(|| field.clone()))));
        }
    }
    rules
}

/// Gives the pod its task's policies and then the job's. Returns the rule that stands for
/// `TaskCompleted` with `CompleteJob`, if that applies.
pub fn apply(task: &Field, shared: &[Rule], pod: &mut Pod) -> Option<SuccessRule> {
    let field = pod.template.get("spec").get("restartPolicy");
    let restart = field.one_of(&["Always", "OnFailure", "Never"]).unwrap_or("Always");
    pod.restarts_in_place = restart != "Never";
    let max_retry = super::job::max_retry(task);
    if pod.restarts_in_place {
        (pod.task.retries, pod.task.backoff) = (max_retry, Some(RESTART_DELAY));
    }

    let own = read(&task.get("policies"));
    let (mut matched, mut success, mut last) = (Vec::new(), None, Vec::new());
    for (position, rule) in own.iter().chain(shared).enumerate() {
        let is_own = position < own.len();
        let trigger = match rule.event {
            Event::Unknown if is_own => Err("is raised only for the job's own policies"),
            Event::PodPending if rule.timeout.is_none() => Err("matches only with a `timeout`"),
            Event::TaskFailed if !pod.restarts_in_place && is_own => {
                Err("counts restarts, of which `restartPolicy: Never` has none; use PodFailed")
            }
            Event::TaskFailed if !pod.restarts_in_place => continue,
            Event::TaskCompleted if restart == "Always" => continue,
            Event::PodFailed | Event::Exit(_) if !pod.restarts_in_place => {
                Ok(Trigger::AttemptFailed)
            }
            Event::PodFailed | Event::Exit(_) | Event::TaskFailed => Ok(Trigger::ReplicaFailed),
            Event::PodEvicted => Ok(Trigger::Evicted),
            Event::PodPending => Ok(Trigger::Pending),
            Event::TaskCompleted => Ok(Trigger::TaskSucceeded),
            Event::Unknown => Ok(Trigger::GangShort),
        };
        let Ok(on) = trigger.inspect_err(|why| rule.warn(why)) else { continue };
        let is_exit = matches!(rule.event, Event::Exit(_));
        if matched.contains(&rule.event) || (is_exit && matched.contains(&Event::PodFailed)) {
            continue;
        }
        matched.push(rule.event);
        let Some(policy) = policy(rule, on, pod) else { continue };
        match rule.event {
            Event::TaskCompleted if policy == Policy::new(on, Action::SucceedJob) => {
                success =
                    Some(SuccessRule { tasks: vec![pod.task_name.clone()], ..<_>::default() });
            }
            Event::TaskFailed => {
                // Upstream raises it with the restart that reaches the limit.
                (pod.task.retries, pod.task.share_retries) = (max_retry - 1, true);
                pod.task.policies.push(policy);
            }
            // Upstream would restart the container for ever, so `TaskFailed` comes first.
            _ if on == Trigger::ReplicaFailed => last.push(policy),
            _ => pod.task.policies.push(policy),
        }
    }
    if !pod.task.share_retries {
        pod.task.policies.append(&mut last);
    }
    if restart == "Always" && pod.replicas > 0 {
        field.warn("is Always, which is the default, so the task never ends by itself");
        pod.restart_after_success();
    }
    success.filter(|_| pod.replicas > 0)
}

fn policy(rule: &Rule, on: Trigger, pod: &Pod) -> Option<Policy> {
    let mut action = rule.action?;
    if matches!(action, Action::RestartReplica | Action::RestartPartition) && !on.names_a_replica()
    {
        // `*` is not meant to restart a task for having succeeded, or to widen an action.
        rule.named_at.as_ref()?.warn("restarts the whole task, as it is no event of one replica");
        action = Action::RestartTask;
    }
    if action == Action::RestartPartition && pod.task.partition_size.is_none() {
        rule.warn("restarts the whole of a task that has no `partitionPolicy`");
    }
    let mut policy = Policy { after: rule.timeout, ..Policy::new(on, action) };
    match rule.event {
        Event::Unknown => policy.after = policy.after.or(Some(Span::secs(1))),
        Event::Exit(code) => policy.exit.extend(ExitCodes::between(code as u8, code as u8)),
        _ => {}
    }
    Some(policy)
}
