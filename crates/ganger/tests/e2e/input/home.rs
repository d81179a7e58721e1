//! `~` is the submitter's home, which in a sandbox is its top folder.

use std::fs;

use crate::harness::Sandbox;

#[test]
fn a_tilde_is_the_home_in_workdir_mounts_and_outputs() {
    let g = Sandbox::new();
    fs::create_dir_all(g.path("elsewhere")).unwrap();
    fs::create_dir(g.path("data")).unwrap();
    let tasks = "
workdir: ~
tasks:
  top: echo top > data/top
  below: {after: top, workdir: ~/data, run: cp top below; echo own > own, outputs: [own, ~/data/b*]}
  boxed: {after: below, image: a, mounts: ['~/data:/in'], run: cp /in/below /in/boxed}";
    g.write("job.yaml", tasks);
    g.write("stored.yaml", format!("kind: template{tasks}"));
    for commands in [
        r#""$0" run --on-host ../job.yaml"#,
        r#""$0" run --on-host --snapshot --no-capture-env ../job.yaml"#,
        r#""$0" apply --on-host ../stored.yaml && "$0" trigger --wait stored"#,
    ] {
        g.spawn_script(&format!("rm -f data/*; cd elsewhere; {commands}")).finish().exits(0);
        assert_eq!(g.lines("data/boxed"), ["top"], "{commands}");
    }
    g.ok("fetch 1 --to got");
    assert_eq!([g.lines("got/own"), g.lines("got/data/below")], [["own"], ["top"]]);

    g.ok("run --name typed --workdir=~/elsewhere --output=~/data/top -- touch ran");
    g.ok("fetch typed --to typed");
    assert!(g.path("elsewhere/ran").exists() && g.path("typed/data/top").exists());
}

#[test]
fn on_a_remote_server_it_is_the_home_there() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    fs::create_dir(g.path("data")).unwrap();
    g.user("ann", "--role submitter").ok("run --workdir=~/data -- touch ran");
    assert!(g.path("data/ran").exists());
}
