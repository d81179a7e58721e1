//! From a job's plan to the template and the launch that a keeper is sent.

use std::sync::Arc;

use ganger_engine::{Quotas, Start, Stop};
use ganger_spec::{Command, Env, Port, Probe, Shell};
use ganger_task_env::Identity;

use super::log_path::log_path;
use crate::{
    child::{Check, ExecEnv, Program, StopRule},
    gpu::Devices,
    pod::{PeerTable, PodSpec, job_folder, needs_runner},
    protocol::{Launch, ReportStart, Template, Work},
    state::within,
    variables::{LOG_FILE_VARIABLE, inherited},
};

impl Template {
    pub fn of(start: &Start, peers: &Arc<PeerTable>, quotas: &Quotas) -> Self {
        let submission = &start.plan.submission;
        let task = start.plan.task(start.task);
        let stop = Stop::of(task);
        let mut memory = start.memory_limit();
        // A keeper of a shared server is root, which makes no connection for a user.
        let has_probe_of_user = submission.run_as.is_some() && task.ready.is_some();
        let has_files = start.has_files_to_move() || start.writes_items();
        let (exec_env, work) = if has_files || has_probe_of_user || needs_runner(task, peers) {
            let spec = PodSpec::of(start, peers, stop);
            let contained = spec.own.contained;
            // The runtime limits its containers, and must not be limited itself.
            if contained {
                memory = None;
            }
            let lingers = contained || spec.has_outputs() || spec.writes_items;
            let spec = serde_json::to_string(&spec).expect("it holds only plain data");
            (ExecEnv::new(Env::new(), "/".into()), Work::Pod { spec, lingers, contained })
        } else {
            plain(start)
        };
        let report_start = match ganger_task_env::service_port(start) {
            Some(_) if !task.is_pod() => ReportStart::WithAddress,
            None if !start.plan.is_helper(start.task) => ReportStart::IfItLasts,
            _ => ReportStart::AtOnce,
        };
        let log_limit = submission.spec.log_limit;
        Self {
            job: start.job,
            task: start.task,
            exec_env,
            work,
            memory,
            log_limit,
            disk_quota: submission.run_as.as_ref().and_then(|owner| quotas.of(&owner.name)),
            workdir: within(&job_folder(submission), task.workdir.as_deref()),
            stop,
            stop_rule: StopRule::new(task.is_from_manifest()),
            report_start,
            run_as: submission.run_as.clone(),
            snapshot: submission.snapshot.clone(),
            settings: submission.settings.clone(),
        }
    }
}

/// The environment and the work of a task that needs no runner.
fn plain(start: &Start) -> (ExecEnv, Work) {
    let submission = &start.plan.submission;
    let task = start.plan.task(start.task);
    let mut env = inherited(submission);
    env.extend(ganger_task_env::defaults(start, &env));
    env.extend(submission.spec.env.clone());
    env.extend(task.env.clone());
    let workdir = within(&job_folder(submission), task.workdir.as_deref());
    let shell = Shell::of(task, &submission.spec);
    let program = |command: &Command| match command {
        Command::Shell(text) => Program::Script {
            shell: shell.name().map(String::from),
            text: shell.ending_at(task.stop_signal, text),
        },
        Command::Argv(words) => Program::Words(words.clone()),
    };
    let check = task.ready.as_ref().map(|probe| match probe {
        Probe::Tcp(Port::Number(port)) => Check::Tcp(*port),
        Probe::Tcp(Port::Named(_)) => unreachable!("a task with a named port has a runner"),
        Probe::Http(url) => Check::Http(url.clone()),
        Probe::Run(command) => Check::Run(program(command)),
    });
    (ExecEnv::new(env, workdir), Work::Plain { program: program(&task.run), check })
}

impl Launch {
    pub fn of(start: &Start, gpus: &Devices, has_runner: bool) -> Self {
        let mut env = ganger_task_env::variables(start);
        env.extend(gpus.variables(&start.devices));
        if let Some(path) = log_path(start, &env) {
            env.insert(LOG_FILE_VARIABLE.into(), path);
        }
        let identity = if has_runner { Some(Identity::of(start).into()) } else { None };
        let Start { attempt, allocation, index, number, .. } = *start;
        Self { attempt, allocation, index, number, env, identity }
    }
}
