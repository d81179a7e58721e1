//! Making the real folders and files behind a process's mounts.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use base64::prelude::*;
use ganger_spec::{File, Lifetime, Mount, TooLarge};
use ganger_wiring::Identity;

use super::{
    Blueprint, Places,
    places::make_folder,
    rewrite::{Rewriter, is_plain, mount_point},
};
use crate::{checkpoints, container::Bind, launch::text};

/// The folders around them are private, so this opens them only to a container's user.
pub const ANY_USER: u32 = 0o777;

pub struct Mounts<'a> {
    blueprint: &'a Blueprint,
    pub scratch: PathBuf,
    in_memory: PathBuf,
    of_replica: PathBuf,
    of_job: PathBuf,
    volumes: PathBuf,
}

impl<'a> Mounts<'a> {
    pub fn new(blueprint: &'a Blueprint, identity: &Identity, places: &Places, token: u64) -> Self {
        let [scratch, in_memory] = places.scratch(token);
        // No task's name has an `@`, so these are no replica's checkpoints.
        let job = checkpoints(places.log_dir(), identity.job);
        let of_replica = job.join(format!("@replicas/{}.{}", blueprint.task.0, identity.index));
        let (of_job, volumes) = (job.join("@folders"), places.volumes());
        Self { blueprint, scratch, in_memory, of_replica, of_job, volumes }
    }

    /// Provides the mounts of the attempt's `position`th process. `content` gives a file's text,
    /// and is told how paths differ if the process runs on the host.
    pub fn provide(
        &self,
        position: usize,
        mounts: &[Mount],
        content: impl Fn(&File, &Rewriter) -> Result<String, TooLarge>,
    ) -> io::Result<(Vec<Bind>, Rewriter)> {
        let (mut binds, mut pairs, mut sets) = (Vec::<Bind>::new(), Vec::new(), Vec::new());
        // A later mount hides an earlier one at the same path.
        for (number, mount) in mounts.iter().enumerate().rev() {
            let at = mount_point(mount);
            if binds.iter().any(|bind| bind.at == at) {
                continue;
            }
            let name = format!("{position}.{number}");
            let root = self.root(mount, &name).map_err(about(mount))?;
            let source = part(&root, mount).map_err(about(mount))?;
            if !self.blueprint.own.contained {
                pairs.push((at.clone(), self.plain_path(&source, &name).map_err(about(mount))?));
            }
            sets.extend(mount.files.as_ref().map(|set| (mount, set, root, source.clone())));
            let (read_only, generated) = (mount.read_only, mount.files.is_some());
            binds.push(Bind { source: text(&source), at, read_only, generated });
        }
        let rewriter = Rewriter::new(pairs);
        for (mount, set, root, source) in sets {
            for (path, file) in self.blueprint.files.get(set).into_iter().flatten() {
                write(&root, path, file, || content(file, &rewriter)).map_err(about(mount))?;
            }
            existing(source).map_err(about(mount))?;
        }
        Ok((binds, rewriter))
    }

    /// What is mounted, or what holds its `sub_path`.
    fn root(&self, mount: &Mount, name: &str) -> io::Result<PathBuf> {
        if let Some(host) = &mount.host {
            let path: PathBuf = Path::new(&self.blueprint.folder).join(host).components().collect();
            if mount.create && !path.exists() {
                fs::create_dir_all(&path)?;
            }
            return existing(path);
        }
        let Some(folder) = &mount.folder else {
            // Each process has its own copy, since their users and their paths can differ.
            return make(&self.scratch.join("files"), name, 0o755);
        };
        let parent = match mount.lasts {
            Lifetime::Attempt if mount.in_memory => &self.memory()?.join("folders"),
            Lifetime::Attempt => &self.scratch.join("folders"),
            Lifetime::Replica => &self.of_replica,
            Lifetime::Job => &self.of_job,
            Lifetime::Forever => &self.volumes,
        };
        make(parent, folder.as_str(), ANY_USER)
    }

    /// Others can write beside this folder, so it must prove to be ours.
    fn memory(&self) -> io::Result<&Path> {
        make_folder(&self.in_memory)?;
        let is_ours =
            self.in_memory.symlink_metadata()?.uid() == rustix::process::geteuid().as_raw();
        is_ours.then_some(self.in_memory.as_path()).ok_or(io::ErrorKind::AlreadyExists.into())
    }

    /// A path that is put into a script must not change what the script means.
    fn plain_path(&self, source: &Path, name: &str) -> io::Result<String> {
        if source.to_str().is_some_and(is_plain) {
            return Ok(text(source));
        }
        let link = self.memory()?.join(name);
        symlink(source, &link).map(|()| text(&link))
    }
}

/// The part of `root` that the mount asks for. It is made if it is missing, except among files.
fn part(root: &Path, mount: &Mount) -> io::Result<PathBuf> {
    let Some(sub_path) = &mount.sub_path else { return Ok(root.into()) };
    let (mut path, real_root) = (root.to_owned(), root.canonicalize()?);
    if mount.files.is_some() {
        return Ok(root.join(sub_path));
    }
    for step in Path::new(sub_path) {
        path.push(step);
        if !path.exists() {
            make_with_mode(&path, root.metadata()?.mode())?;
        }
        if !path.canonicalize()?.starts_with(&real_root) {
            return Err(io::Error::other(format!("a link leads {sub_path:?} out of its folder")));
        }
    }
    Ok(path)
}

fn make(parent: &Path, name: &str, mode: u32) -> io::Result<PathBuf> {
    let path = parent.join(name);
    make_folder(parent)?;
    make_with_mode(&path, mode).map(|()| path)
}

/// A folder that exists is left as it is.
fn make_with_mode(path: &Path, mode: u32) -> io::Result<()> {
    match DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode))),
    }
}

fn write(
    root: &Path,
    path: &str,
    file: &File,
    text: impl Fn() -> Result<String, TooLarge>,
) -> io::Result<()> {
    let mut target = root.to_owned();
    for step in Path::new(path) {
        make_with_mode(&target, 0o755)?;
        target.push(step);
    }
    let bytes = match &file.base64 {
        Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(io::Error::other)?,
        None => text().map_err(io::Error::other)?.into(),
    };
    fs::write(&target, bytes)?;
    fs::set_permissions(target, Permissions::from_mode(file.mode.map_or(0o644, |mode| mode.0)))
}

fn existing(path: PathBuf) -> io::Result<PathBuf> {
    match path.try_exists()? {
        true => Ok(path),
        false => Err(io::Error::other(format!("{path:?} does not exist"))),
    }
}

fn about(mount: &Mount) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot mount {:?}: {error}", mount.at))
}
