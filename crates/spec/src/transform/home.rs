//! Replacing `~` in a job's paths with the submitter's home.

use crate::{JobSpec, Mount, Problem, in_home};

impl JobSpec {
    /// Puts `home` in the place of `~` in `workdir`, `mounts` and `log`, as a shell would for
    /// `docker run`. In `outputs` it stays, since it also says where the kept paths begin.
    pub fn expand_home(&mut self, home: &str) {
        self.visit_paths(|_, path| match in_home(path) {
            Some("") => *path = home.to_owned(),
            Some(rest) => *path = format!("{}/{rest}", home.trim_end_matches('/')),
            None => {}
        });
    }

    /// The first `~` in a job that is to run where its submitter has no home.
    pub fn find_home(&mut self) -> Option<Problem> {
        let mut outputs = self.tasks.values().flat_map(|task| &task.outputs);
        let output = outputs.find(|path| in_home(path).is_some());
        let mut found = output.map(|path| ("outputs", path.clone()));
        self.visit_paths(|field, path| {
            if found.is_none() && in_home(path).is_some() {
                found = Some((field, path.clone()));
            }
        });
        let (field, path) = found?;
        Some(Problem::new([field], format!("{path:?}: on Kubernetes there is no home for `~`")))
    }

    fn visit_paths(&mut self, mut visit: impl FnMut(&'static str, &mut String)) {
        for path in self.tasks.values_mut().filter_map(|task| task.log.as_mut()) {
            visit("log", path);
        }
        let mut visit_both = |workdir: &mut Option<String>, mounts: &mut [Mount]| {
            if let Some(path) = workdir {
                visit("workdir", path);
            }
            for Mount { host, at, .. } in mounts {
                if let Some(path) = host {
                    visit("mounts", path);
                }
                visit("mounts", at);
            }
        };
        visit_both(&mut self.workdir, &mut []);
        // To Kubernetes a `~` is a letter like any other.
        for task in self.tasks.values_mut().filter(|task| !task.is_from_manifest()) {
            visit_both(&mut task.workdir, &mut task.mounts);
            for process in task.init.iter_mut().chain(&mut task.processes) {
                visit_both(&mut process.workdir, &mut process.mounts);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::JobSpec;

    #[test]
    fn only_a_tilde_that_is_a_whole_first_segment_is_the_home() {
        let job = |home: &str| -> JobSpec {
            let mounts =
                json!([{"host": format!("{home}/a"), "at": home}, {"host": "a/~", "at": "/~"}]);
            let init = json!([{"workdir": format!("{home}/b")}, {"workdir": "~b"}]);
            let task = json!({"mounts": mounts, "init": init});
            from_value(json!({"name": "j", "workdir": home, "tasks": {"t": task}})).unwrap()
        };
        let mut written = job("~");
        assert_eq!(written.find_home().unwrap().path.to_string(), "workdir");
        written.expand_home("/home/ann");
        assert_eq!(written, job("/home/ann"));
        assert_eq!(written.find_home(), None);
    }
}
