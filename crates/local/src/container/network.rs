//! A job's network. Its lower half holds fixed addresses, and the runtime hands out the rest.

use std::{fs, io, net::Ipv4Addr};

use serde::{Deserialize, Serialize};

use super::runtime::{Runtime, mentions};

pub const MAX_FIXED_ADDRESSES: u32 = 1000;
/// As many fit in the lower half of a /24.
const FEW_ADDRESSES: u64 = 120;
/// Parts of what Podman and Docker hand out themselves. The second is for when the first is routed.
const POOLS: [Ipv4Addr; 2] = [Ipv4Addr::new(10, 92, 0, 0), Ipv4Addr::new(172, 24, 0, 0)];
const POOL_PREFIX: u32 = 14;
/// How many subnets may turn out to be another network's.
const TRIES: usize = 64;

/// A job's container network, which exists.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Network {
    pub name: String,
    pub(super) base: Ipv4Addr,
}

impl Network {
    /// Makes a network with room for `replicas`. The same `seed` gets the same subnet while it is
    /// free.
    pub fn create(runtime: &Runtime, name: String, replicas: u64, seed: u32) -> io::Result<Self> {
        let prefix = if replicas <= FEW_ADDRESSES { 24 } else { 21 };
        let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
        let mut refusal = io::Error::other("no subnet is free");
        for base in candidates(prefix, seed, &routes).into_iter().take(TRIES) {
            let [base, gateway, upper] =
                [0, 1, 1 << (31 - prefix)].map(|offset| Ipv4Addr::from(base + offset));
            let mut words = vec!["network".into(), "create".into()];
            words.push(format!("--subnet={base}/{prefix}"));
            words.push(format!("--gateway={gateway}"));
            words.push(format!("--ip-range={upper}/{}", prefix + 1));
            // Names are host entries, so Podman need not run a name server.
            if runtime.is_podman() {
                words.push("--disable-dns".into());
            }
            words.push(name.clone());
            match runtime.call(&words) {
                Ok(_) => return Ok(Self { name, base }),
                Err(error) if mentions(&error, &["already used", "overlaps"]) => refusal = error,
                Err(error) => return Err(error),
            }
        }
        Err(refusal)
    }

    /// Removes the network, and succeeds too if there is none.
    pub fn remove(runtime: &Runtime, name: &str) -> io::Result<()> {
        let is_gone = || {
            let seen = runtime.call(&["network", "inspect", name]);
            seen.is_err_and(|error| mentions(&error, &["not found", "no such network"]))
        };
        // A call that a killed runner left behind may still be taking a container off it.
        let mut pauses = [100, 400, 1600].map(std::time::Duration::from_millis).into_iter();
        loop {
            match runtime.call(&["network", "rm", name]) {
                Err(error) if !is_gone() => std::thread::sleep(pauses.next().ok_or(error)?),
                _ => return Ok(()),
            }
        }
    }

    /// The fixed address with this number, from 0.
    pub fn address(&self, place: u32) -> Ipv4Addr {
        Ipv4Addr::from(self.base.to_bits() + 2 + place)
    }
}

/// One line of the kernel's routing table.
pub struct Route<'a> {
    pub interface: &'a str,
    pub to: u32,
    pub mask: u32,
}

/// Reads the text of `/proc/net/route`.
pub fn routes(table: &str) -> Vec<Route<'_>> {
    fn route(line: &str) -> Option<Route<'_>> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let address = |at: usize| u32::from_str_radix(fields.get(at)?, 16).ok().map(u32::from_be);
        Some(Route { interface: fields.first()?, to: address(1)?, mask: address(7)? })
    }
    table.lines().filter_map(route).collect()
}

/// The subnets to try, by their first addresses. Subnets that the machine has a route to come last.
fn candidates(prefix: u32, seed: u32, table: &str) -> Vec<u32> {
    let mut routes = routes(table);
    routes.retain(|route| route.mask != 0);
    let count = 1 << (prefix - POOL_PREFIX);
    let own_mask = u32::MAX << (32 - prefix);
    let in_pool = |pool: Ipv4Addr| {
        (0..count).map(move |offset| {
            pool.to_bits() + (((seed % count + offset) % count) << (32 - prefix))
        })
    };
    let mut bases: Vec<_> = POOLS.into_iter().flat_map(in_pool).collect();
    bases.sort_by_cached_key(|base| {
        routes.iter().any(|route| (route.to ^ base) & route.mask & own_mask == 0)
    });
    bases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subnets_that_are_routed_elsewhere_come_last() {
        let first = |to: [u8; 4], mask: [u8; 4]| {
            let [to, mask] = [to, mask].map(u32::from_ne_bytes);
            let routes = format!("Iface Destination\neth0 {to:08X} 0 1 0 0 0 {mask:08X} 0 0 0");
            Ipv4Addr::from(candidates(24, 5, &routes)[0]).octets()
        };
        assert_eq!(first([0; 4], [0; 4]), [10, 92, 5, 0]);
        assert_eq!(first([10, 92, 5, 7], [255; 4]), [10, 92, 6, 0]);
        assert_eq!(first([10, 0, 0, 0], [255, 0, 0, 0]), [172, 24, 5, 0]);
    }
}
