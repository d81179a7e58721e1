//! How tasks reach the controller, and what a job needs for that.

use std::fs;

use anyhow::Context;
use ganger_api::Error;
use ganger_client::net::{Address, Trust};
use ganger_core::{Contact, Submission};
use ganger_spec::Mount;

use crate::{Listen, host::Host};

pub fn on_socket(socket: &std::path::Path) -> Contact {
    Contact { url: format!("unix:{}", socket.display()), authorities: None, name: None }
}

/// Tasks trust what controllers trust of one another, or else the server's own chain.
pub fn over_tcp(
    listen: &Listen,
    advertised: Option<&Address>,
    trust: &Trust,
) -> anyhow::Result<Option<Contact>> {
    let Some(address) = listen.for_tasks.as_ref().or(advertised.filter(|it| !it.is_loopback()))
    else {
        return Ok(None);
    };
    let file = trust.ca_file.as_ref().or(listen.certificate.as_ref().map(|it| &it.chain_file));
    let read = |file: &std::path::PathBuf| {
        let pem =
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        anyhow::Ok(certificates_in(&pem))
    };
    let authorities = file.filter(|_| address.uses_tls).map(read).transpose()?;
    anyhow::ensure!(
        authorities.is_some() || !address.uses_tls,
        "tasks need --tls-ca to trust {address}"
    );
    Ok(Some(Contact { url: address.to_string(), authorities, name: trust.server_name.clone() }))
}

/// A file may hold the key as well.
fn certificates_in(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    bodies.map(|(body, _)| format!("{BEGIN}{body}{END}\n")).collect()
}

/// Gives a job with a team the way to the controller.
pub fn provide(submission: &mut Submission, host: &Host) -> Result<(), Error> {
    let spec = &mut submission.spec;
    let Some(task) = spec.tasks.values_mut().find(|task| task.team.is_some()) else {
        return Ok(());
    };
    submission.contact = Some(host.contact.clone().ok_or_else(|| {
        Error::invalid(format!(
            "{} has a team, whose pods must reach the controller; serve with --listen, and with \
             --task-url if that is not the address to use",
            spec.name
        ))
    })?);
    if host.engine.runs_tasks_here() && task.image.is_some() {
        let folder = host.task_socket().parent().map(|it| it.display().to_string());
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
