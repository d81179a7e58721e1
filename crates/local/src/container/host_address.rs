//! The address at which a container of rootless Docker reaches the machine.
//!
//! That daemon has a network namespace of its own, where `host-gateway` ends. The machine's real
//! addresses are routed out of it.

use std::{fs, net::Ipv4Addr};

use super::{network::routes, runtime::Runtime};

impl Runtime {
    /// The machine's address as containers see it, or `None` if the runtime itself knows the way.
    pub fn address_of_host(&self) -> Option<Ipv4Addr> {
        if self.is_podman() {
            return None;
        }
        let options = self.call(&["info", "--format={{.SecurityOptions}}"]).ok()?;
        if !options.contains("name=rootless") {
            return None;
        }
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        main_address(&read("/proc/net/fib_trie"), &read("/proc/net/route"))
    }
}

/// The address of the interface with the default route, or else any but the loopback's.
fn main_address(trie: &str, table: &str) -> Option<Ipv4Addr> {
    let mut own = Vec::new();
    let mut last = None;
    for line in trie.lines().map(str::trim) {
        if let Some(address) = line.strip_prefix("|-- ") {
            last = address.parse::<Ipv4Addr>().ok();
        } else if line == "/32 host LOCAL" {
            own.extend(last.filter(|address| !address.is_loopback()));
        }
    }
    let routes = routes(table);
    let outward = routes.iter().find(|route| route.mask == 0).map(|route| route.interface);
    let is_outward = |address: &&Ipv4Addr| {
        let mut local =
            routes.iter().filter(|route| Some(route.interface) == outward && route.mask != 0);
        local.any(|route| address.to_bits() & route.mask == route.to)
    };
    own.iter().find(is_outward).or(own.first()).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_on_the_way_out_comes_before_that_of_a_bridge() {
        let trie = ["127.0.0.1", "172.17.0.1", "192.168.1.7"]
            .map(|address| format!("  |-- {address}\n     /32 host LOCAL\n"))
            .concat();
        let route = |interface, to: [u8; 4], mask: [u8; 4]| {
            let [to, mask] = [to, mask].map(u32::from_ne_bytes);
            format!("{interface} {to:08X} 0 1 0 0 0 {mask:08X} 0 0 0\n")
        };
        let table = route("docker0", [172, 17, 0, 0], [255, 255, 0, 0])
            + &route("eth0", [0; 4], [0; 4])
            + &route("eth0", [192, 168, 1, 0], [255, 255, 255, 0]);
        assert_eq!(main_address(&trie, &table), Some([192, 168, 1, 7].into()));
        assert_eq!(main_address(&trie, ""), Some([172, 17, 0, 1].into()));
    }
}
