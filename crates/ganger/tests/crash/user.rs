//! Someone who submits jobs, waits for them, cancels some, and has each one audited.

use std::{fs, path::Path, sync::Mutex, thread, time::Duration};

use fastrand::Rng;
use ganger_api::{Job, JobDetail, JobState};
use ganger_spec::JobId;

use crate::{
    audit::{Audit, Record},
    evidence::{Evidence, assert_locks_are_free},
    home::Home,
    process::Process,
    tally::Tally,
    workload::Workload,
};

pub struct User<'a> {
    home: &'a Home,
    tally: &'a Mutex<Tally>,
    number: usize,
    rng: Rng,
}

impl<'a> User<'a> {
    pub fn new(home: &'a Home, tally: &'a Mutex<Tally>, number: usize, rng: Rng) -> Self {
        Self { home, tally, number, rng }
    }

    pub fn work(mut self) {
        for round in 0.. {
            self.run_pair(&format!("user{}-round{round}", self.number));
            if self.tally.lock().unwrap().finished {
                break;
            }
        }
    }

    /// Runs two jobs, of which the second may wait for the first.
    fn run_pair(&mut self, name: &str) {
        let folder = &self.home.root().join(name);
        fs::create_dir(folder).unwrap();
        let [first, second] = [(); 2].map(|()| Workload::choose(&mut self.rng));
        let delays = [(); 2].map(|()| Duration::from_millis(self.rng.u64(..600)));
        // A cancel would end the second job early, and free it from its turn.
        let in_turn = self.rng.bool() && !second.doomed;

        let first_id = self.submit(folder, &format!("{name}-a"), &first, None);
        let after = in_turn.then_some(first_id);
        let second_id = self.submit(folder, &format!("{name}-b"), &second, after);
        let (earlier, later) = thread::scope(|scope| {
            let earlier = scope.spawn(|| self.see_through(folder, first_id, &first, delays[0]));
            let later = self.see_through(folder, second_id, &second, delays[1]);
            (earlier.join().unwrap(), later)
        });

        if in_turn {
            let ended = earlier.all().map(|(_, trace)| trace.last_line).max();
            let waited = later.all().all(|(_, trace)| Some(trace.first_line) > ended);
            assert!(waited, "job {second_id} began before job {first_id} had ended");
        }
        for (id, audited) in [(first_id, earlier), (second_id, later)] {
            let now = Evidence::read(folder, id);
            assert_eq!(now.all().count(), audited.all().count(), "job {id} ran after its end");
        }
    }

    fn submit(&self, folder: &Path, name: &str, work: &Workload, after: Option<JobId>) -> JobId {
        let file = folder.join(format!("{name}.json"));
        fs::write(&file, work.job_file(name, after).to_string()).unwrap();
        let args = ["submit", file.to_str().unwrap(), "--workdir", folder.to_str().unwrap()];
        loop {
            if let Some(output) = self.home.try_run(&args) {
                assert!(output.status.success(), "{output:?}");
                return String::from_utf8(output.stdout).unwrap().trim().parse().unwrap();
            }
            // A submit that was not acknowledged may still have made its job.
            if let Some(job) = self.home.jobs(&["--name", name]).first() {
                return job.id;
            }
        }
    }

    fn see_through(&self, folder: &Path, id: JobId, work: &Workload, delay: Duration) -> Evidence {
        let cancelled = work.doomed && {
            thread::sleep(delay);
            self.cancel(id)
        };
        let job = self.wait(id);
        assert_locks_are_free(folder, id);
        let processes = self.home.processes();
        let alive = processes.iter().filter_map(Process::attempt).find(|key| key.job == id);
        assert_eq!(alive, None, "wait returned while a process was alive");

        let evidence = Evidence::read(folder, id);
        let record = Record::fetch(self.home, job);
        let audit = Audit { workload: work, evidence: &evidence, record: &record, cancelled };
        audit.check(&mut self.tally.lock().unwrap());
        evidence
    }

    /// False if the job's verdict was something else by then.
    fn cancel(&self, id: JobId) -> bool {
        let output = self.home.run(&["cancel", &id.to_string(), "--json"]);
        let job: Job = match serde_json::from_slice(&output.stdout) {
            Ok(job) => job,
            Err(_) => self.home.json_lines(&["status", &id.to_string()]).remove(0),
        };
        assert!(job.verdict.is_some(), "a cancel left job {id} without a verdict: {output:?}");
        job.verdict == Some(JobState::Cancelled)
    }

    fn wait(&self, id: JobId) -> Job {
        let output = self.home.run(&["wait", &id.to_string(), "--json"]);
        let JobDetail { job, .. } = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("job {id} was acknowledged, but wait gave {output:?}"));
        assert_eq!(output.status.code(), Some((job.state != JobState::Succeeded).into()));
        job
    }
}
