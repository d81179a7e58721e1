//! Which GPUs to hand out. It does no IO.

/// `found` has the UUIDs of the machine's devices, and `visible` is `CUDA_VISIBLE_DEVICES`.
pub fn choose(found: &[String], visible: Option<&str>, declared: Option<u16>) -> Vec<String> {
    let mut ids = match visible {
        Some(list) => listed(list, found),
        None if found.is_empty() => (0..declared.unwrap_or(0)).map(|id| id.to_string()).collect(),
        None => found.to_vec(),
    };
    let most = if found.is_empty() { 0 } else { ids.len() };
    ids.truncate(declared.map_or(most, usize::from));
    ids
}

/// Like CUDA, it reads the list up to the first entry that names no device, such as `-1`.
fn listed(list: &str, found: &[String]) -> Vec<String> {
    let mut ids = Vec::new();
    for id in list.split(',').map_while(|entry| resolve(entry.trim(), found)) {
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    ids
}

fn resolve(entry: &str, found: &[String]) -> Option<String> {
    match entry.parse::<usize>() {
        Ok(index) if found.is_empty() => Some(index.to_string()),
        Ok(index) => found.get(index).cloned(),
        // A slice of a device is not among those found, and is taken on trust.
        Err(_) if entry.starts_with("MIG-") => Some(entry.into()),
        Err(_) if !entry.starts_with("GPU-") => None,
        Err(_) if found.is_empty() => Some(entry.into()),
        Err(_) => {
            let prefix = entry.to_lowercase();
            let mut matches = found.iter().filter(|uuid| uuid.to_lowercase().starts_with(&prefix));
            matches.next().filter(|_| matches.next().is_none()).cloned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_three(visible: Option<&str>, declared: Option<u16>) -> String {
        choose(&["GPU-aa1", "GPU-aa2", "GPU-b"].map(String::from), visible, declared).join(",")
    }

    #[test]
    fn real_devices_go_by_uuid_and_a_declared_number_caps_them() {
        assert_eq!(of_three(None, None), "GPU-aa1,GPU-aa2,GPU-b");
        assert_eq!(of_three(None, Some(1)), "GPU-aa1");
        assert_eq!(of_three(None, Some(8)), "GPU-aa1,GPU-aa2,GPU-b");
        assert_eq!(of_three(Some("2,1"), Some(1)), "GPU-b");
        assert_eq!(of_three(None, Some(0)), "");
    }

    #[test]
    fn an_inherited_list_bounds_real_devices() {
        for (visible, expected) in [
            ("2, 0", "GPU-b,GPU-aa1"),
            ("GPU-AA2,2", "GPU-aa2,GPU-b"),
            ("2,GPU-b,0", "GPU-b,GPU-aa1"),
            ("0,3,1", "GPU-aa1"),
            ("2,GPU-aa,0", "GPU-b"),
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
        assert_eq!(choose(&[], None, Some(2)), ["0", "1"]);
        assert_eq!(choose(&[], Some("4, GPU-8f,6"), Some(2)), ["4", "GPU-8f"]);
        assert_eq!(choose(&[], Some("3"), Some(8)), ["3"]);
        assert!(choose(&[], Some(""), Some(2)).is_empty());
        assert!(choose(&[], Some("0,1"), None).is_empty());
        assert!(choose(&[], None, None).is_empty());
    }
}
