//! Carries out the calls to services' balancers.

use std::{
    collections::{HashMap, VecDeque},
    env,
    path::Path,
    sync::Arc,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use ganger_api::{Error, word};
use ganger_linux::Account;
use ganger_services::service::Call;
use ganger_spec::{Balancer, Command, Env, JobId, Room};
use serde_json::json;

use super::{command, post::Poster};
use crate::app::{App, blocking};

/// A controller that has recovered may order a call beside one that it has forgotten, so each
/// service's calls are put in a line here too.
pub async fn serve(app: &Arc<App>, poster: &Poster) {
    let mut calls = app.balancer_calls.lock().await;
    let (mut lines, mut open) = (HashMap::<JobId, VecDeque<Call>>::new(), FuturesUnordered::new());
    let make = async |call: Call| {
        let (service, outcome) = (call.service.id, tell(&call, poster).await);
        let hear = move |control: &mut crate::driver::Control, now| {
            control.hear_balancer(now, &call, outcome);
            Ok(())
        };
        // If this fails, the controller recovers and asks again.
        let _ = app.driver.change_then(hear, |_, ()| Ok(())).await;
        service
    };
    loop {
        tokio::select! {
            Some(call) = calls.recv() => match lines.get_mut(&call.service.id) {
                Some(line) => line.push_back(call),
                None => {
                    lines.insert(call.service.id, VecDeque::new());
                    open.push(make(call));
                }
            },
            Some(service) = open.next() => match lines.get_mut(&service).and_then(VecDeque::pop_front) {
                Some(call) => open.push(make(call)),
                None => drop(lines.remove(&service)),
            },
            else => return,
        }
    }
}

async fn tell(call: &Call, poster: &Poster) -> Result<(), String> {
    let Call { service, action, index, address, members, .. } = call;
    match &call.definition.balancer {
        Some(Balancer { run: Some(run), .. }) => command::run(&mut prepare(call, run).await?).await,
        Some(Balancer { http: Some(url), .. }) => {
            let body = json!({"action": action, "service": service.name, "index": index, "address": address, "members": members});
            poster.post(url, &[], body.to_string()).await
        }
        _ => Ok(()),
    }
}

async fn prepare(call: &Call, run: &Command) -> Result<tokio::process::Command, String> {
    let (submission, spec) = (&call.definition.submission, &call.definition.submission.spec);
    let own =
        ["PATH", "HOME"].into_iter().filter_map(|name| Some((name.into(), env::var(name).ok()?)));
    let mut variables: Env = own.chain(submission.captured_env()).chain(spec.env.clone()).collect();
    let members: Vec<_> = call.members.iter().map(ToString::to_string).collect();
    let told = [
        ("GANGER_ACTION", word(call.action)),
        ("GANGER_SERVICE", call.service.name.to_string()),
        ("GANGER_INDEX", call.index.to_string()),
        ("GANGER_ADDRESS", call.address.to_string()),
        ("GANGER_MEMBERS", members.join(" ")),
    ];
    variables.extend(told.map(|(name, value)| (name.into(), value)));
    let words: Vec<_> = match run {
        Command::Shell(script) => ganger_spec::Shell::from(spec.shell.as_deref()).words(script),
        Command::Argv(words) => {
            Command::expand(words, &Room::for_exec(), |name| variables.get(name))
                .map_err(|error| format!("it could not start: {error}"))?
        }
    };
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(variables);
    let workdir = spec.workdir.as_deref().filter(|_| !spec.needs_containers());
    let folder = Path::new(&submission.folder).join(workdir.unwrap_or("."));
    match submission.run_as.clone() {
        Some(run_as) => {
            let account = blocking(move || Account::for_job(&run_as).map_err(Error::forbidden));
            account.await.map_err(|error| error.message)?.confine(command.as_std_mut(), &folder);
        }
        None => _ = command.current_dir(folder),
    }
    Ok(command)
}
