//! History is free: finished and queued jobs cost later ones nothing. Work is counted, not timed.

use ganger_api::{Job, JobState::Succeeded};

use crate::harness::{Sandbox, wait_until};

#[derive(Debug, Clone, Copy, PartialEq)]
struct Work {
    commits: u64,
    written: u64,
    read: u64,
}

impl Work {
    fn so_far(g: &Sandbox) -> Self {
        let server = g.server();
        Self { commits: server.commits, written: server.records_written, read: server.records_read }
    }

    fn of(g: &Sandbox, action: impl FnOnce()) -> Self {
        let before = Self::so_far(g);
        action();
        let after = Self::so_far(g);
        Self {
            commits: after.commits - before.commits,
            written: after.written - before.written,
            read: after.read - before.read,
        }
    }

    /// The slack allows for changes that fall into batches differently from run to run.
    #[track_caller]
    fn assert_like(self, earlier: Self) {
        let pairs = [
            (self.commits, earlier.commits),
            (self.written, earlier.written),
            (self.read, earlier.read),
        ];
        assert!(
            pairs.iter().all(|&(now, then)| now <= then + then / 2 + 30),
            "{earlier:?} became {self:?}"
        );
    }
}

fn submit_many(g: &Sandbox, count: usize) {
    g.write("many.yaml", "---\ntasks: {t: ['true']}\n".repeat(count));
    g.ok("submit many.yaml");
}

/// Watches the job's log and not the server, which a question might prompt.
fn wait_for_expiry(g: &Sandbox, job: &str) {
    wait_until("the log to expire", || !g.home.join(format!("logs/{job}.log")).exists());
    g.run(&format!("status {job}")).exits(2);
}

/// A job whose log exists, and that expires soon after it is released.
fn short_lived(g: &Sandbox, ttl: &str) -> String {
    let job = g.submit_with(&format!("--ttl {ttl} -- sh -c 'echo hello; sh hold short'"));
    wait_until("a log", || g.home.join(format!("logs/{job}.log")).exists());
    job
}

#[test]
fn a_finished_job_expires_on_an_idle_server() {
    let g = Sandbox::new();
    let kept = g.submit_with("-- true");
    let job = short_lived(&g, "500ms");
    g.release("short");
    wait_for_expiry(&g, &job);
    let kept = g.ends(&kept, Succeeded);
    assert_eq!(kept.expires_at.unwrap().duration_since(kept.ended_at.unwrap()).as_hours(), 7 * 24);
}

#[test]
fn a_finished_job_expires_across_a_restart() {
    let g = Sandbox::new();
    let job = short_lived(&g, "3s");
    g.release("short");
    wait_until("the job to end", || g.server().live_jobs == 0);
    g.crash_and_restart_server();
    wait_for_expiry(&g, &job);
}

#[test]
fn thousands_of_finished_jobs_add_no_work() {
    let g = Sandbox::new();
    let measure = || {
        g.stop_server();
        g.start_server();
        [Work::so_far(&g), Work::of(&g, || drop(g.ok("run -- true")))]
    };
    let [first_start, first_job] = measure();
    submit_many(&g, 2000);
    // On a busy machine, all of them take longer than one wait allows.
    for left in [1500, 1000, 500, 0] {
        wait_until("jobs to end", || g.server().live_jobs <= left);
    }
    let [later_start, later_job] = measure();
    later_start.assert_like(first_start);
    later_job.assert_like(first_job);

    let expiring = Work::of(&g, || {
        let job = short_lived(&g, "500ms");
        g.release("short");
        wait_for_expiry(&g, &job);
    });
    assert!(expiring.read + expiring.written < 500, "{expiring:?}");
}

#[test]
fn the_fifth_batch_costs_what_the_first_did() {
    for obstacle in ["queue pause default", "submit --cpu 2 -- sh hold machine"] {
        let g = Sandbox::new();
        g.ok(obstacle);
        let before = g.server().live_jobs;
        let batches = [(); 5].map(|()| Work::of(&g, || submit_many(&g, 500)));
        assert_eq!(g.server().live_jobs, before + 2500);
        assert!(batches[0].written >= 500, "{batches:?}");
        batches[4].assert_like(batches[0]);
        // Quicker than cancelling every queued job.
        g.stop_server();
        g.release("machine");
    }
}

#[test]
fn ten_million_queued_replicas_are_a_few_records() {
    let g = Sandbox::new();
    let work = Work::of(&g, || {
        g.submit_with("--name huge --replicas 10000000 -- sh hold t");
        g.all_held("t", 2);
        g.ok("cancel huge");
        g.run("wait huge").exits(1);
    });
    assert_eq!(g.status("huge").job.replicas.cancelled, 10_000_000);
    assert!(work.written < 1000, "{work:?}");
}

#[test]
fn a_filtered_list_reads_little_of_a_long_history() {
    let g = Sandbox::new();
    g.run("run --label run=rare -- false").exits(1);
    submit_many(&g, 500);
    wait_until("jobs to end", || g.server().live_jobs == 0);
    for filter in ["--state failed", "--label run", "--label run=rare", "--name false"] {
        let work = Work::of(&g, || {
            assert_eq!(g.ok(&format!("ls --json {filter}")).json::<Vec<Job>>().len(), 1);
        });
        assert!(work.read < 30, "{filter}: {work:?}");
    }
}
