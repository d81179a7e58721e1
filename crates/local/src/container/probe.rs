//! One try of a network probe, made from inside a container's network namespace.
//!
//! The host has no route to a rootless container, and none to any container's loopback. Joining
//! a user namespace takes a process with one thread, so each try is a fresh image of our program.

use std::{
    env,
    fs::File,
    io,
    net::{IpAddr, Ipv4Addr},
    os::fd::AsFd,
    process::exit,
    time::Duration,
};

use rustix::thread::move_into_link_name_space;

use super::{arguments::NetworkConfig, running::Container};
use crate::{
    child::{Check, LOOPBACK, accepts, answers},
    process::OWN_IMAGE,
};

/// The first argument that makes the program such a probe.
pub const PROBE_ARG: &str = "__probe";

/// The command for a `tcp` or `http` probe: the container's pid, its address, a port or URL, and
/// the timeout in milliseconds.
pub fn words(
    container: &Container,
    network_config: &NetworkConfig,
    check: &Check,
    timeout: Duration,
) -> Vec<String> {
    let target = match check {
        Check::Tcp(port) => port.to_string(),
        // The names of peers mean nothing to the host's resolver.
        Check::Http(url) => with_host(url, |host| {
            match network_config.hosts.iter().find(|(name, _)| name == host) {
                Some((_, address)) => Some(*address),
                None if host == network_config.hostname => Some(Ipv4Addr::LOCALHOST),
                None => None,
            }
        }),
        Check::Run(_) => String::new(),
    };
    let address = network_config.address.map(|address| address.to_string()).unwrap_or_default();
    let pid = container.pid.to_string();
    let timeout = timeout.as_millis().to_string();
    vec![OWN_IMAGE.into(), PROBE_ARG.into(), pid, address, target, timeout]
}

pub fn probe_main() -> ! {
    let words: Vec<_> = env::args_os().skip(2).filter_map(|word| word.into_string().ok()).collect();
    let [pid, address, target, timeout] = &words[..] else { exit(2) };
    let Ok(timeout) = timeout.parse().map(Duration::from_millis) else { exit(2) };
    let address: Option<Ipv4Addr> = address.parse().ok();
    let is_inside = match enter(pid) {
        Ok(()) => true,
        // Only root can enter a container of Docker's, but the host has a route to it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && address.is_some() => false,
        Err(_) => exit(1),
    };
    let passed = if let Ok(port) = target.parse() {
        let mut hosts = if is_inside { LOOPBACK.to_vec() } else { Vec::new() };
        hosts.extend(address.map(IpAddr::V4));
        accepts(&hosts, port, timeout)
    } else {
        let from_outside = |host: &str| match host {
            "localhost" | "127.0.0.1" if !is_inside => address,
            _ => None,
        };
        answers(&with_host(target, from_outside), timeout)
    };
    exit((!passed).into())
}

fn enter(pid: &str) -> io::Result<()> {
    let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
    let join = |namespace: &File| move_into_link_name_space(namespace.as_fd(), None);
    let network = open("net")?;
    let user = open("user")?;
    // Joining fails where the user namespace is our own already.
    let _ = join(&user);
    Ok(join(&network)?)
}

/// Replaces the URL's host with its address, if `address_of` knows one.
fn with_host(url: &str, address_of: impl Fn(&str) -> Option<Ipv4Addr>) -> String {
    let rest = url.strip_prefix("http://").unwrap_or(url);
    let (host, tail) = rest.split_at(rest.find([':', '/', '?']).unwrap_or(rest.len()));
    address_of(host).map_or_else(|| url.into(), |address| format!("http://{address}{tail}"))
}
