//! Which GPUs to hand out, decided without IO.

use super::Device;

/// `found` has the UUIDs of the devices that we may use, in the order in which `nvidia-smi` and
/// CUDA count them. `visible` is `CUDA_VISIBLE_DEVICES`.
pub fn choose(found: &[String], visible: Option<&str>, declared: Option<u16>) -> Vec<Device> {
    let count = if found.is_empty() { declared.unwrap_or(0).into() } else { found.len() };
    let mut devices = match visible {
        Some(list) => listed(list, found),
        None => (0..count).map(|index| at(index, found)).collect(),
    };
    let most = if found.is_empty() { 0 } else { devices.len() };
    devices.truncate(declared.map_or(most, usize::from));
    devices
}

/// Whether the id names a slice of a device, which has no index.
pub fn is_mig_instance(id: &str) -> bool {
    id.starts_with("MIG-")
}

fn at(index: usize, found: &[String]) -> Device {
    Device { id: index.to_string(), uuid: found.get(index).cloned() }
}

/// Reads the list as CUDA does: up to the first entry that names no device, such as `-1`.
fn listed(list: &str, found: &[String]) -> Vec<Device> {
    let mut devices = Vec::new();
    for device in list.split(',').map_while(|entry| resolve(entry.trim(), found)) {
        if !devices.contains(&device) {
            devices.push(device);
        }
    }
    devices
}

fn resolve(entry: &str, found: &[String]) -> Option<Device> {
    let on_trust = || Some(Device { id: entry.into(), uuid: Some(entry.into()) });
    match entry.parse::<usize>() {
        Ok(index) => (found.is_empty() || index < found.len()).then(|| at(index, found)),
        Err(_) if is_mig_instance(entry) => on_trust(),
        Err(_) if !entry.starts_with("GPU-") => None,
        Err(_) if found.is_empty() => on_trust(),
        Err(_) => {
            let prefix = entry.to_lowercase();
            let mut matches =
                (0..found.len()).filter(|index| found[*index].to_lowercase().starts_with(&prefix));
            match (matches.next(), matches.next()) {
                (Some(only), None) => Some(at(only, found)),
                _ => None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(found: &[String], visible: Option<&str>, declared: Option<u16>) -> Vec<String> {
        choose(found, visible, declared).into_iter().map(|device| device.id).collect()
    }

    fn of_three(visible: Option<&str>, declared: Option<u16>) -> String {
        ids(&["GPU-aa1", "GPU-aa2", "GPU-b"].map(String::from), visible, declared).join(",")
    }

    #[test]
    fn real_devices_go_by_index_and_a_declared_number_caps_them() {
        assert_eq!(of_three(None, None), "0,1,2");
        assert_eq!(of_three(None, Some(1)), "0");
        assert_eq!(of_three(None, Some(8)), "0,1,2");
        assert_eq!(of_three(Some("2,1"), Some(1)), "2");
        assert_eq!(of_three(None, Some(0)), "");
    }

    #[test]
    fn an_inherited_list_bounds_real_devices() {
        for (visible, expected) in [
            ("2, 0", "2,0"),
            ("GPU-AA2,2", "1,2"),
            ("2,GPU-b,0", "2,0"),
            ("0,3,1", "0"),
            ("2,GPU-aa,0", "2"),
            ("MIG-1f", "MIG-1f"),
            ("-1,0", ""),
            ("NoDevFiles", ""),
            ("", ""),
        ] {
            assert_eq!(of_three(Some(visible), None), expected, "{visible:?}");
        }
    }

    #[test]
    fn without_real_devices_only_declared_ones_count() {
        assert_eq!(ids(&[], None, Some(2)), ["0", "1"]);
        assert_eq!(ids(&[], Some("4, GPU-8f,6"), Some(2)), ["4", "GPU-8f"]);
        assert_eq!(ids(&[], Some("3"), Some(8)), ["3"]);
        assert!(ids(&[], Some(""), Some(2)).is_empty());
        assert!(ids(&[], Some("0,1"), None).is_empty());
        assert!(ids(&[], None, None).is_empty());
    }
}
