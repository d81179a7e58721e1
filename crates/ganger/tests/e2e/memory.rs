//! Memory limits for an ordinary account, which seldom has a cgroup to set them with.

use ganger_api::{JobState, MemoryLimits};

use crate::harness::Sandbox;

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
    g.write("hog.c", HOG);
    g.spawn_script("cc -o hog hog.c").finish().exits(0);
    g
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
    // A file in memory is shared memory.
    if g.spawn_script("stat --file-system --format %T .").finish().text() != "tmpfs\n" {
        cases.push(("20Mi", "file"));
    }
    for (limit, mode) in cases {
        g.ends(&g.submit_with(&format!("--memory {limit} -- ./hog {mode}")), JobState::Succeeded);
    }
}
