//! What each spelling in a job file is lowered into, and what the evaluators make of that.

use ganger_spec::{Span, TaskIx};

use crate::{
    Plan, Submission,
    rules::{
        Action, Basis, Extent, Failure, FailureKind, GangFate, Goal, Occasion, Progress, Rule,
        Spent, Status, Success, Tally,
    },
};

const TASK: TaskIx = TaskIx(0);

/// A job of one task with four replicas. Each argument has further fields, in JSON.
fn plan(of_task: &str, of_job: &str) -> Plan {
    let with_comma =
        |fields: &str| if fields.is_empty() { String::new() } else { format!(", {fields}") };
    let task = format!(r#"{{"run": "true", "replicas": 4{}}}"#, with_comma(of_task));
    lower(&format!(r#"{{"name": "job", "tasks": {{"work": {task}}}{}}}"#, with_comma(of_job)))
}

fn lower(job: &str) -> Plan {
    let job = serde_json::from_str(job).unwrap_or_else(|error| panic!("{job}: {error}"));
    Plan::new(Submission::bare(job))
}

fn action_in_words(action: Action) -> String {
    match action {
        Action::Retry(backoff) => format!("Retry from {}", backoff.first),
        Action::Restart(Extent::Replica(backoff)) => {
            format!("Restart(Replica) from {}", backoff.first)
        }
        _ => format!("{action:?}"),
    }
}

fn rule_in_words(rule: &Rule) -> String {
    let mut words = match rule.when.occasion {
        Occasion::Trigger(trigger) => format!("{trigger:?}"),
        occasion => format!("{occasion:?}"),
    };
    for code in (0..=255).filter(|code| rule.when.exit.contains(*code)) {
        words += &format!(" {code}");
    }
    if let Some(after) = rule.when.after {
        words += &format!(" for {after}");
    }
    words += &format!(": {}", action_in_words(rule.action));
    if let Some(budget) = rule.budget {
        words += &format!(", after {} {:?} {:?}", budget.limit, budget.counter, budget.then);
    }
    words
}

#[test]
fn each_way_to_handle_a_failure_is_a_spelling_of_rules() {
    let restart_job = r#""policies": [{"on": "replica_failed", "do": "restart_job"}]"#;
    let restart_partition = r#""policies": [{"on": "evicted", "do": "restart_partition"}]"#;
    #[rustfmt::skip]
    let table: &[(&str, &str, &[&str])] = &[
        ("", "", &[]),
        (r#""retries": 2"#, "", &["AttemptFailed: Retry from 1s, after 2 Retries Fail"]),
        (r#""retries": 2, "retry_on": ["3-5"], "backoff": "5s""#, "",
            &["AttemptFailed 3 4 5: Retry from 5s, after 2 Retries Fail"]),
        (r#""retries": 2, "share_retries": true"#, "",
            &["AttemptFailed: Retry from 1s, after 2 SharedRetries Fail"]),
        (r#""on_lost": "fail""#, "", &["Lost: GiveUp, after 0 Losses GiveUp"]),
        (r#""allow_failure": true"#, "", &["ReplicaFailed: Tolerate"]),
        (r#""gang": {}, "retries": 1"#, "", &[
            "AttemptFailed: Retry from 1s, after 1 SharedRetries Fail",
            "Retrying: RestartGang",
            "FailureCounts: BreakGang",
        ]),
        (r#""gang": {"restart": "member", "min": 3}"#, "",
            &["FailureCounts: GoOn, after 1 FailedInTask BreakGang"]),
        (r#""gang": {"restart": "member", "tolerant": true}"#, "", &[]),
        (r#""team": {"standbys": 1}"#, "", &["ReplicaFailed: Tolerate, after 1 Standbys GoOn"]),
        ("", r#""max_failures": 2"#, &["FailureCounts: GoOn, after 2 FailedInJob FailJob"]),
        ("", restart_job, &["ReplicaFailed: Restart(Job)"]),
        (restart_job, r#""max_restarts": 3"#,
            &["ReplicaFailed: Restart(Job), after 3 Restarts OutOfRestarts"]),
        (r#""policies": [{"on": "evicted", "do": "restart_replica", "uncounted": true}]"#,
            r#""max_restarts": 3"#, &["Evicted: Restart(Replica) from 1s"]),
        (r#""partition_size": 2"#, restart_partition, &["Evicted: Restart(Partition(2))"]),
        ("", restart_partition, &["Evicted: Restart(Task)"]),
        // A task's own policies come before the job's, and both before its retries.
        (r#""retries": 1, "policies": [{"on": "pending", "after": "1m", "do": "fail_job"}]"#,
            r#""policies": [{"on": "attempt_failed", "exit": ["42"], "do": "fail"}]"#, &[
            "Pending for 1m: FailJob",
            "AttemptFailed 42: Fail",
            "AttemptFailed: Retry from 1s, after 1 Retries Fail",
        ]),
    ];
    for (of_task, of_job, expected) in table {
        let plan = plan(of_task, of_job);
        let rules =
            plan.failure_rules(TASK).own_rules().iter().chain(plan.failure.of_job().own_rules());
        assert_eq!(Vec::from_iter(rules.map(rule_in_words)), *expected, "{of_task} {of_job}");
    }
}

#[test]
fn tasks_with_the_same_rules_share_them_and_a_sidecar_gets_none_of_the_jobs_policies() {
    let plan = lower(
        r#"{"name": "job", "policies": [{"on": "task_failed", "do": "fail_job"}], "tasks": {
            "one": {"run": "true"}, "proxy": {"run": "true", "sidecar": true}, "two": {"run": "true"}}}"#,
    );
    let [one, proxy, two] = [0, 1, 2].map(|task| plan.failure_rules(TaskIx(task)).own_rules());
    assert_eq!((one.len(), proxy.len()), (1, 0));
    assert!(std::ptr::eq(one, two));
}

/// Fails one replica in each of these ways in turn, and says what follows each time.
fn responses(plan: &Plan, failures: &[(FailureKind, Option<u8>)]) -> Vec<String> {
    let mut spent = Spent::default();
    let mut all = Vec::new();
    for &(kind, exit) in failures {
        let failure = Failure { kind, exit, is_wanted: true, policies_apply: true };
        let response = plan.failure_rules(TASK).respond(failure, &mut spent);
        let mut words = match response.retry_in {
            Some(Span::ZERO) => "again".to_owned(),
            Some(delay) => format!("again in {delay}"),
            None if response.is_tolerated => "tolerated".to_owned(),
            None => "failed".to_owned(),
        };
        for rule in response.policies {
            words += &format!(", {}", action_in_words(rule.action));
        }
        if response.gang != GangFate::GoesOn {
            words += &format!(", gang {:?}", response.gang);
        }
        all.push(words);
    }
    all
}

#[test]
fn a_failure_escalates_until_a_rule_stops_it() {
    const LOST: (FailureKind, Option<u8>) = (FailureKind::Lost, None);
    const STUCK: (FailureKind, Option<u8>) = (FailureKind::Abandoned, None);
    const FATAL: (FailureKind, Option<u8>) = (FailureKind::Fatal, None);
    let exit = |code| (FailureKind::Own, Some(code));
    let check = |of_task: &str, failures: &[_], expected: &[&str]| {
        assert_eq!(responses(&plan(of_task, ""), failures), expected, "{of_task}");
    };
    let policy =
        |on: &str, action: &str| format!(r#""policies": [{{"on": "{on}", "do": "{action}"}}]"#);

    check("", &[exit(1)], &["failed"]);
    check(r#""retries": 2"#, &[exit(1); 3], &["again in 1s", "again in 2s", "failed"]);
    check(r#""retries": 2, "retry_on": ["75"]"#, &[exit(75), exit(1)], &["again in 1s", "failed"]);
    check(r#""allow_failure": true"#, &[exit(1), STUCK], &["tolerated", "failed"]);
    check(
        r#""gang": {}, "retries": 1"#,
        &[exit(1); 2],
        &["again in 1s, gang Restarts", "failed, gang Breaks"],
    );

    // Losses have a budget of their own, unless a policy charges them to the retries.
    check("", &[LOST; 6], &["again", "again", "again", "again", "again", "failed"]);
    check(r#""retries": 1"#, &[LOST, exit(1)], &["again", "again in 1s"]);
    check(&policy("evicted", "retry"), &[LOST], &["failed, UseRetries"]);

    // A restart renews the retries.
    check(
        &format!(r#""retries": 1, {}"#, policy("replica_failed", "restart_task")),
        &[exit(1); 3],
        &["again in 1s", "again, Restart(Task)", "again in 1s"],
    );

    // A restart without the replica would be no restart, so the job fails instead.
    check(
        &format!(r#""on_lost": "fail", {}"#, policy("evicted", "restart_job")),
        &[LOST],
        &["failed, FailJob"],
    );
    check(
        &policy("replica_failed", "restart_job"),
        &[STUCK, FATAL],
        &["failed, FailJob", "failed"],
    );
}

fn goal_in_words(goal: &Goal) -> String {
    let Goal::Quota(quota) = goal else { return format!("{goal:?}") };
    let mut words = format!("{} of {}", quota.needed, quota.chosen);
    if quota.waits {
        words += ", waiting";
    }
    if let Some(linger) = quota.linger {
        words += &format!(", lingering {linger}");
    }
    words
}

#[test]
fn each_way_to_succeed_is_a_spelling_of_goals() {
    #[rustfmt::skip]
    let table: &[(&str, &str, &[&str])] = &[
        ("", "", &["MainTasks"]),
        (r#""team": {}"#, "", &["Team", "MainTasks"]),
        ("", r#""succeed_when": [{"count": 3}]"#, &["3 of 4", "MainTasks"]),
        ("", r#""succeed_when": [{"indexes": "0-1", "wait": true}, {"linger": "5s"}]"#,
            &["2 of 2, waiting", "4 of 4, lingering 5s", "MainTasks"]),
        (r#""policies": [{"on": "replica_succeeded", "do": "succeed_job"}]"#,
            r#""succeed_when": [{"count": 3}]"#, &["Declared", "3 of 4", "MainTasks"]),
    ];
    for (of_task, of_job, expected) in table {
        let goals = Vec::from_iter(plan(of_task, of_job).success.goals().map(goal_in_words));
        assert_eq!(goals, *expected, "{of_task} {of_job}");
    }
}

#[test]
fn the_first_goal_that_is_met_decides() {
    let running = Progress::default();
    let ended = Progress { main_tasks_have_ended: true, ..running };
    let check = |plan: &Plan, progress: Progress, expected| {
        let success = plan.success.evaluate(progress, |_| progress.main_tasks_have_ended);
        assert_eq!(success, expected, "{progress:?}");
    };

    let plain = plan("", "");
    check(&plain, running, Success::NotMet);
    check(&plain, ended, Success::Met(Basis::MainTasks));

    let team = plan(r#""team": {}"#, "");
    check(&team, Progress { team: Status::Met, ..running }, Success::Met(Basis::Team));
    check(&team, Progress { team: Status::OutOfReach, ..ended }, Success::OutOfReach(Basis::Team));

    let policy = plan(r#""policies": [{"on": "replica_succeeded", "do": "succeed_job"}]"#, "");
    check(&policy, running, Success::NotMet);
    check(&policy, Progress { is_declared: true, ..running }, Success::Met(Basis::Declared));

    let quotas = plan("", r#""succeed_when": [{"count": 2, "linger": "5s"}, {"count": 3}]"#);
    let tallies = |succeeded, failed| [Tally { succeeded, failed }; 2];
    let lingering = Progress { is_lingering: true, ..running };
    check(&quotas, Progress { tallies: &tallies(1, 2), ..running }, Success::NotMet);
    check(
        &quotas,
        Progress { tallies: &tallies(1, 3), ..running },
        Success::OutOfReach(Basis::Quota),
    );
    check(
        &quotas,
        Progress { tallies: &tallies(1, 0), ..ended },
        Success::OutOfReach(Basis::Quota),
    );
    check(&quotas, Progress { tallies: &tallies(2, 0), ..lingering }, Success::MetOnceOthersEnd);
    check(&quotas, Progress { tallies: &tallies(2, 0), ..running }, Success::Met(Basis::Quota));
    check(&quotas, Progress { tallies: &tallies(3, 0), ..lingering }, Success::Met(Basis::Quota));
}
