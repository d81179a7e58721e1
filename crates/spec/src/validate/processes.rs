//! The rules for processes, images, mounts, files and ports.

use std::path::{Component, Path};

use base64::prelude::*;

use super::Checker;
use crate::{
    Command, Container, Lifetime, Mount, Port, Probe, Process, Reference, Role, Span, TaskSpec,
    in_home, limits, split_hostname, transform::python_hook,
};

/// Each alias is an option of the container runtime.
const MAX_HOST_ALIASES: u64 = 1000;

/// The path of `field` inside `within`.
fn at<'a>(within: &[&'a str], field: &'a str) -> Vec<&'a str> {
    [within, &[field]].concat()
}

fn stays_inside(path: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_));
    !path.is_empty() && !path.contains('\0') && Path::new(path).components().all(is_plain)
}

impl Checker<'_> {
    pub(super) fn ports_and_files(&mut self) {
        self.at_most(self.job.port_count(), limits::PORTS, &["tasks"], "ports");
        for (set, files) in &self.job.files {
            for (path, file) in files {
                let field = ["files", set.as_str(), path];
                self.require(stays_inside(path), &field, "must be a relative path without `..`");
                let Some(encoded) = &file.base64 else { continue };
                self.require(file.text.is_empty(), &field, "has both `text` and `base64`");
                self.require(BASE64_STANDARD.decode(encoded).is_ok(), &field, "is not base64");
            }
        }
    }

    pub(super) fn processes(&mut self, task: &TaskSpec) {
        if task.has_own_process() {
            self.program(&task.run, &task.args, task.image.is_some(), &[]);
        }
        self.probe(task.ready.as_ref(), task, &[]);
        self.image(task.image.as_deref(), &[]);
        self.mounts(&task.mounts, task.has_image(), &[]);
        for (list, processes) in [("init", &task.init), ("processes", &task.processes)] {
            self.at_most(processes.len() as u64, limits::LIST as u64, &[list], "processes");
            for (position, process) in processes.iter().enumerate() {
                self.process(process, task, &[list, &position.to_string()]);
            }
        }
        let is_bare = |process: &Process| process.image.is_none();
        let mut all = task.init.iter().chain(&task.processes);
        let is_mixed = task.has_image()
            && task.image.is_none()
            && (task.has_own_process() || all.any(is_bare));
        self.require(!is_mixed, &["image"], "is needed, as some of the task's processes have one");
        let applies = task.has_image() || task.container == Container::default();
        self.require(applies, &["container"], "has no effect without `image`");
        for (name, number) in &task.ports {
            let field = ["ports", name.as_str()];
            let is_word = name.as_str().starts_with(|c: char| c.is_ascii_alphabetic());
            self.require(is_word, &field, "a port's name starts with a letter");
            let applies = number.0.is_none() || task.has_image();
            self.require(applies, &field, "on the host a port is allocated: write `any`");
        }
        self.hostnames(task);
        if let Some(other) = &task.hosts_for {
            let is_fit = |hosted: &TaskSpec| {
                hosted.replica_count() == 1
                    && hosted.hosts_for.is_none()
                    && hosted.role() == Role::Main
            };
            let is_valid = self.job.tasks.get(other).is_some_and(is_fit);
            self.require(is_valid, &["hosts_for"], "must name another task, of one replica");
        }
        let is_whole = task.framework.is_none() || !task.is_swept();
        self.require(is_whole, &["framework"], "its ranks are `replicas`, not `each` or `matrix`");
        let may_rank = task.framework.is_none() || !task.finally;
        self.require(may_rank, &["framework"], "a `finally` task has no ranks");
    }

    fn hostnames(&mut self, task: &TaskSpec) {
        let own = ["hostnames"];
        let others = ["host_aliases"];
        self.at_most(task.hostnames.len() as u64, limits::LIST as u64, &own, "names");
        for (position, written) in task.hostnames.iter().enumerate() {
            let (name, only) = split_hostname(written);
            self.hostname(name, &own);
            self.require(
                position > 0 || only.is_none(),
                &own,
                "every replica needs the first name",
            );
        }
        self.at_most(task.host_aliases.len() as u64, MAX_HOST_ALIASES, &others, "names");
        for name in task.host_aliases.keys() {
            self.hostname(name, &others);
        }
        let applies = task.has_image() || task.host_aliases.is_empty();
        self.require(applies, &others, "have no effect without `image`");
    }

    fn hostname(&mut self, name: &str, field: &[&str]) {
        self.at_most(name.len() as u64, limits::HOST_NAME_BYTES as u64, field, "bytes");
        let plain = Reference::replace(name, |reference| match reference {
            Reference::SshKey { .. } => None,
            _ => Some("0".into()),
        });
        let is_part = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
        let is_valid =
            plain.starts_with(|c: char| c.is_ascii_alphanumeric()) && plain.chars().all(is_part);
        self.require(is_valid, field, "a host name has letters, digits, `-` and `.`");
    }

    fn process(&mut self, process: &Process, task: &TaskSpec, within: &[&str]) {
        let has_image = process.image.is_some() || task.image.is_some();

        self.program(&process.run, &process.args, has_image, within);
        self.probe(process.ready.as_ref(), task, within);
        self.image(process.image.as_deref(), within);
        self.mounts(&process.mounts, has_image, within);
        for (name, value) in &process.env {
            self.variable(name, value, &at(&at(within, "env"), name));
        }
        if let Some(workdir) = &process.workdir {
            self.argument(workdir, &at(within, "workdir"));
        }
        let is_init = within[0] == "init";
        self.require(is_init || !process.sidecar, &at(within, "sidecar"), "is for `init` steps");
        let is_probed = !is_init || process.sidecar || process.ready.is_none();
        self.require(is_probed, &at(within, "ready"), "needs `sidecar`, in an init step");
    }

    fn program(&mut self, run: &Command, args: &[String], has_image: bool, within: &[&str]) {
        if !has_image || !run.is_empty() {
            self.command(run, &at(within, "run"));
        }
        let apply = args.is_empty() || (has_image && run.is_empty());
        self.require(
            apply,
            &at(within, "args"),
            "are for an image's entry point: add them to `run`",
        );
        self.words(args, &at(within, "args"));
    }

    fn image(&mut self, image: Option<&str>, within: &[&str]) {
        let Some(image) = image else { return };
        let is_placeholder = image.contains(['$', '{', '}', '<', '>']);
        let is_valid = image.starts_with(|c: char| c.is_ascii_alphanumeric())
            && image.chars().all(|c| c.is_ascii_graphic());
        if is_placeholder || !is_valid {
            let advice = if is_placeholder { "; fill in the placeholder first" } else { "" };
            let message = format!("{image:?} is not the name of an image{advice}");
            self.report(&at(within, "image"), message);
        }
    }

    fn probe(&mut self, probe: Option<&Probe>, task: &TaskSpec, within: &[&str]) {
        self.probe_at(probe, task, at(within, "ready"));
    }

    pub(super) fn liveness(&mut self, task: &TaskSpec) {
        let Some(live) = &task.live else { return };
        self.probe_at(Some(&live.probe), task, vec!["live"]);
        self.require(live.failures > 0, &["live", "failures"], "must be at least 1");
        for (field, span) in [("every", live.every), ("timeout", live.timeout)] {
            self.require(span >= Span::millis(10), &["live", field], "must be at least 10ms");
        }
    }

    fn probe_at(&mut self, probe: Option<&Probe>, task: &TaskSpec, within: Vec<&str>) {
        match probe {
            Some(Probe::Tcp(Port::Named(name))) if !task.ports.contains_key(name) => {
                self.report(&at(&within, "tcp"), format!("the task has no port `{name}`"));
            }
            Some(Probe::Http(url)) => {
                let url = Reference::replace(url, |_| Some("1".into()));
                let rest = url.strip_prefix("http://").unwrap_or_default();
                let usable = !rest.is_empty() && rest.chars().all(|c| c.is_ascii_graphic());
                self.require(
                    usable,
                    &at(&within, "http"),
                    "must be a URL that starts with http://",
                );
            }
            Some(Probe::Run(command)) => self.command(command, &at(&within, "run")),
            Some(Probe::Tcp(_)) | None => {}
        }
    }

    fn mounts(&mut self, mounts: &[Mount], has_image: bool, within: &[&str]) {
        let within = at(within, "mounts");
        let has_own = mounts.iter().any(|mount| *mount != python_hook::mount());
        self.require(has_image || !has_own, &within, "have no effect without `image`");
        self.at_most(mounts.len() as u64, limits::LIST as u64, &within, "mounts");
        for (position, mount) in mounts.iter().enumerate() {
            if let Some(fault) = self.mount_fault(mount) {
                self.report(&at(&within, &position.to_string()), fault);
            }
        }
    }

    fn mount_fault(&self, mount: &Mount) -> Option<String> {
        let sources = [mount.host.is_some(), mount.files.is_some(), mount.folder.is_some()];
        let is_absolute = mount.at.starts_with('/') || in_home(&mount.at).is_some();
        let outlasts_attempt = mount.lasts != Lifetime::Attempt;
        let fault = if !is_absolute || mount.at.contains('\0') {
            "the path in the container must be absolute"
        } else if sources.into_iter().filter(|is_given| *is_given).count() != 1 {
            "needs exactly one of `host`, `files` and `folder`"
        } else if mount.host.as_ref().is_some_and(|path| path.is_empty() || path.contains('\0')) {
            "`host` is not a path"
        } else if mount.host.is_none() && mount.host_type.is_some() {
            "`host_type` is for a `host`"
        } else if mount.sub_path.as_deref().is_some_and(|path| !stays_inside(path)) {
            "`sub_path` must be a relative path without `..`"
        } else if mount.folder.is_none() && (mount.in_memory || outlasts_attempt) {
            "`lasts` and `in_memory` are for a `folder`"
        } else if mount.in_memory && outlasts_attempt {
            "a folder in memory lasts for one attempt"
        } else if let Some(set) = &mount.files
            && !self.job.files.contains_key(set)
        {
            return Some(format!("the job has no `files` called `{set}`"));
        } else {
            return None;
        };
        Some(fault.to_owned())
    }
}
