//! Making the real folders and files behind a process's mounts.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use base64::prelude::*;
use ganger_spec::{File, HostType, Lifetime, Mount, Reference, TooLarge};
use ganger_task_env::Identity;

use super::volumes;
use crate::{
    container::Bind,
    pod::{PodSpec, Rewriter, is_plain, mount_point},
    state::{StateDirs, checkpoints, make_folder, path_text},
};

/// The mode of a mounted folder. The folders around it are private, so this opens it only to a
/// container's user.
pub const ANY_USER: u32 = 0o777;

/// Provides the mounts of one attempt's processes, each in the folder that lasts as long as the
/// mount says.
pub struct Mounts<'a> {
    spec: &'a PodSpec,
    identity: Identity,
    pub scratch: PathBuf,
    in_memory: PathBuf,
    of_replica: PathBuf,
    of_job: PathBuf,
    volumes: PathBuf,
}

impl<'a> Mounts<'a> {
    pub fn new(spec: &'a PodSpec, identity: &Identity, dirs: &StateDirs, scratch_id: u64) -> Self {
        let [scratch, in_memory] = dirs.scratch(scratch_id);
        // No task's name has an `@`, so these are no replica's checkpoints.
        let job = checkpoints(dirs.log_dir(), identity.job);
        let of_replica = job.join(format!("@replicas/{}.{}", spec.task.0, identity.index));

        Self {
            spec,
            identity: identity.clone(),
            scratch,
            in_memory,
            of_replica,
            of_job: job.join("@folders"),
            volumes: dirs.volumes(),
        }
    }

    /// Provides the mounts of the attempt's `position`th process. `content` gives a file's text,
    /// and is told how paths differ if the process runs on the host.
    pub fn provide(
        &self,
        position: usize,
        mounts: &[Mount],
        content: impl Fn(&File, &Rewriter) -> Result<String, TooLarge>,
    ) -> io::Result<(Vec<Bind>, Rewriter)> {
        let mut binds = Vec::<Bind>::new();
        let mut pairs = Vec::new();
        let mut sets = Vec::new();
        let mut private = Vec::new();
        // A later mount hides an earlier one at the same path.
        for (number, mount) in mounts.iter().enumerate().rev() {
            let at = mount_point(mount);
            if binds.iter().any(|bind| bind.at == at) {
                continue;
            }
            let name = format!("{position}.{number}");
            let root = self.root(mount, &name).map_err(about(mount))?;
            let source = self.part(&root, mount).map_err(about(mount))?;
            if self.is_private(mount) {
                private.push(at.clone());
            }
            if !self.spec.own.contained {
                pairs.push((at.clone(), self.plain_path(&source, &name).map_err(about(mount))?));
            }
            if let Some(set) = &mount.files {
                sets.push((mount, set, root, source.clone()));
            }
            binds.push(Bind {
                source: path_text(&source),
                at,
                read_only: mount.read_only,
                generated: mount.files.is_some(),
            });
        }
        let rewriter = Rewriter::new(pairs);
        for (mount, set, root, source) in sets {
            for (path, file) in self.spec.files.get(set).into_iter().flatten() {
                write(&root, path, file, || content(file, &rewriter)).map_err(about(mount))?;
            }
            existing(source).map_err(about(mount))?;
        }
        self.nest(&binds, &private)?;
        Ok((binds, rewriter))
    }

    /// Whether no other process sees the mount's folder.
    fn is_private(&self, mount: &Mount) -> bool {
        let is_scratch = mount.folder.is_some() && mount.lasts == Lifetime::Attempt;
        mount.files.is_some() || (is_scratch && self.spec.processes().count() == 1)
    }

    /// Gives each mount that lies within a `private` one its place there. A runtime cannot make
    /// that place in a folder that is read-only, and on the host it takes a link.
    fn nest(&self, binds: &[Bind], private: &[String]) -> io::Result<()> {
        for inner in binds {
            let around = binds.iter().filter(|outer| outer.at != inner.at).filter_map(|outer| {
                Some((outer, Path::new(&inner.at).strip_prefix(&outer.at).ok()?))
            });
            let Some((outer, path)) = around.max_by_key(|(outer, _)| outer.at.len()) else {
                continue;
            };
            let place = Path::new(&outer.source).join(path);
            if !private.contains(&outer.at) || !stays_inside(path) || place.exists() {
                continue;
            }
            let source = Path::new(&inner.source);
            if !self.spec.own.contained {
                if let Some(parent) = place.parent() {
                    fs::create_dir_all(parent)?;
                }
                symlink(source, &place)?;
            } else if outer.generated {
                make_way(outer.source.as_ref(), path)?;
                if source.is_dir() { make_with_mode(&place, 0o755)? } else { fs::write(place, "")? }
            }
        }
        Ok(())
    }

    /// The part of `root` that the mount asks for. It is made if it is missing, except among files.
    fn part(&self, root: &Path, mount: &Mount) -> io::Result<PathBuf> {
        let Some(written) = &mount.sub_path else { return Ok(root.into()) };
        let sub_path = Reference::replace(written, |reference| self.identity.value(reference));
        if !stays_inside(sub_path.as_ref()) {
            return Err(io::Error::other(format!("{sub_path:?} leads out of its folder")));
        }
        if mount.files.is_some() {
            return Ok(root.join(sub_path));
        }
        let mut path = root.to_owned();
        let real_root = root.canonicalize()?;
        for component in Path::new(&sub_path) {
            path.push(component);
            if !path.exists() {
                make_with_mode(&path, root.metadata()?.mode())?;
            }
            if !path.canonicalize()?.starts_with(&real_root) {
                return Err(io::Error::other(format!(
                    "a link leads {sub_path:?} out of its folder"
                )));
            }
        }
        Ok(path)
    }

    /// What is mounted, or what holds its `sub_path`.
    fn root(&self, mount: &Mount, name: &str) -> io::Result<PathBuf> {
        if let Some(host) = &mount.host {
            let path: PathBuf = Path::new(&self.spec.folder).join(host).components().collect();
            return host_path(path, mount);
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
            Lifetime::Forever => {
                let is_claim = self.spec.is_from_manifest;
                volumes::prepare(&self.volumes, folder.as_str(), is_claim)?;
                &self.volumes
            }
        };
        make(parent, folder.as_str(), ANY_USER)
    }

    /// The attempt's folder in memory. Others can write beside it, so it must prove to be ours.
    fn memory(&self) -> io::Result<&Path> {
        make_folder(&self.in_memory)?;
        let is_ours =
            self.in_memory.symlink_metadata()?.uid() == rustix::process::geteuid().as_raw();
        if is_ours { Ok(&self.in_memory) } else { Err(io::ErrorKind::AlreadyExists.into()) }
    }

    /// A path to `source` that can be put into a script without changing what the script means.
    fn plain_path(&self, source: &Path, name: &str) -> io::Result<String> {
        if source.to_str().is_some_and(is_plain) {
            return Ok(path_text(source));
        }
        let link = self.memory()?.join(name);
        symlink(source, &link).map(|()| path_text(&link))
    }
}

fn stays_inside(path: &Path) -> bool {
    path.components().all(|component| matches!(component, Component::Normal(_)))
}

fn host_path(path: PathBuf, mount: &Mount) -> io::Result<PathBuf> {
    if mount.create && !path.exists() {
        match mount.host_type {
            Some(HostType::File) => {
                drop(fs::File::options().append(true).create(true).open(&path)?)
            }
            _ => fs::create_dir_all(&path)?,
        }
    }
    let path = existing(path)?;
    let found = path.metadata()?.file_type();
    let (is_right, wanted) = match mount.host_type {
        None => return Ok(path),
        Some(HostType::Folder) => (found.is_dir(), "folder"),
        Some(HostType::File) => (found.is_file(), "file"),
        Some(HostType::Socket) => (found.is_socket(), "socket"),
        Some(HostType::CharDevice) => (found.is_char_device(), "character device"),
        Some(HostType::BlockDevice) => (found.is_block_device(), "block device"),
    };
    if is_right { Ok(path) } else { Err(io::Error::other(format!("{path:?} is not a {wanted}"))) }
}

/// Makes the folders from `root` down to the one that holds `path`, and returns the whole path.
fn make_way(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut target = root.to_owned();
    for component in path {
        make_with_mode(&target, 0o755)?;
        target.push(component);
    }
    Ok(target)
}

fn make(parent: &Path, name: &str, mode: u32) -> io::Result<PathBuf> {
    let path = parent.join(name);
    make_folder(parent)?;
    make_with_mode(&path, mode).map(|()| path)
}

/// Makes a folder, whatever the umask. A folder that exists is left as it is.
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
    let target = make_way(root, path.as_ref())?;
    let bytes = match &file.base64 {
        Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(io::Error::other)?,
        None => text().map_err(io::Error::other)?.into(),
    };
    fs::write(&target, bytes)?;
    fs::set_permissions(target, Permissions::from_mode(file.mode.map_or(0o644, |mode| mode.0)))
}

fn existing(path: PathBuf) -> io::Result<PathBuf> {
    if path.try_exists()? {
        Ok(path)
    } else {
        Err(io::Error::other(format!("{path:?} does not exist")))
    }
}

fn about(mount: &Mount) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot mount {:?}: {error}", mount.at))
}
