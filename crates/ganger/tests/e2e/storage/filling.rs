//! Jobs that would fill the disk on which the server keeps its state.

use std::fs;

use ganger_api::JobState::{Failed, Running, Succeeded};

use super::SmallDisk;
use crate::harness::{Sandbox, assert_reason, wait_until};

/// A server whose state folder is a small disk of its own.
struct Cramped {
    g: Sandbox,
    disk: SmallDisk,
}

impl Cramped {
    fn new(options: &str) -> Self {
        let g = Sandbox::without_server();
        let disk = SmallDisk::mount_with(g.home.clone(), options);
        Self::serving(g, disk)
    }

    fn serving(g: Sandbox, disk: SmallDisk) -> Self {
        g.start_server_with("--cpus 64");
        fs::create_dir(disk.0.join("work")).unwrap();
        fs::copy(g.path("hold"), disk.0.join("work/hold")).unwrap();
        Self { g, disk }
    }

    /// The task runs in a folder on the small disk, and may be retried.
    fn submit(&self, script: &str) -> String {
        let job = serde_json::json!({
            "workdir": self.disk.0.join("work"),
            "tasks": {"t": {"run": script, "retries": 3, "backoff": "0s"}},
        });
        self.g.submit(&job.to_string())
    }

    /// Runs `script` beside a job that does little in the same folder, and checks who suffers.
    #[track_caller]
    fn assert_only_the_filler_fails(&self, script: &str, words: &[&str]) {
        let g = &self.g;
        let bystander =
            self.submit("echo before | tee $GANGER_CHECKPOINT_DIR/step; sh hold t; echo after");
        wait_until("the bystander to start", || self.disk.0.join("work/t.pids").exists());

        let filler = self.submit(script);
        assert_reason(&g.ends(&filler, Failed).why, "disk_full", words);
        assert_eq!(g.replica(&filler).attempts, 1);

        assert_eq!(g.state(&bystander), Running);
        assert_eq!(g.server().refusing, None);
        assert_eq!(g.ok("run -- echo next").text(), "next\n");
        fs::write(self.disk.0.join("work/t.released"), "").unwrap();
        g.ends(&bystander, Succeeded);
        assert_eq!(g.ok(&format!("logs {bystander}")).text(), "before\nafter\n");
    }
}

impl Drop for Cramped {
    /// The socket goes with the disk, so the server must stop first.
    fn drop(&mut self) {
        self.g.run("server stop");
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_job_that_fills_the_disk_with_its_log_file_fails() {
    let server = Cramped::new("size=64m");
    let path = server.disk.0.join("work/out.log");
    let job = server.g.submit_with(&format!("--log {} -- yes", path.display()));
    assert_reason(&server.g.ends(&job, Failed).why, "disk_full", &[]);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_job_that_fills_the_disk_with_a_checkpoint_fails_and_keeps_the_checkpoint() {
    let server = Cramped::new("size=64m");
    let script = "cat /dev/zero > $GANGER_CHECKPOINT_DIR/state";
    server.assert_only_the_filler_fails(script, &["filling the disk", "reserve"]);
    assert!(fs::metadata(server.g.home.join("checkpoints/2/t.0/state")).unwrap().len() > 30 << 20);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_job_that_fills_the_disk_through_its_working_folder_fails() {
    let by_small_files = "while :; do i=$((i + 1)); head -c 200K /dev/zero > part$i; done";
    let elsewhere = "exec > ../elsewhere; cat /dev/zero || sleep 600";
    let elsewhere_and_gone = "cat /dev/zero > ../elsewhere";
    for script in ["cat /dev/zero > big", by_small_files, elsewhere, elsewhere_and_gone] {
        Cramped::new("size=64m").assert_only_the_filler_fails(script, &["filling the disk"]);
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_job_that_uses_up_the_inodes_fails() {
    let script = "while :; do i=$((i + 1)); true > $GANGER_CHECKPOINT_DIR/$i; done 2>/dev/null";
    Cramped::new("size=64m,nr_inodes=3000").assert_only_the_filler_fails(script, &["inodes"]);
}

#[test]
#[ignore = "needs root, to mount a file as ext4"]
fn on_ext4_too_the_job_that_fills_the_disk_fails() {
    let g = Sandbox::without_server();
    let disk = SmallDisk::mount_ext4(g.home.clone(), &g.path("image"));
    let script = "while :; do i=$((i + 1)); head -c 1M /dev/zero > part$i; done";
    Cramped::serving(g, disk).assert_only_the_filler_fails(script, &["filling the disk"]);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_checkpoint_may_take_most_of_the_disk() {
    let server = Cramped::new("size=64m");
    let job = server.submit("head -c 36M /dev/zero > $GANGER_CHECKPOINT_DIR/state");
    server.g.ends(&job, Succeeded);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn no_job_is_blamed_for_what_an_outsider_writes() {
    let server = Cramped::new("size=64m");
    let job = server.submit("head -c 1M /dev/zero > $GANGER_CHECKPOINT_DIR/state; sh hold t");
    wait_until("the job to start", || server.disk.0.join("work/t.pids").exists());
    server.disk.fill();
    fs::write(server.disk.0.join("work/t.released"), "").unwrap();
    server.g.ends(&job, Succeeded);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_busy_job_is_not_blamed_for_a_download_into_its_working_folder() {
    let server = Cramped::new("size=64m");
    let job = server
        .submit("sh hold t & while [ ! -e t.released ]; do head -c 50M /dev/zero >/dev/null; done");
    wait_until("the job to start", || server.disk.0.join("work/t.pids").exists());
    let mut download = fs::File::create(server.disk.0.join("work/download")).unwrap();
    std::io::copy(&mut std::io::repeat(1), &mut download).unwrap_err();
    download.set_len(download.metadata().unwrap().len() - (1 << 20)).unwrap();
    fs::write(server.disk.0.join("work/t.released"), "").unwrap();
    server.g.ends(&job, Succeeded);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn on_a_disk_that_is_nearly_full_modest_jobs_go_on_and_a_filler_still_fails() {
    let server = Cramped::new("size=400m");
    // This has the reserve's ballast set aside first.
    server.g.ok("run -- true");
    fs::write(server.disk.0.join("work/old"), vec![1; 10 << 20]).unwrap();
    server.disk.fill();
    let filler = fs::File::options().write(true).open(server.disk.0.join("filler")).unwrap();
    filler.set_len(filler.metadata().unwrap().len() - (24 << 20)).unwrap();
    for script in [
        "dd if=/dev/zero of=old bs=1M count=10 conv=notrunc",
        "head -c 3M /dev/zero >small",
        "head -c 4M /dev/zero >new; rm old",
    ] {
        server.g.ends(&server.submit(script), Succeeded);
    }
    assert_reason(
        &server.g.ends(&server.submit("cat /dev/zero >big"), Failed).why,
        "disk_full",
        &[],
    );
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn many_jobs_that_each_print_more_than_the_disk_holds_all_succeed() {
    let server = Cramped::new("size=64m");
    let script = "echo first; yes | head -c 80M || true; echo last";
    let jobs: Vec<_> = (0..20).map(|_| server.submit(script)).collect();
    for job in jobs {
        server.g.ends(&job, Succeeded);
        let logs = server.g.ok(&format!("logs {job}"));
        assert!(logs.text().starts_with("first\ny\n") && logs.text().ends_with("y\nlast\n"));
        logs.mentions(&["output was dropped"]);
    }
    let printed = server.g.spawn_script(r#""$0" run -- head -c 80M /dev/zero | wc -c"#).finish();
    assert_eq!(printed.output.trim(), (80 << 20).to_string());
}

#[test]
#[ignore = "needs root, to mount a ramfs"]
fn a_log_is_bounded_on_a_file_system_that_cannot_punch_holes() {
    let g = Sandbox::without_server();
    fs::create_dir(&g.home).unwrap();
    let _logs = SmallDisk::mount_as("ramfs", g.home.join("logs"), "rw");
    g.start_server();
    let job = g.submit("{log_limit: 1Mi, tasks: {t: seq 2000000}}");
    g.ends(&job, Succeeded);
    assert!(fs::metadata(g.home.join("logs/1.log")).unwrap().len() < 2 << 20);
    let logs = g.ok(&format!("logs {job}")).mentions(&["output is dropped here"]);
    assert!(logs.text().starts_with("1\n2\n") && logs.text().ends_with("\n2000000\n"));
    assert_eq!(g.ok("run job.yaml").text().lines().count(), 2_000_000);
}
