//! Carries out the calls to services' balancers.

use std::{
    collections::{HashMap, VecDeque},
    env,
    path::Path,
    sync::Arc,
    time::Instant,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use ganger_api::{Error, word};
use ganger_linux::Account;
use ganger_services::service::Call;
use ganger_spec::{Balancer, ByteBudget, Command, Env, JobId};
use serde_json::json;
use tracing::Instrument;

use super::{command, post::Poster};
use crate::{os::blocking, term::Term};

/// Makes each service's calls one at a time, in order. The controller orders them so too, but after
/// a recovery it may order a call beside one that it has forgotten.
pub async fn serve(term: &Arc<Term>, poster: &Poster) {
    let mut calls = term.balancer_calls.lock().await;
    // A service has an entry, with the calls that wait, while one of its calls is under way.
    let mut waiting = HashMap::<JobId, VecDeque<Call>>::new();
    let mut under_way = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(call) = calls.recv() => match waiting.get_mut(&call.service.id) {
                Some(queue) => queue.push_back(call),
                None => {
                    waiting.insert(call.service.id, VecDeque::new());
                    under_way.push(call_and_report(term, poster, call));
                }
            },
            Some(service) = under_way.next() => {
                match waiting.get_mut(&service).and_then(VecDeque::pop_front) {
                    Some(call) => under_way.push(call_and_report(term, poster, call)),
                    None => drop(waiting.remove(&service)),
                }
            }
            else => return,
        }
    }
}

/// Makes a call, tells the controller how it went, and returns the call's service.
async fn call_and_report(term: &Term, poster: &Poster, call: Call) -> JobId {
    let service = call.service.id;
    let span =
        tracing::debug_span!("balancer", %service, action = %word(call.action), index = call.index);
    let began = Instant::now();
    let outcome = call_balancer(&call, poster).instrument(span.clone()).await;
    // The error is left out, since it quotes what the user's command wrote. The service shows it.
    let succeeded = outcome.is_ok();
    tracing::debug!(parent: &span, succeeded, duration = ?began.elapsed(), "called");
    let report = term.controller.commit(move |controller, now| {
        controller.report_balancer_call(now, &call, outcome);
        Ok(())
    });
    // If this fails, the controller recovers and asks again.
    let _ = report.await;
    service
}

async fn call_balancer(call: &Call, poster: &Poster) -> Result<(), String> {
    let Call { service, action, index, address, members, .. } = call;
    match &call.definition.balancer {
        Some(Balancer { run: Some(run), .. }) => command::run(&mut prepare(call, run).await?).await,
        Some(Balancer { http: Some(url), .. }) => {
            let body = json!({
                "action": action,
                "service": service.name,
                "index": index,
                "address": address,
                "members": members,
            });
            poster.post(url, &[], body.to_string()).await
        }
        _ => Ok(()),
    }
}

/// A balancer's command, with the service's folder, variables and account.
async fn prepare(call: &Call, run: &Command) -> Result<tokio::process::Command, String> {
    let submission = &call.definition.submission;
    let spec = &submission.spec;
    let own =
        ["PATH", "HOME"].into_iter().filter_map(|name| Some((name.into(), env::var(name).ok()?)));
    let mut variables: Env = own.chain(submission.captured_env()).chain(spec.env.clone()).collect();
    let members: Vec<_> = call.members.iter().map(ToString::to_string).collect();
    let of_call = [
        ("GANGER_ACTION", word(call.action)),
        ("GANGER_SERVICE", call.service.name.to_string()),
        ("GANGER_INDEX", call.index.to_string()),
        ("GANGER_ADDRESS", call.address.to_string()),
        ("GANGER_MEMBERS", members.join(" ")),
    ];
    variables.extend(of_call.map(|(name, value)| (name.into(), value)));
    let words: Vec<_> = match run {
        Command::Shell(script) => ganger_spec::Shell::from(spec.shell.as_deref()).words(script),
        Command::Argv(words) => {
            Command::expand(words, &ByteBudget::for_exec(), |name| variables.get(name))
                .map_err(|error| format!("it could not start: {error}"))?
        }
    };
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(variables);
    // A container's working folder means nothing on this machine.
    let workdir = if spec.needs_containers() { None } else { spec.workdir.as_deref() };
    let folder = Path::new(&submission.folder).join(workdir.unwrap_or("."));
    match submission.run_as.clone() {
        Some(run_as) => {
            let account = blocking(move || Account::for_job(&run_as).map_err(Error::forbidden));
            account.await.map_err(|error| error.message)?.confine(command.as_std_mut(), &folder);
        }
        None => {
            command.current_dir(folder);
        }
    }
    Ok(command)
}
