//! What a pod needs to receive a snapshot and hand over outputs and items, whatever its own images hold.
//!
//! Two transfer containers wait for the controller, which runs these scripts in them.

use ganger_engine::{ITEMS_FOLDER, Start};
use ganger_spec::WORK_FOLDER;
use serde_json::{Value, json};

use super::list;

/// The first init container, which unpacks the snapshot.
pub const UNPACKER: &str = "ganger-snapshot";
/// The container that runs beside the task's own, and keeps the pod from ending until the outputs
/// and the items are collected.
pub const COLLECTOR: &str = "ganger-outputs";
const WORK_VOLUME: &str = "ganger-work";
const ITEMS_VOLUME: &str = "ganger-items";
/// The volume that only the transfer containers mount.
const TRANSFER_VOLUME: &str = "ganger-post";

/// The unpacker's command: waits for the snapshot, and unpacks it.
const UNPACK: &str = r#"trap 'exit 143' TERM
until [ -e snapshot ]; do sleep 0.1; done
tar -xzomf snapshot -C "$1" && rm snapshot &&
find "$1" -mindepth 1 ! -type l -exec chmod a+rwX,ug-s {} +"#;

/// Stores the snapshot that is on its input, given its size and digest. It may be run any number of
/// times.
pub const DELIVER: &str = r#"head -c "$1" >part.$$ &&
echo "$2  part.$$" | sha256sum -c >&2 && mv part.$$ snapshot || { rm -f part.$$; exit 1; }"#;

/// The collector's command: waits for [`FINISH`], and fails if the outputs were not kept.
const WAIT: &str = r#"trap '' TERM
mkfifo end && cat end >/dev/termination-log
cat notes; [ ! -s /dev/termination-log ]"#;

/// Lists the files and links in a folder, which must not be a link itself.
pub const LIST: &str = r#"cd "$1" 2>/dev/null && [ "$(pwd -P)" = "$1" ] || exit 0
find . \( -type f -o -type l \) -print0"#;

/// Writes a tar of the names on its input, given the folder and the size of that input.
pub const PACK: &str = r#"cd "$1" && head -c "$2" | xargs -0 -r tar -cf -"#;

/// Writes the start of a file, given its path and a size. A task that has no items may have made none.
pub const HEAD: &str = r#"[ -e "$1" ] || [ -L "$1" ] || exit 0
[ -f "$1" ] && [ ! -L "$1" ] || { echo "\$GANGER_ITEMS is not a plain file" >&2; exit 1; }
head -c "$2" "$1""#;

/// Ends the collector, given lines for the log and the reason, if any, why the outputs are not
/// kept.
pub const FINISH: &str = r#"printf %s "$1" >notes
until [ -p end ]; do sleep 0.1; done; printf %s "$2" >end"#;

pub fn command(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-c", script, "ganger"].iter().chain(arguments).map(|word| word.to_string()).collect()
}

pub fn has_transfers(start: &Start) -> bool {
    start.has_files_to_move() || start.writes_items()
}

pub fn has_collector(start: &Start) -> bool {
    !start.plan.task(start.task).outputs.is_empty() || start.writes_items()
}

/// Adds the shared folders and the transfer containers to a pod's spec, if the attempt needs them.
pub fn add_containers(spec: &mut Value, start: &Start, image: &str) {
    if !has_transfers(start) {
        return;
    }
    let job = start.plan.spec();
    let task = start.plan.task(start.task);
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let mut mounts = Vec::new();
    if start.has_files_to_move() {
        mounts.push(mount(WORK_VOLUME, WORK_FOLDER));
    }
    if start.writes_items() {
        mounts.push(mount(ITEMS_VOLUME, ITEMS_FOLDER));
    }
    for field in ["initContainers", "containers"] {
        for container in list(&mut spec[field]) {
            list(&mut container["volumeMounts"]).extend(mounts.clone());
            if start.has_files_to_move() && container["workingDir"].is_null() {
                container["workingDir"] = job.workdir_in_container(task.workdir.as_deref()).into();
            }
        }
    }
    mounts.push(mount(TRANSFER_VOLUME, "/ganger/post"));
    let volumes = mounts.iter().map(|mount| json!({"name": mount["name"], "emptyDir": {}}));
    list(&mut spec["volumes"]).extend(volumes);
    // The transfer containers run as the task's user, so that they pass the same policies and can
    // read what the task writes.
    let mut security = spec["containers"][0]["securityContext"].clone();
    if let Some(fields) = security.as_object_mut() {
        fields.remove("privileged");
    }
    let transfer_container = |name: &str, script: &str| {
        json!({
            "name": name, "image": image, "imagePullPolicy": "IfNotPresent",
            "command": command(script, &[WORK_FOLDER]), "workingDir": "/ganger/post",
            "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "0", "memory": "0"}}, "securityContext": security,
        })
    };
    if start.plan.submission.snapshot.is_some() {
        list(&mut spec["initContainers"]).insert(0, transfer_container(UNPACKER, UNPACK));
    }
    if has_collector(start) {
        list(&mut spec["containers"]).push(transfer_container(COLLECTOR, WAIT));
    }
}
