//! What `/proc` says of Ganger's processes.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};

/// The process and those of its descendants that run the same program, which leaves out tasks.
pub fn family(pid: u32) -> Result<Vec<u32>> {
    let link = |pid| fs::read_link(format!("/proc/{pid}/exe")).ok();
    let name = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    let mut found = vec![pid];
    // A keeper's child is a task, even in the instant before it executes one.
    if name(pid).is_some_and(|name| name.trim() != "ganger-keeper") {
        for child in children(pid)?.into_iter().filter(|child| link(*child) == link(pid)) {
            found.extend(family(child)?);
        }
    }
    Ok(found)
}

/// The sum of a field of `smaps_rollup`, such as `Pss:`.
pub fn megabytes(pids: &[u32], name: &str) -> Result<f64> {
    let kibibytes = pids.iter().map(|pid| field(*pid, "smaps_rollup", name));
    Ok(kibibytes.sum::<Result<u64>>()? as f64 * 1024.0 / 1e6)
}

/// How often each thread has left a CPU.
pub fn switches(pid: u32) -> Result<BTreeMap<u32, u64>> {
    let count = |thread| {
        let kinds = ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"];
        let status = format!("task/{thread}/status");
        Ok((thread, kinds.iter().map(|kind| field(pid, &status, kind)).sum::<Result<_>>()?))
    };
    numbered(&format!("/proc/{pid}/task"))?.map(count).collect()
}

fn children(parent: u32) -> Result<Vec<u32>> {
    let is_child =
        |pid: &u32| field(*pid, "status", "PPid:").is_ok_and(|found| found == u64::from(parent));
    Ok(numbered("/proc")?.filter(is_child).collect())
}

fn numbered(folder: &str) -> Result<impl Iterator<Item = u32> + use<>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

fn field(pid: u32, file: &str, name: &str) -> Result<u64> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value.with_context(|| format!("{path} has no {name}"))?.parse()?)
}
