//! A damaged store, a newer one, and a disk that is full.

mod filling;
pub mod held_up;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use ganger_api::JobState::{Succeeded, Suspended};

use crate::harness::{Sandbox, wait_until};

fn store_files(g: &Sandbox) -> [Vec<u8>; 3] {
    ["store.db", "store.db-wal", "store.mark"].map(|name| fs::read(g.home.join(name)).unwrap())
}

fn open_for_damage(g: &Sandbox, name: &str) -> File {
    File::options().write(true).open(g.home.join(name)).unwrap()
}

#[test]
fn a_zeroed_journal_tail_is_reported_and_the_rest_is_recovered() {
    let g = Sandbox::new();
    let finished = g.submit_with("-- sh -c 'echo finished >> trace; echo kept'");
    g.ends(&finished, Succeeded);
    let running = g.submit_with("--cpu 2 -- sh hold t");
    g.held("t");
    let queued = g.submit_with("-- sh -c 'echo queued >> trace'");
    let intact = fs::metadata(g.home.join("store.db-wal")).unwrap().len();
    let lost = g.submit_with("-- sh -c 'echo lost >> trace'");
    g.kill_server();
    open_for_damage(&g, "store.db-wal").write_all_at(&[0; 4096], intact).unwrap();

    let before = store_files(&g);
    for command in ["serve", "ls"] {
        g.run(command).exits(3).mentions(&["store.db-wal", "at byte", "ganger server repair"]);
    }
    assert!(store_files(&g) == before);

    g.ok("server repair").mentions(&["damaged-1", "lost", &lost]);
    assert!(fs::read(g.home.join("damaged-1/store.db-wal")).unwrap() == before[1]);
    g.start_server();
    assert_eq!(g.ok(&format!("logs {finished}")).text(), "kept\n");
    assert_eq!([&finished, &queued].map(|job| g.state(job)), [Succeeded, Suspended]);
    g.reaches(&running, Suspended);

    g.release("t");
    let next = g.submit_with("-- true");
    assert_ne!(next, lost);
    g.ends(&next, Succeeded);
    assert_eq!(g.lines("trace"), ["finished"]);
    for job in [&running, &queued] {
        g.ok(&format!("resume {job}"));
    }
    g.ok(&format!("wait {running} {queued}"));
    assert_eq!(g.lines("trace"), ["finished", "queued"]);
}

#[test]
fn a_zeroed_page_after_a_clean_stop_is_reported_and_the_rest_is_recovered() {
    let g = Sandbox::new();
    g.write("many.yaml", "---\ntasks: {t: ['true']}\n".repeat(80));
    g.ok("submit many.yaml");
    wait_until("every job to end", || g.server().live_jobs == 0);
    g.stop_server();
    let database = open_for_damage(&g, "store.db");
    // The second page is the root of the table, so it is certain to be in use.
    database.write_all_at(&[0; 4096], 4096).unwrap();

    g.run("serve").exits(3).mentions(&["store.db", "at byte 4096", "ganger server repair"]);
    g.ok("server repair");
    g.start_server();
    assert!(g.jobs().len() > 40);
    g.ok("run -- true");
}

#[test]
fn a_newer_store_is_reported_and_left_untouched() {
    const FORMAT_AT: u64 = 60;
    let g = Sandbox::new();
    g.ok("run -- true");
    g.stop_server();
    open_for_damage(&g, "store.db").write_all_at(&99_u32.to_be_bytes(), FORMAT_AT).unwrap();
    let before = store_files(&g);
    for command in ["serve", "ls", "server repair"] {
        g.run(command).exits(3).mentions(&["format 99"]);
    }
    assert!(store_files(&g) == before);
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(at: PathBuf) -> Self {
        Self::mount_with(at, "size=16m")
    }

    fn mount_with(at: PathBuf, options: &str) -> Self {
        Self::mount_as("tmpfs", at, options)
    }

    fn mount_ext4(at: PathBuf, image: &Path) -> Self {
        fs::create_dir(&at).unwrap();
        File::create(image).unwrap().set_len(128 << 20).unwrap();
        assert!(
            Command::new("mkfs.ext4").args(["-q", "-m0"]).arg(image).status().unwrap().success()
        );
        assert!(
            Command::new("mount")
                .args(["-o", "loop"])
                .args([image, &at])
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(&at, fs::Permissions::from_mode(0o700)).unwrap();
        Self(at)
    }

    fn mount_as(kind: &str, at: PathBuf, options: &str) -> Self {
        fs::create_dir(&at).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", kind, "-o", &format!("mode=700,{options}"), kind]).arg(&at);
        assert!(mount.status().unwrap().success());
        Self(at)
    }

    fn fill(&self) {
        let mut filler =
            File::options().create(true).append(true).open(self.0.join("filler")).unwrap();
        let error = io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_full_disk_refuses_new_work_loses_nothing_and_recovers() {
    let g = Sandbox::without_server();
    let disk = SmallDisk::mount(g.home.clone());
    g.start_server();
    let job =
        g.submit("tasks: {a: sh hold a; echo a >> trace, b: {run: echo b >> trace, after: a}}");
    g.held("a");

    disk.fill();
    g.run("submit -- true").exits(3).mentions(&["full", g.home.to_str().unwrap()]);
    assert!(g.server().refusing.is_some());
    g.crash_and_restart_server();
    g.release("a");
    wait_until("the running task's end to be stored", || g.status(&job).job.replicas.succeeded > 0);

    disk.free();
    g.ends(&job, Succeeded);
    g.ok("run -- true");
    assert_eq!(g.server().refusing, None);
    assert_eq!(g.lines("trace"), ["a", "b"]);
    assert_eq!(g.jobs().len(), 2);
    // The socket goes with the disk, which is unmounted before the sandbox is dropped.
    g.stop_server();
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn an_array_rides_out_a_disk_that_keeps_filling() {
    let g = Sandbox::without_server();
    let disk = SmallDisk::mount(g.home.clone());
    g.start_server();
    let job = g.submit("tasks: {t: {run: echo $GANGER_INDEX | tee -a trace, replicas: 1000}}");
    wait_until("some progress", || g.lines("trace").len() >= 100);
    // Whatever the server frees, its ballast included, is taken at once.
    for round in 0..100 {
        disk.fill();
        g.status(&job);
        if round == 50 {
            g.crash_and_restart_server();
        }
    }
    disk.free();
    assert_eq!(g.ends(&job, Succeeded).replicas.succeeded, 1000);
    assert_eq!(g.lines("trace").len(), 1000);
    assert_eq!(g.ok(&format!("logs {job}")).text().lines().count(), 1000);
    g.stop_server();
}

#[test]
#[ignore = "needs strace"]
fn a_log_and_its_folder_are_synced_once_for_a_job_and_never_for_a_silent_one() {
    let g = Sandbox::without_server();
    let traced = g.spawn_script(r#"exec strace -fyo syncs -e trace=fsync,fdatasync "$0" serve"#);
    traced.wait_for_output("ready");
    let syncs_of = |path: PathBuf| {
        let path = format!("<{}>", path.display());
        g.lines("syncs").iter().filter(|line| line.contains(&path)).count()
    };
    let logs = g.home.join("logs");

    g.ends(&g.submit("tasks: {t: {run: 'true', replicas: 5}}"), Succeeded);
    assert_eq!(syncs_of(logs.clone()), 0);
    let job = g.submit("tasks: {t: {run: echo hello, replicas: 5}}");
    g.ends(&job, Succeeded);
    assert_eq!([syncs_of(logs.join(format!("{job}.log"))), syncs_of(logs)], [1, 1]);
    g.stop_server();
    traced.finish().exits(0);
}
