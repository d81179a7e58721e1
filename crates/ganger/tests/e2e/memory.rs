//! Memory limits and peaks, mostly for an ordinary account, which seldom has a cgroup for them.

use ganger_api::{JobState, MemoryLimits, TaskState};
use serde_json::json;

use crate::harness::{Sandbox, assert_reason, wait_until};

/// `hog MODE` touches 60 MiB, and then holds it for as long as `sh hold t` runs.
const HOG: &str = r#"
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
    size_t size = 60 << 20;
    const char *mode = words[1];
    int file = -1, flags = MAP_ANONYMOUS | (strcmp(mode, "shared") ? MAP_PRIVATE : MAP_SHARED);
    if (!strcmp(mode, "file")) {
        file = open("mapped", O_RDWR | O_CREAT, 0600), flags = MAP_SHARED;
        if (ftruncate(file, size)) return 2;
    }
    char *memory = mmap(0, size, PROT_READ | PROT_WRITE, flags, file, 0);
    memset(memory, 1, size);
    if (!strncmp(mode, "fork", 4)) {
        if (fork()) fork();
        if (!strcmp(mode, "fork-and-write")) memset(memory, 2, size);
    }
    if (!strcmp(mode, "vfork") && !vfork()) {
        usleep(500000);
        _exit(0);
    }
    usleep(500000);
    while (wait(0) > 0) {}
    return count > 2 ? system("sh hold t") : 0;
}
"#;

fn with_hog() -> Sandbox {
    let g = Sandbox::unprivileged();
    assert_eq!(g.server().supervision.unwrap().memory_limits, MemoryLimits::Measured);
    build_hog(&g);
    g
}

fn build_hog(g: &Sandbox) {
    g.write("hog.c", HOG);
    g.spawn_script("cc -o hog hog.c").finish().exits(0);
}

/// A file in memory is shared memory.
fn has_disk(g: &Sandbox) -> bool {
    g.spawn_script("stat --file-system --format %T .").finish().text() != "tmpfs\n"
}

#[test]
fn a_task_over_its_limit_is_killed_however_it_holds_the_memory() {
    let g = with_hog();
    for (limit, run) in [
        ("50Mi", "./hog private hold"),
        ("50Mi", "./hog shared hold"),
        ("100Mi", "./hog fork-and-write hold"),
        ("100Mi", "(setsid ./hog private hold &); ./hog private hold"),
        ("50Mi", "./hog private hold || true"),
    ] {
        let job =
            g.submit(&format!("tasks: {{t: {{run: '{run}', resources: {{memory: {limit}}}}}}}"));
        g.run(&format!("wait {job}")).exits(1).mentions(&["out of memory"]);
    }
    let steps = "tasks: {t: {init: ['true'], run: ./hog private hold, resources: {memory: 50Mi}}}";
    g.run(&format!("wait {}", g.submit(steps))).exits(1).mentions(&["out of memory"]);
}

#[test]
fn forks_and_mapped_files_kill_nobody() {
    let g = with_hog();
    let mut cases = vec![("100Mi", "fork"), ("100Mi", "vfork")];
    if has_disk(&g) {
        cases.push(("20Mi", "file"));
    }
    for (limit, mode) in cases {
        g.ends(&g.submit_with(&format!("--memory {limit} -- ./hog {mode}")), JobState::Succeeded);
    }
}

/// In MiB, of a task whose `count` hogs are all held until it has been looked at.
fn peak(g: &Sandbox, run: &str, count: usize, limit: &str) -> u64 {
    g.spawn_script("rm -f t.pids t.released").finish().exits(0);
    let task = json!({"run": format!("{run}; wait"), "memory_limit": limit});
    let job = g.submit(&json!({"tasks": {"t": task}}).to_string());
    let held = g.all_held("t", count)[0];
    let keeper = std::iter::successors(Some(held), |process| process.parent())
        .find(|process| process.is_named("ganger-keeper"))
        .unwrap();
    // A silent task's keeper reads little but what it measures by.
    let reads = keeper.reads();
    wait_until("the task to be measured", || keeper.reads() > reads + 100);
    wait_until("the keeper to finish that", || keeper.is_asleep());
    g.release("t");
    g.ends(&job, JobState::Succeeded);
    g.replica(&job).latest.peak_memory_bytes.unwrap() >> 20
}

fn assert_peaks_count_all_processes_and_no_files(g: &Sandbox, limit: &str) {
    let three = peak(g, "for i in 1 2 3; do ./hog private hold & done", 3, limit);
    assert!((180..210).contains(&three), "{three}");
    let tiny = peak(g, "sh hold t", 1, limit);
    assert!(tiny < 6, "{tiny}");
    let forked = peak(g, "./hog fork hold", 1, limit);
    assert!((60..90).contains(&forked), "{forked}");
    if has_disk(g) {
        let files = peak(g, "head -c 60M /dev/zero > written; ./hog file hold", 1, limit);
        assert!(files < 30, "{files}");
    }
}

#[test]
fn the_peak_is_that_of_all_processes_without_their_files() {
    assert_peaks_count_all_processes_and_no_files(&with_hog(), "none");
}

#[test]
#[ignore = "needs the right to make memory cgroups"]
fn the_peak_under_a_cgroup_is_the_same() {
    let g = Sandbox::new();
    build_hog(&g);
    assert_peaks_count_all_processes_and_no_files(&g, "500Mi");
}

#[test]
#[ignore = "needs the right to make memory cgroups"]
fn a_task_that_lost_a_child_to_the_kernel_has_failed_though_it_exits_with_0() {
    let g = Sandbox::new();
    assert_eq!(g.server().supervision.unwrap().memory_limits, MemoryLimits::Cgroup);
    let run = "for mib in 1 200 2; do dd if=/dev/zero of=/dev/null bs=${mib}M count=1 & done; wait";
    let work = json!({"run": run, "resources": {"memory": "40Mi"}});
    let publish = json!({"run": "true", "after": "work"});
    let job = g.submit(&json!({"tasks": {"work": work, "publish": publish}}).to_string());
    assert_reason(&g.ends(&job, JobState::Failed).why, "out_of_memory", &[]);
    assert_eq!(g.task(&job, "publish").state, TaskState::Skipped);
}
