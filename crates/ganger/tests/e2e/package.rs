//! The Debian package.

use std::fs;

use crate::harness::Sandbox;

#[test]
#[ignore = "needs dpkg"]
fn the_package_runs_its_own_example() {
    let g = Sandbox::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/deb.sh");
    std::os::unix::fs::symlink(script, g.path("deb.sh")).unwrap();
    let build = "DPKG_DEB_COMPRESSOR_TYPE=none \"$(readlink deb.sh)\" \"$0\" && dpkg-deb --extract ganger_*.deb root";
    g.spawn_script(build).finish().exits(0);
    let run = "root/usr/bin/ganger run root/usr/share/doc/ganger/examples/wordcount.yaml";
    g.spawn_script(run).finish().exits(0).mentions(&["600000 gang"]);
    assert!(g.path("root/usr/share/man/man1/ganger-run.1.gz").exists());
    let unit = fs::read_to_string(g.path("root/usr/lib/systemd/user/ganger.service")).unwrap();
    assert!(unit.contains("ExecStart=/usr/bin/ganger serve\n"));
}
