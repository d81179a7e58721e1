//! How tasks reach the controller, and what a job needs for that.

use std::fs;

use anyhow::Context;
use ganger_api::Error;
use ganger_client::net::{Address, Trust};
use ganger_core::{Contact, Submission};
use ganger_spec::Mount;

use crate::{Listen, server_state::ServerState};

pub fn on_socket(socket: &std::path::Path) -> Contact {
    Contact { url: format!("unix:{}", socket.display()), authorities: None, name: None }
}

/// How pods reach the controllers, if they can.
///
/// Tasks trust what controllers trust of one another, or else the server's own chain.
pub fn over_tcp(
    listen: &Listen,
    advertised: Option<&Address>,
    trust: &Trust,
) -> anyhow::Result<Option<Contact>> {
    let reachable = advertised.filter(|address| !address.is_loopback());
    let Some(address) = listen.for_tasks.as_ref().or(reachable) else { return Ok(None) };
    let mut authorities = None;
    if address.uses_tls {
        let own_chain = listen.certificate.as_ref().map(|certificate| &certificate.chain_file);
        let file = trust.ca_file.as_ref().or(own_chain);
        let file = file.with_context(|| format!("tasks need --tls-ca to trust {address}"))?;
        let pem =
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        authorities = Some(certificates_in(&pem));
    }
    Ok(Some(Contact { url: address.to_string(), authorities, name: trust.server_name.clone() }))
}

/// The certificates of a PEM file, which may hold a key as well.
fn certificates_in(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    bodies.map(|(body, _)| format!("{BEGIN}{body}{END}\n")).collect()
}

/// Gives a job with a team the way to the controller.
pub fn provide(submission: &mut Submission, server: &ServerState) -> Result<(), Error> {
    let spec = &mut submission.spec;
    let Some(task) = spec.tasks.values_mut().find(|task| task.team.is_some()) else {
        return Ok(());
    };
    submission.contact = Some(server.contact.clone().ok_or_else(|| {
        Error::invalid(format!(
            "{} has a team, whose pods must reach the controller; serve with --listen, and with \
             --task-url if that is not the address to use",
            spec.name
        ))
    })?);
    if server.engine.runs_tasks_here() && task.image.is_some() {
        let folder = server.task_socket().parent().map(|folder| folder.display().to_string());
        let at = folder.clone().unwrap_or_default();
        task.mounts.push(Mount { at, host: folder, read_only: true, ..Mount::default() });
        task.env.insert(ganger_task_env::HOST_VARIABLE.into(), "$(@host)".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_beside_the_certificate_is_not_handed_to_tasks() {
        let block = |kind| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
        let pem = [block("PRIVATE KEY"), block("CERTIFICATE"), block("PRIVATE KEY")].concat();
        assert_eq!(super::certificates_in(&pem), block("CERTIFICATE"));
    }
}
