//! Volcano's lifecycle policies, and its pods' `restartPolicy`.

use ganger_spec::{
    Action, ExitCodes, Policy, Span, SuccessRule, Trigger, kubernetes::RestartInPlace,
};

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

/// One event of one entry of `policies`, and what follows it.
pub struct Rule<'a> {
    event: Event,
    /// A rule without an action still matches, and so hides later ones.
    action: Option<Action>,
    timeout: Option<Span>,
    /// Where the event is named, unless it comes of `*`.
    named_at: Option<Field<'a>>,
}

impl Rule<'_> {
    fn warn(&self, message: &str) {
        if let Some(field) = &self.named_at {
            field.warn(message);
        }
    }
}

/// The `maxRetry` of a job or a task. Zero means that it is not set.
pub(super) fn max_retry(holder: &Field) -> u32 {
    holder.get("maxRetry").count().filter(|count| *count > 0).unwrap_or(3)
}

pub fn read<'a>(list: &Field<'a>) -> Vec<Rule<'a>> {
    let mut rules = Vec::<Rule>::new();
    let mut seen = Vec::new();
    let allowed = [&EVENTS.map(|(name, _)| name)[..], &["*", "JobUpdated"]].concat();
    for entry in list.items() {
        let field = entry.get("action");
        let named = field.required_one_of(&ACTIONS.map(|(name, _)| name));
        let action =
            ACTIONS.iter().find(|(name, _)| Some(*name) == named).and_then(|(_, action)| *action);
        if named == Some("ResumeJob") {
            field.warn("has no effect: events come only from a job that is not suspended");
        }
        let timeout = entry.get("timeout").duration().filter(|span| *span > Span::ZERO);
        let rule = |event, named_at| Rule { event, action, timeout, named_at };

        let mut events = entry.get("events").items();
        let single = entry.get("event");
        if single.says_something() {
            events.push(single);
        }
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
            for (known, event) in EVENTS {
                if name == "*" {
                    rules.push(rule(event, None));
                } else if name == known {
                    rules.push(rule(event, Some(field.clone())));
                }
            }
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
    let max_retry = max_retry(task);
    if pod.restarts_in_place {
        pod.task.retries = max_retry;
        pod.task.backoff = Some(RESTART_DELAY);
    }

    let own = read(&task.get("policies"));
    let mut matched = Vec::new();
    let mut success = None;
    let mut last = Vec::new();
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
        let on = match trigger {
            Ok(on) => on,
            Err(why) => {
                rule.warn(why);
                continue;
            }
        };
        let is_exit = matches!(rule.event, Event::Exit(_));
        if matched.contains(&rule.event) || (is_exit && matched.contains(&Event::PodFailed)) {
            continue;
        }
        matched.push(rule.event);
        let Some(policy) = policy(rule, on, pod) else { continue };
        match rule.event {
            Event::TaskCompleted if policy == Policy::new(on, Action::SucceedJob) => {
                success = Some(SuccessRule {
                    tasks: vec![pod.task_name.clone()],
                    ..SuccessRule::default()
                });
            }
            Event::TaskFailed => {
                // Upstream raises it with the restart that reaches the limit.
                pod.task.retries = max_retry - 1;
                pod.task.share_retries = true;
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
    pod.kubelet_restarts = pod.restarts_in_place.then_some(RestartInPlace {
        after_success: restart == "Always",
        limit: pod.task.share_retries.then_some(max_retry),
        limit_is_for_job: false,
    });
    if restart == "Always" && pod.replicas > 0 {
        field.warn("is Always, which is the default, so the task never ends by itself");
        pod.restart_after_success();
    }
    if pod.replicas > 0 { success } else { None }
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
