//! What a pod needs to get a snapshot and give up outputs, whatever its own images hold.
//!
//! Two containers of a helper image wait for the controller, which runs these scripts in them.

use ganger_engine::Start;
use ganger_spec::WORK_FOLDER;
use serde_json::{Value, json};

use super::list;

/// The first init container.
pub const UNPACKER: &str = "ganger-snapshot";
/// It runs beside the task's containers, and keeps the pod from ending until it is dismissed.
pub const COLLECTOR: &str = "ganger-outputs";
const WORK_VOLUME: &str = "ganger-work";
/// Only the helpers mount it.
const POST_VOLUME: &str = "ganger-post";

const UNPACK: &str = r#"trap 'exit 143' TERM
until [ -e snapshot ]; do sleep 0.1; done
tar -xzomf snapshot -C "$1" && rm snapshot &&
find "$1" -mindepth 1 ! -type l -exec chmod a+rwX,ug-s {} +"#;

/// Takes a size and a digest, and the snapshot on its input. It may be run any number of times.
pub const DELIVER: &str = r#"head -c "$1" >part.$$ &&
echo "$2  part.$$" | sha256sum -c >&2 && mv part.$$ snapshot || { rm -f part.$$; exit 1; }"#;

const WAIT: &str = r#"trap '' TERM
mkfifo end && cat end >/dev/termination-log
cat notes; [ ! -s /dev/termination-log ]"#;

/// Takes a folder, which must be no link.
pub const LIST: &str = r#"cd "$1" 2>/dev/null && [ "$(pwd -P)" = "$1" ] || exit 0
find . \( -type f -o -type l \) -print0"#;

/// Takes that folder and a size, and that much of what `LIST` gave on its input.
pub const PACK: &str = r#"cd "$1" && head -c "$2" | xargs -0 -r tar -cf -"#;

/// Takes lines for the log, and why the outputs are not kept, if they are not.
pub const DISMISS: &str = r#"printf %s "$1" >notes
until [ -p end ]; do sleep 0.1; done; printf %s "$2" >end"#;

pub fn command(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-c", script, "ganger"].iter().chain(arguments).map(|it| it.to_string()).collect()
}

pub fn equip(spec: &mut Value, start: &Start, image: &str) {
    if !start.has_files_to_move() {
        return;
    }
    let (job, task) = (start.plan.spec(), start.plan.task(start.task));
    let work = json!({"name": WORK_VOLUME, "mountPath": WORK_FOLDER});
    for sort in ["initContainers", "containers"] {
        for container in list(&mut spec[sort]) {
            list(&mut container["volumeMounts"]).push(work.clone());
            if container["workingDir"].is_null() {
                container["workingDir"] = job.workdir_in_container(task.workdir.as_deref()).into();
            }
        }
    }
    let volumes = [WORK_VOLUME, POST_VOLUME].map(|name| json!({"name": name, "emptyDir": {}}));
    list(&mut spec["volumes"]).extend(volumes);
    // As the task's user, so that they pass the same policies and can read what it writes.
    let mut security = spec["containers"][0]["securityContext"].clone();
    security.as_object_mut().map(|fields| fields.remove("privileged"));
    let helper = |name: &str, script: &str| {
        json!({
            "name": name, "image": image, "imagePullPolicy": "IfNotPresent",
            "command": command(script, &[WORK_FOLDER]), "workingDir": "/ganger/post",
            "volumeMounts": [work, {"name": POST_VOLUME, "mountPath": "/ganger/post"}],
            "resources": {"requests": {"cpu": "0", "memory": "0"}}, "securityContext": security,
        })
    };
    if start.plan.submission.snapshot.is_some() {
        list(&mut spec["initContainers"]).insert(0, helper(UNPACKER, UNPACK));
    }
    if !task.outputs.is_empty() {
        list(&mut spec["containers"]).push(helper(COLLECTOR, WAIT));
    }
}
