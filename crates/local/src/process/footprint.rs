//! How much memory an attempt's processes use, as `/proc` tells it.
//!
//! Anonymous and shared memory count, swapped out or not. Mapped files do not, since the kernel
//! can take their pages back.

use std::fs;

use ganger_spec::Bytes;

use super::tree::children;

/// The memory of a tree of processes, at about one moment.
pub struct Footprint(Vec<ProcessMemory>);

struct ProcessMemory {
    pid: i32,
    /// Pages that it shares with others count in full.
    resident: Bytes,
    /// The resident pages of the files that it has mapped.
    files: Bytes,
}

impl Footprint {
    /// Measures the descendants of this process.
    pub fn of_descendants() -> Self {
        Self::below(std::process::id().cast_signed())
    }

    /// Measures a process and its descendants.
    pub fn of_tree(top: i32) -> Self {
        let mut footprint = Self::below(top);
        footprint.0.push(ProcessMemory::of(top, &read(top, "status")));
        footprint
    }

    /// Measures these processes alone.
    pub fn of_processes(pids: &[i32]) -> Self {
        Self(pids.iter().map(|pid| ProcessMemory::of(*pid, &read(*pid, "status"))).collect())
    }

    fn below(ancestor: i32) -> Self {
        let mut processes = Vec::new();
        let mut parents = vec![(ancestor, None)];
        while let Some((parent, parents_size)) = parents.pop() {
            for child in children(parent) {
                let status = read(child.pid, "status");
                let size = total(&status, &["VmSize:"]);
                // Between vfork and exec, a child has its parent's very memory, which the kernel
                // reports in full for both.
                if !(child.blocks_parent && size == parents_size) {
                    processes.push(ProcessMemory::of(child.pid, &status));
                }
                parents.push((child.pid, size));
            }
        }
        Self(processes)
    }

    /// The sum of the resident sizes. It takes no further look, and counts what a fork shares once
    /// for each process.
    pub fn upper_bound(&self) -> Bytes {
        Bytes(self.0.iter().map(|process| process.resident.0).sum())
    }

    pub fn process_count(&self) -> usize {
        self.0.len()
    }

    /// The most that any one process has resident of mapped files.
    pub fn most_of_files(&self) -> Bytes {
        self.0.iter().map(|process| process.files).max().unwrap_or_default()
    }

    /// The sum with each page divided among the processes that share it. The kernel walks their
    /// page tables for this, which takes time in proportion to the memory.
    pub fn proportional(&self) -> Bytes {
        Bytes(self.0.iter().map(|process| process.share().0).sum())
    }
}

impl ProcessMemory {
    fn of(pid: i32, status: &str) -> Self {
        let resident = total(status, &["RssAnon:", "RssShmem:", "VmSwap:"])
            // Sandboxes that only resemble Linux give no more than this.
            .or_else(|| total(status, &["VmRSS:"]));
        let files = total(status, &["RssFile:"]).unwrap_or_default();
        Self { pid, resident: resident.unwrap_or_default(), files }
    }

    fn share(&self) -> Bytes {
        let rollup = match fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)) {
            Ok(rollup) => rollup,
            // The process has changed its user or forbidden tracing, or the kernel has no such
            // file.
            Err(_) if read(self.pid, "status").contains("VmRSS:") => return self.resident,
            Err(_) => return Bytes::default(),
        };
        // Kernels before 5.3 do not split the figure, which then has mapped files in it.
        let share = total(&rollup, &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
        share.or_else(|| Some(total(&rollup, &["Pss:"])?.min(self.resident))).unwrap_or_default()
    }
}

/// The largest that this process's resident size has been.
pub fn own_peak() -> Bytes {
    total(&read(std::process::id().cast_signed(), "status"), &["VmHWM:"]).unwrap_or_default()
}

/// Returns nothing if the process has gone.
fn read(pid: i32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default())
        .into_owned()
}

/// The sum of some lines such as `RssAnon: 12 kB`. `None` if one of them is missing.
fn total(text: &str, names: &[&str]) -> Option<Bytes> {
    let mut kibibytes = 0;
    for name in names {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        kibibytes += rest.split_whitespace().next()?.parse::<u64>().ok()?;
    }
    Some(Bytes(kibibytes * 1024))
}
