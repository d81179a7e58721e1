//! Reserving a block of ports among all the Gangers of a machine, with no server's help.
//!
//! A reservation is a lock on those bytes of the network namespace's file. Every user can open
//! that, it is shared by exactly those who share the ports, and a lock ends with its holder.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    ops::Range,
};

use ganger_linux::lock;
use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt},
};

/// Above what services commonly use, and below what Linux gives to outgoing connections.
const USUAL: Range<u16> = 10_000..32_768;

/// A share in the reservation of consecutive ports. Dropping it ends the share.
pub struct PortBlock {
    pub first: u16,
    locked: File,
}

impl PortBlock {
    /// Shares in a block that another attempt of the job has chosen.
    pub fn join(first: u16, count: u16) -> io::Result<Self> {
        let file = File::open("/proc/self/ns/net")?;
        lock::share(&file, bytes(first, count))?;
        Ok(Self { first, locked: file })
    }

    /// Finds ports that are free. The same `seed` gets the same ones for as long as they are.
    pub fn choose(count: u16, seed: u32, avoid: &[u16]) -> io::Result<Self> {
        let range = range(count);
        let blocks = u32::from((range.end - range.start) / count);
        for offset in 0..blocks {
            let first = range.start + ((seed % blocks + offset) % blocks) as u16 * count;
            // Locked before it is checked, so of two who race at least one sees the other.
            let block = Self::join(first, count)?;
            if !lock::is_held_by_others(&block.locked, bytes(first, count))?
                && (first..first + count).all(|port| !avoid.contains(&port) && is_free(port))
            {
                return Ok(block);
            }
        }
        let first = range.start;
        let last = range.end - 1;
        // Waiting can help only if the range has room for a block at all.
        let kind = if blocks > 0 { io::ErrorKind::AddrInUse } else { io::ErrorKind::InvalidInput };
        Err(io::Error::new(kind, format!("no {count} in a row are free from {first} to {last}")))
    }
}

fn bytes(first: u16, count: u16) -> Range<u64> {
    first.into()..u64::from(first) + u64::from(count)
}

/// Stays below the ephemeral ports, unless they have been set to leave no room there.
fn range(count: u16) -> Range<u16> {
    let setting = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let lowest = setting.split_whitespace().next().and_then(|port| port.parse::<u16>().ok());
    let room = USUAL.start.saturating_add(count).saturating_add(1000);
    USUAL.start..lowest.filter(|lowest| *lowest >= room).unwrap_or(USUAL.end).min(USUAL.end)
}

/// Binds the port and does not listen, so that nobody can connect meanwhile.
fn is_free(port: u16) -> bool {
    let try_bind = |family, address: SocketAddr| {
        let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        bind(&socket, &address)
    };
    try_bind(AddressFamily::INET, (Ipv4Addr::UNSPECIFIED, port).into()).is_ok()
        && try_bind(AddressFamily::INET6, (Ipv6Addr::UNSPECIFIED, port).into())
            != Err(Errno::ADDRINUSE)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn reserved_bound_and_declared_ports_are_passed_over() {
        let seed = ganger_linux::random() as u32;
        let choose = |avoid: &[u16]| PortBlock::choose(3, seed, avoid).unwrap();
        let chosen = choose(&[]);
        let first = chosen.first;
        let peer = PortBlock::join(first, 3).unwrap();
        drop(chosen);
        assert_ne!(choose(&[]).first, first);
        let outsider = TcpListener::bind(("127.0.0.1", first + 2)).unwrap();
        drop(peer);
        assert_ne!(choose(&[]).first, first);
        drop(outsider);
        assert_ne!(choose(&[first + 1]).first, first);
    }
}
