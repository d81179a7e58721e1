//! Making sure of images, with names that mean what they do to Docker.

use std::{collections::BTreeSet, io};

use ganger_spec::{Process, Pull};
use serde::Deserialize;

use super::runtime::{Runtime, mentions};
use crate::task_log::log_line;

/// Podman puts this before the short name of an image that it builds. No registry has those.
const BUILT_HERE: &str = "localhost/";

/// An image that is on this machine.
#[derive(Deserialize)]
struct LocalImage {
    tags: Option<Vec<String>>,
    /// Docker has these only for an image that has been pulled or pushed.
    digests: Option<Vec<String>>,
}

impl Runtime {
    /// Makes sure of each image, as its `pull` says. A pull ends early once `is_unwanted`.
    pub fn fetch_images<'a>(
        &self,
        processes: impl Iterator<Item = &'a Process>,
        mut is_unwanted: impl FnMut() -> bool,
    ) -> io::Result<()> {
        let mut seen = BTreeSet::new();
        for process in processes {
            let Some(image) = process.image.as_deref() else { continue };
            let pull = process.container.pull;
            if seen.insert((image, pull == Pull::Always)) {
                self.fetch(image, pull, &mut is_unwanted).map_err(|error| {
                    io::Error::other(format!("cannot get the image {image}: {error}"))
                })?;
            }
        }
        Ok(())
    }

    fn fetch(
        &self,
        image: &str,
        pull: Pull,
        is_unwanted: &mut impl FnMut() -> bool,
    ) -> io::Result<()> {
        let local = self.inspect(image);
        if pull == Pull::Never || image.starts_with(BUILT_HERE) {
            return local.map(drop);
        }
        let Ok(local) = local else { return self.pull(image, is_unwanted) };
        if pull == Pull::Missing || local.is_built_as(image) {
            return Ok(());
        }
        match self.pull(image, is_unwanted) {
            Err(error) if local.is_in_no_registry(&error) && !is_unwanted() => {
                log_line(format_args!("uses the image {image} that was built here, since {error}"));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn inspect(&self, image: &str) -> io::Result<LocalImage> {
        let format = r#"--format={"tags":{{json .RepoTags}},"digests":{{json .RepoDigests}}}"#;
        Ok(serde_json::from_str(&self.call(&["image", "inspect", format, image])?)?)
    }

    /// Pulls by Podman's own aliases and search list, and from Docker Hub if none applies, as on
    /// most machines.
    fn pull(&self, image: &str, is_unwanted: &mut impl FnMut() -> bool) -> io::Result<()> {
        let mut pull =
            |name: &str| self.run(self.command(&["pull", "--quiet", name]), &mut *is_unwanted);
        match pull(image) {
            Err(error) if mentions(&error, &["short-name"]) => {
                pull(&on_docker_hub(image)).map(drop)
            }
            outcome => outcome.map(drop),
        }
    }
}

impl LocalImage {
    fn is_built_as(&self, short_name: &str) -> bool {
        let names =
            [format!("{BUILT_HERE}{short_name}"), format!("{BUILT_HERE}{short_name}:latest")];
        self.tags.iter().flatten().any(|tag| names.contains(tag))
    }

    /// With containerd's store, Docker has a digest for every image, and only the refusal tells.
    fn is_in_no_registry(&self, refusal: &io::Error) -> bool {
        self.digests.as_ref().is_none_or(Vec::is_empty)
            || mentions(refusal, &["repository does not exist"])
    }
}

fn on_docker_hub(short_name: &str) -> String {
    if short_name.contains('/') {
        format!("docker.io/{short_name}")
    } else {
        format!("docker.io/library/{short_name}")
    }
}
