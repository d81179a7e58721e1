//! Containers of an ordinary user, under Docker's daemon and under rootless Podman.

use ganger_api::Replica;

use super::rig::{Machine, User};
use crate::harness::assert_reason;

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn containers_work_under_docker() {
    let machine = Machine::take();
    let (root, ann) = (machine.root(), machine.new_user());
    root.ok(&format!("systemctl start docker; usermod --append --groups docker {}", ann.name));
    try_all(&root, &ann, "docker");
    root.ok("systemctl stop docker.socket docker containerd");
}

#[test]
#[ignore = "needs the virtual machine of .ci/machine"]
fn containers_work_under_rootless_podman() {
    let machine = Machine::take();
    try_all(&machine.root(), &machine.new_user(), "podman");
}

/// A container takes seconds to start here, so each has much to show, and few start at once.
fn try_all(root: &User, ann: &User, runtime: &str) {
    root.write("/srv/image.sh", include_str!("image.sh"));
    root.ok("[ -e /srv/image.tar ] || sh /srv/image.sh >/srv/image.tar");
    ann.write("succeeds.yaml", include_str!("succeeds.yaml"));
    ann.write("fails.yaml", include_str!("fails.yaml"));
    ann.write("saves.yaml", include_str!("saves.yaml"));
    ann.write("mpi.yaml", include_str!("mpi-nonroot-key.yaml"));
    ann.ok(&format!(
        "{runtime} import /srv/image.tar localhost/ssh:1; {runtime} tag localhost/ssh:1 built-here
         export GANGER_CONTAINER_RUNTIME={runtime}
         ganger run mpi.yaml"
    ))
    .mentions(&["644 uid=0", "600 copy: logged in", "mounted key: logged in"]);
    ann.ok(&format!(
        "mkdir -p project/src; cd project; echo original >src/code
         GANGER_CONTAINER_RUNTIME={runtime} ganger submit --snapshot ../succeeds.yaml"
    ));
    ann.ok("ganger wait succeeds");

    assert_eq!(ann.text("ganger logs succeeds rank; ganger logs succeeds pair"), "1024\n600 app");
    let peak = replica(ann, "succeeds/pair").latest.peak_memory_bytes.unwrap() >> 20;
    assert!((80..120).contains(&peak), "{peak} MiB");
    let fetch = "ganger fetch succeeds --to got >&2; cd got; find . ! -user $USER; cat model/file.log logs/of-app/file.log";
    assert_eq!(ann.text(fetch), "root\napp");

    ann.ok(&format!("GANGER_CONTAINER_RUNTIME={runtime} ganger submit fails.yaml"));
    ann.run("ganger wait fails").exits(1);
    assert_reason(&replica(ann, "fails/parts").latest.why, "out_of_memory", &[]);
    assert_eq!(replica(ann, "fails/lines").latest.exit_code, Some(3));
    assert_eq!(ann.text("ganger logs fails publish; ganger logs fails lines"), "");

    ann.ok(&format!(
        "GANGER_CONTAINER_RUNTIME={runtime} ganger submit saves.yaml
         until [ $(ganger logs saves | grep -c 'up$') = 2 ]; do sleep 3; done
         ganger cancel --wait saves"
    ));
    let said = ann.text("exec 2>/dev/null; ganger logs saves train; ganger logs saves tree");
    assert_eq!(said, "up\nsaved\nup\nsaved");

    ann.ok("ganger rm nonroot-ssh succeeds fails saves");
    ann.until(
        "cd .local/state/ganger/box; [ -z \"$(find checkpoints scratch -mindepth 1 2>&1)\" ]",
    );
    assert_eq!(ann.text(&format!("{runtime} ps --all --quiet; {runtime} volume ls --quiet")), "");
}

fn replica(user: &User, task: &str) -> Replica {
    user.ok(&format!("ganger tasks {task} --json")).json::<Vec<Replica>>().remove(0)
}
