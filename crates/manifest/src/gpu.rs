//! The many names under which clusters offer GPUs.

use ganger_spec::{Milli, Name, Resources, kubernetes::GPU};

/// Vendors whose plugins let a cluster's owner name a resource after a model or a partition.
const GPU_VENDORS: [&str; 2] = ["nvidia.com-", "amd.com-"];
/// What else those vendors make: network cards, FPGAs and video cards.
const OTHER_DEVICES: [&str; 14] = [
    "bf", "dpu", "fpga", "hca", "hostdev", "ib", "mlnx", "net", "nic", "rdma", "roce", "sriov",
    "vnic", "xilinx",
];
/// A resource with one of these in its name measures a part of a device, and counts none.
const MEASURES: [&str; 6] = ["mem", "core", "ratio", "percent", "priority", "tiles"];

#[derive(Debug, PartialEq, Eq)]
enum Meaning {
    Devices,
    PartOfOne,
}

/// `name` is a named resource's, so its `/` has become a `-`.
fn meaning(name: &Name) -> Option<Meaning> {
    let name = name.as_str().to_lowercase();
    let of_vendor = GPU_VENDORS.iter().find_map(|vendor| name.strip_prefix(vendor));
    let is_other = |word: &str| OTHER_DEVICES.iter().any(|other| word.starts_with(other));
    let is_gpu = match of_vendor {
        Some(model) => !model.split(['-', '_', '.']).any(is_other),
        None => name.contains('.') && (name.contains("gpu") || name.contains("vcuda")),
    };
    let is_part = MEASURES.iter().any(|word| name.contains(word));
    if !is_gpu {
        None
    } else if is_part {
        Some(Meaning::PartOfOne)
    } else {
        Some(Meaning::Devices)
    }
}

/// Whether a resource, as Kubernetes names it, is one that [`count_named_gpus`] takes.
pub fn is_named_gpu(resource: &str) -> bool {
    resource != GPU && meaning(&Name::resembling(resource)).is_some()
}

/// Folds named GPUs into `gpu`, for a machine, which has one pool of them: a model, a MIG profile
/// or a share of a device becomes whole devices. On a cluster they stay apart, as its nodes offer
/// them.
pub fn count_named_gpus(resources: &mut Resources) {
    let mut least = Milli(0);
    for (name, amount) in resources.named.extract_if(.., |name, _| meaning(name).is_some()) {
        if meaning(&name) == Some(Meaning::Devices) {
            let sum = resources.gpu.unwrap_or_default().0.saturating_add(amount.0);
            resources.gpu = Some(Milli(sum).min(Milli::MAX));
        } else if amount > Milli(0) {
            least = Milli::ONE;
        }
    }
    if least > resources.gpu.unwrap_or_default() {
        resources.gpu = Some(least);
    }
}
